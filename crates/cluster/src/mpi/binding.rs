//! MPI's C functions and constants, in each of its three binary interfaces.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use bytemuck::Pod;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::system::text_before_nul;

/// Room for any of MPI's handles: an `int` in MPICH's interface, a pointer in the other two.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Handle(usize);

impl Handle {
    fn narrow(value: c_int) -> Self {
        let mut handle = Self(0);
        bytemuck::bytes_of_mut(&mut handle.0)[..4].copy_from_slice(&value.to_ne_bytes());
        handle
    }

    /// The handle as the type that a function takes.
    pub fn get<H: Pod>(self) -> H {
        bytemuck::pod_read_unaligned(&self.0.to_ne_bytes()[..size_of::<H>()])
    }
}

macro_rules! functions {
    ($($field:ident = $symbol:literal ($($argument:ty),*);)*) => {
        /// The functions, for handles of type `H`.
        pub struct Functions<H> {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl<H> Functions<H> {
            fn find(library: &Library) -> Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the standard fixes the signature, and the library is never closed.
                    $field: *unsafe { library.get($symbol) }
                        .map_err(|_| concat!("it has no function ", $symbol))?,
                )*})
            }
        }
    };
}

functions! {
    init_thread = "MPI_Init_thread"(*mut c_void, *mut c_void, c_int, *mut c_int);
    initialized = "MPI_Initialized"(*mut c_int);
    finalized = "MPI_Finalized"(*mut c_int);
    query_thread = "MPI_Query_thread"(*mut c_int);
    finalize = "MPI_Finalize"();
    abort = "MPI_Abort"(H, c_int);
    get_library_version = "MPI_Get_library_version"(*mut u8, *mut c_int);
    error_string = "MPI_Error_string"(c_int, *mut u8, *mut c_int);
    comm_rank = "MPI_Comm_rank"(H, *mut c_int);
    comm_size = "MPI_Comm_size"(H, *mut c_int);
    comm_idup = "MPI_Comm_idup"(H, *mut Handle, *mut Handle);
    comm_free = "MPI_Comm_free"(*mut Handle);
    comm_set_errhandler = "MPI_Comm_set_errhandler"(H, H);
    isend = "MPI_Isend"(*const u8, c_int, H, c_int, c_int, H, *mut Handle);
    irecv = "MPI_Irecv"(*mut u8, c_int, H, c_int, c_int, H, *mut Handle);
    iallreduce = "MPI_Iallreduce"(isize, *mut f32, c_int, H, H, H, *mut Handle);
    iallgather = "MPI_Iallgather"(*const u8, c_int, H, *mut u8, c_int, H, H, *mut Handle);
    ialltoall = "MPI_Ialltoall"(*const u64, c_int, H, *mut u64, c_int, H, H, *mut Handle);
    test = "MPI_Test"(*mut Handle, *mut c_int, *mut Status);
}

/// Room for an `MPI_Status`, which takes 32 bytes at most.
pub type Status = [u64; 8];

/// The functions, by the width of their handles.
pub enum Interface {
    Narrow(Functions<c_int>),
    Wide(Functions<usize>),
}

/// Calls a function of an [`Mpi`], which is unsafe. Handles are passed as `handle.get()`.
macro_rules! call {
    ($mpi:expr, $function:ident($($argument:expr),*)) => {
        match &$mpi.interface {
            $crate::mpi::binding::Interface::Narrow(it) => (it.$function)($($argument),*),
            $crate::mpi::binding::Interface::Wide(it) => (it.$function)($($argument),*),
        }
    };
}
pub(super) use call;

/// The constants, which differ between the interfaces.
pub struct Constants {
    pub comm_world: Handle,
    pub byte: Handle,
    pub float: Handle,
    pub sum: Handle,
    pub errors_return: Handle,
    /// The address that stands for `MPI_IN_PLACE`.
    pub in_place: isize,
    thread_multiple: c_int,
}

impl Constants {
    fn new(handles: [Handle; 5], in_place: isize, thread_multiple: c_int) -> Self {
        let [comm_world, byte, float, sum, errors_return] = handles;
        Self { comm_world, byte, float, sum, errors_return, in_place, thread_multiple }
    }

    fn of_mpich() -> Self {
        let handles = [0x4400_0000, 0x4c00_010d, 0x4c00_040a, 0x5800_0003, 0x5400_0001];
        Self::new(handles.map(Handle::narrow), -1, 3)
    }

    fn of_standard(library: &Library) -> Option<Self> {
        type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let (mut major, mut minor) = (-1, -1);
        // SAFETY: that is its signature, and it may be called before `MPI_Init`.
        unsafe { library.get::<GetVersion>("MPI_Abi_get_version").ok()?(&mut major, &mut minor) };
        // Libraries with their own interface have the function too, and answer -1.
        (major > 0).then(|| Self::new([0x101, 0x247, 0x210, 0x21, 0x143].map(Handle), 1, 4096))
    }

    fn of_open_mpi(library: &Library) -> Option<Self> {
        let address = |name| {
            // SAFETY: only the symbol's address is taken.
            let symbol = unsafe { library.get::<*mut c_void>(format!("ompi_mpi_{name}")) };
            Some(Handle(symbol.ok()?.into_raw() as usize))
        };
        let [a, b, c, d, e] =
            ["comm_world", "byte", "float", "op_sum", "errors_return"].map(address);
        Some(Self::new([a?, b?, c?, d?, e?], 1, 3))
    }
}

/// A loaded library.
pub struct Mpi {
    pub path: String,
    pub interface: Interface,
    pub constants: Constants,
}

impl Mpi {
    /// A bare name is looked for where the system keeps its libraries.
    pub fn load(path: &Path) -> Result<Self, String> {
        // Global, because MPI's own plug-ins expect to find its symbols.
        Self::open(path, RTLD_NOW | RTLD_GLOBAL)
    }

    /// The library of that name, if the process has it already.
    pub fn if_loaded(name: &Path) -> Option<Self> {
        Self::open(name, RTLD_NOW | libc::RTLD_NOLOAD).ok()
    }

    fn open(path: &Path, flags: c_int) -> Result<Self, String> {
        // SAFETY: loading runs the library's initialisers, which we trust as the launcher's own.
        let library = unsafe { Library::open(Some(path.as_os_str()), flags) }.map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })?;
        let library = &*Box::leak(Box::new(library));
        let wide = Constants::of_standard(library).or_else(|| Constants::of_open_mpi(library));
        let interface = match wide {
            Some(_) => Functions::find(library).map(Interface::Wide),
            None => Functions::find(library).map(Interface::Narrow),
        };
        let path = path.display().to_string();
        let interface = interface.map_err(|problem| format!("{path}: {problem}"))?;
        Ok(Self { path, interface, constants: wide.unwrap_or_else(Constants::of_mpich) })
    }

    /// Such as "MPICH Version: 5.0.2".
    pub fn version(&self) -> String {
        let mut text = [0; 8193];
        // SAFETY: no interface writes more than 8192 bytes. It may be called before `MPI_Init`.
        unsafe { call!(self, get_library_version(text.as_mut_ptr(), &mut 0)) };
        let text = text_before_nul(&text);
        let first = text.split(['\n', ',']).next().unwrap_or_default();
        first.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// What the error `code` means, on one line.
    pub fn explain(&self, code: c_int) -> String {
        let mut text = [0; 1025];
        // SAFETY: no interface writes more than 1024 bytes.
        unsafe { call!(self, error_string(code, text.as_mut_ptr(), &mut 0)) };
        text_before_nul(&text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn is_initialised(&self) -> bool {
        let mut flag = 0;
        // SAFETY: it may be called at any time, and writes one `int`.
        unsafe { call!(self, initialized(&mut flag)) };
        flag != 0
    }

    pub fn is_finalised(&self) -> bool {
        let mut flag = 0;
        // SAFETY: it may be called at any time, and writes one `int`.
        unsafe { call!(self, finalized(&mut flag)) };
        flag != 0
    }

    /// Returns MPI's error code. Like the calls below, it ends the process if called out of turn.
    pub fn initialise(&self) -> c_int {
        let level = self.constants.thread_multiple;
        // SAFETY: the program's arguments may be null, and it writes one `int`.
        unsafe { call!(self, init_thread(null_mut(), null_mut(), level, &mut 0)) }
    }

    pub fn takes_many_threads(&self) -> bool {
        let mut level = 0;
        // SAFETY: it writes one `int`.
        unsafe { call!(self, query_thread(&mut level)) };
        level == self.constants.thread_multiple
    }

    pub fn rank_and_size(&self) -> (usize, usize) {
        let (world, mut rank, mut size) = (self.constants.comm_world, 0, 0);
        // SAFETY: the handle is the library's own, and each call writes one `int`.
        unsafe {
            call!(self, comm_rank(world.get(), &mut rank));
            call!(self, comm_size(world.get(), &mut size));
        }
        (rank as usize, size as usize)
    }

    pub fn finalise(&self) {
        // SAFETY: `MpiJob::close` has let the last call return, and admits no other.
        unsafe { call!(self, finalize()) };
    }

    pub fn abort(&self, status: u8) {
        // SAFETY: the handle is the library's own.
        unsafe { call!(self, abort(self.constants.comm_world.get(), status.into())) };
    }
}
