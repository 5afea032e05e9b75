//! The kernels that are loaded on one device.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::Mutex;

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUstream};

use super::driver::{Context, Handle};
use super::kernel_cache::{Binary, KernelCache};
use super::source::CudaSource;
use crate::Error;
use crate::runtime::launch::Variant;
use crate::runtime::{Failure, Gpu, Kernel, UNITS, lock};

/// What every GPU gives a kernel without being asked for more.
const MOST_SHARED_BYTES: u32 = 48 << 10;

/// A loaded kernel. Its module is never unloaded.
#[derive(Clone, Copy)]
pub struct Function {
    handle: Handle<sys::CUfunc_st>,
    shared_bytes: u32,
}

impl Function {
    /// # Safety
    /// `parameters` must point to a value for each of the kernel's, and keep it within its arrays.
    /// `stream` must be alive, and the context current.
    pub unsafe fn launch(
        self,
        stream: CUstream,
        blocks: u32,
        parameters: &mut [*mut c_void],
    ) -> Result<(), Failure> {
        let grid = (blocks, 1, 1);
        let block = (UNITS as u32, 1, 1);
        // SAFETY: The function stays loaded, and the caller vouches for the rest.
        unsafe {
            result::launch_kernel(self.handle.0, grid, block, self.shared_bytes, stream, parameters)
        }?;
        Ok(())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error.to_string())
    }
}

struct Loaded {
    kernel: Kernel,
    function: Function,
}

pub struct Kernels {
    context: Context,
    cache: KernelCache,
    loaded: Mutex<HashMap<Variant, Loaded>>,
}

impl Kernels {
    pub fn new(context: Context, cache: KernelCache) -> Self {
        Self { context, cache, loaded: Mutex::default() }
    }

    /// Loads `kernel` the first time that it is asked for. Other threads can launch meanwhile.
    pub fn function(&self, kernel: &Kernel) -> Result<Function, Failure> {
        if let Some(loaded) = lock(&self.loaded).get(&kernel.variant) {
            return Ok(loaded.function);
        }
        let binary = self.cache.binary(&kernel.description(), || CudaSource::of(kernel))?;
        let function = self.load(&binary, &kernel.entry_point())?;
        lock(&self.loaded)
            .insert(kernel.variant.clone(), Loaded { kernel: kernel.clone(), function });
        Ok(function)
    }

    /// One of the kernels that read pinned host memory.
    pub fn zero_copy(&self, entry_point: &str) -> Result<Function, Failure> {
        let binary = self.cache.binary("zero_copy", || Ok(CudaSource::zero_copy()))?;
        self.load(&binary, entry_point)
    }

    fn load(&self, binary: &Binary, entry_point: &str) -> Result<Function, Failure> {
        if binary.shared_bytes > MOST_SHARED_BYTES {
            return Err(Failure::Other(format!("{entry_point} needs too much shared memory")));
        }
        let entry_point = CString::new(entry_point).map_err(|_| "a kernel has no proper name")?;
        self.context.enter()?;
        // SAFETY: The image is whole, as NVRTC made it: the cache checks its sum.
        let handle = unsafe {
            let module = result::module::load_data(binary.image.as_ptr().cast())?;
            result::module::get_function(module, entry_point)?
        };
        Ok(Function { handle: Handle(handle), shared_bytes: binary.shared_bytes })
    }
}

impl Gpu {
    /// Every kernel that this process has launched on this device, if it is CUDA's.
    pub fn cuda_sources(&self) -> Vec<CudaSource> {
        let Some(cuda) = &self.link.cuda else { return Vec::new() };
        let loaded = lock(&cuda.kernels.loaded);
        loaded.values().filter_map(|it| CudaSource::of(&it.kernel).ok()).collect()
    }
}
