//! NVRTC, the compiler of kernels.
//!
//! It is asked for machine code, which any driver of the same or a later major version loads. Only a
//! GPU that is newer than NVRTC gets PTX, which the driver must be new enough to read.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::Library;

use super::libraries::{self, MAJOR_VERSIONS, function};
use super::source::{CudaSource, HEADERS, Header};
use crate::{DeviceInfo, Error, Version};

/// Volta, the first with `__grid_constant__`.
const GRID_CONSTANTS_FROM: u32 = 70;

/// From this version on, NVRTC keeps its results in the driver's cache unless it is told not to.
const CACHES_FROM: Version = Version { major: 12, minor: 9 };

type Program = *mut c_void;
type Texts = *const *const c_char;

/// The two functions that give one of a program's results: its size, and its bytes.
#[derive(Clone, Copy)]
struct Output {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    get: unsafe extern "C" fn(Program, *mut c_char) -> c_int,
}

/// One installation of NVRTC. It displays as its version and its place.
pub struct Nvrtc {
    path: PathBuf,
    version: Version,
    /// The numbers in `sm_90` and the like that it compiles for.
    architectures: Vec<u32>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
}

/// A kernel that NVRTC has compiled.
pub struct Compiled {
    /// What the driver loads.
    pub image: Vec<u8>,
    /// What the compiler said, with the registers and spills that `ptxas` reports.
    pub log: String,
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.version, self.path.display())
    }
}

/// C strings, and an array of pointers to them.
struct TextList {
    _texts: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl TextList {
    fn new<T: Into<Vec<u8>>>(texts: impl IntoIterator<Item = T>) -> Result<Self, String> {
        let texts: Result<Vec<_>, _> = texts.into_iter().map(CString::new).collect();
        let texts = texts.map_err(|error| error.to_string())?;
        Ok(Self { pointers: texts.iter().map(|it| it.as_ptr()).collect(), _texts: texts })
    }
}

impl Output {
    fn of(library: &Library, name: &str) -> Result<Self, String> {
        // SAFETY: These are the signatures in nvrtc.h.
        unsafe {
            let size = function(library, &format!("nvrtcGet{name}Size"))?;
            Ok(Self { size, get: function(library, &format!("nvrtcGet{name}"))? })
        }
    }

    /// # Safety
    /// `program` must be alive.
    unsafe fn read(self, program: Program) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: The first call says how many bytes the second writes.
        unsafe {
            ((self.size)(program, &raw mut size) == 0).then_some(())?;
            let mut bytes = vec![0_u8; size];
            ((self.get)(program, bytes.as_mut_ptr().cast()) == 0).then_some(bytes)
        }
    }
}

impl Nvrtc {
    /// The first on this machine whose kernels the driver can run on `device`; without one, any.
    pub fn find(device: Option<&DeviceInfo>) -> Result<Self, Error> {
        let driver = super::driver_version().filter(|_| device.is_some());
        if let Some(driver) =
            driver.filter(|it| MAJOR_VERSIONS.iter().all(|&major| it.major < major))
        {
            return Err(Error::OldDriver(driver));
        }
        let architecture = device.map(|device| super::architecture(device.index)).transpose();
        let architecture = architecture.map_err(super::unusable)?;
        let names = MAJOR_VERSIONS.map(|major| format!("libnvrtc.so.{major}"));
        let found = libraries::first_usable(libraries::candidates(&names), |library, path| {
            let compiler = Self::open(library, path)?;
            if let Some((driver, architecture)) = driver.zip(architecture) {
                compiler.check_fit(driver, architecture)?;
            }
            Ok(compiler)
        });
        found.map_err(Error::NoCudaCompiler)
    }

    /// The one in the file `path`.
    pub fn at(path: &Path) -> Result<Self, Error> {
        libraries::first_usable(vec![path.into()], Self::open).map_err(Error::NoCudaCompiler)
    }

    fn open(library: &Library, path: &Path) -> Result<Self, String> {
        type Count = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Pair = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let mut version = Version { major: 0, minor: 0 };
        let mut count = 0;
        // SAFETY: These are the signatures in nvrtc.h. The calls write to these numbers alone, and
        // the second says how many the third writes.
        unsafe {
            function::<Pair>(library, "nvrtcVersion")?(
                &raw mut version.major,
                &raw mut version.minor,
            );
            function::<Count>(library, "nvrtcGetNumSupportedArchs")?(&raw mut count);
            let mut architectures = vec![0; count as usize];
            function::<Count>(library, "nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Ok(Self {
                path: path.into(),
                version,
                architectures: architectures.into_iter().map(|it| it as u32).collect(),
                create: function(library, "nvrtcCreateProgram")?,
                compile: function(library, "nvrtcCompileProgram")?,
                destroy: function(library, "nvrtcDestroyProgram")?,
                log: Output::of(library, "ProgramLog")?,
                cubin: Output::of(library, "CUBIN")?,
                ptx: Output::of(library, "PTX")?,
            })
        }
    }

    /// Its version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The newest architecture that it knows and whose code a GPU of `architecture` runs.
    fn nearest(&self, architecture: u32) -> Result<u32, String> {
        let known = self.architectures.iter().copied().filter(|&known| known <= architecture);
        known
            .max()
            .ok_or_else(|| format!("NVRTC {} no longer knows sm_{architecture}", self.version))
    }

    fn check_fit(&self, driver: Version, architecture: u32) -> Result<(), String> {
        let needs_ptx = self.nearest(architecture)? < architecture;
        if self.version.major > driver.major || (needs_ptx && self.version > driver) {
            return Err(format!("NVRTC {} is newer than the driver's CUDA {driver}", self.version));
        }
        Ok(())
    }

    /// Compiles for an architecture such as 90.
    pub fn compile(&self, source: &CudaSource, architecture: u32) -> Result<Compiled, Error> {
        self.compile_with(source, architecture, &HEADERS, Vec::new())
    }

    /// Compiles with NVIDIA's own headers, from these folders, in place of ours. That is how the tests
    /// know that ours mean the same.
    pub fn compile_with_toolkit(
        &self,
        source: &CudaSource,
        architecture: u32,
        includes: &[PathBuf],
    ) -> Result<Compiled, Error> {
        let options = includes.iter().map(|folder| format!("--include-path={}", folder.display()));
        self.compile_with(source, architecture, &[], options.collect())
    }

    fn compile_with(
        &self,
        source: &CudaSource,
        architecture: u32,
        headers: &[Header],
        mut options: Vec<String>,
    ) -> Result<Compiled, Error> {
        let failed = |log| Error::Compilation { kernel: source.name, log };
        let nearest = self.nearest(architecture).map_err(failed)?;
        let output = if nearest == architecture {
            options.push(format!("--gpu-architecture=sm_{architecture}"));
            options.push("--ptxas-options=--verbose".into());
            self.cubin
        } else {
            options.push(format!("--gpu-architecture=compute_{nearest}"));
            self.ptx
        };
        if self.version >= CACHES_FROM {
            options.push("--no-cache".into());
        }
        let text = match architecture < GRID_CONSTANTS_FROM {
            true => source.text.replace("__grid_constant__ ", ""),
            false => source.text.clone(),
        };
        self.run(text, headers, options, output).map_err(failed)
    }

    /// An error is the compiler's log.
    fn run(
        &self,
        text: String,
        headers: &[Header],
        options: Vec<String>,
        output: Output,
    ) -> Result<Compiled, String> {
        let text = CString::new(text).map_err(|error| error.to_string())?;
        let header_texts = TextList::new(headers.iter().map(|header| header.text))?;
        let header_names = TextList::new(headers.iter().map(|header| header.name))?;
        let options = TextList::new(options)?;
        let mut program = ptr::null_mut();
        // SAFETY: Every text ends in a zero and outlives the program, each list is as long as its
        // count says, and the program is used only between its creation and its end.
        unsafe {
            let status = (self.create)(
                &raw mut program,
                text.as_ptr(),
                ptr::null(),
                headers.len() as c_int,
                header_texts.pointers.as_ptr(),
                header_names.pointers.as_ptr(),
            );
            if status != 0 {
                return Err(format!("NVRTC gave error {status}"));
            }
            let count = options.pointers.len() as c_int;
            let status = (self.compile)(program, count, options.pointers.as_ptr());
            let log = self.log.read(program).unwrap_or_default();
            let image = if status == 0 { output.read(program) } else { None };
            (self.destroy)(&raw mut program);
            let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
            match image {
                Some(image) => Ok(Compiled { image, log }),
                None => Err(format!("NVRTC gave error {status}: {log}")),
            }
        }
    }
}
