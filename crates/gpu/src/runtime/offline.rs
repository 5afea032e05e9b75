//! The CUDA form of the kernels, where there is no NVIDIA GPU to run it.

use std::sync::Arc;

use cubecl::Compiler;
use cubecl::bytes::Bytes;
use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments};
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};

use super::launch::Kernel;
use super::queue::{Queue, STREAM};
use super::{Fault, Gpu, Limits, Link, cuda, lock, pinned};
use crate::{Api, DeviceInfo, Error, Kind, Settings, Vendor};

/// Takes all work, and does none.
struct Discard;

impl Queue for Discard {
    fn allocate(&self, bytes: usize) -> Handle {
        Handle::new(STREAM, bytes as u64)
    }

    fn allocate_exactly(&self, bytes: usize) -> Result<Handle, String> {
        Ok(self.allocate(bytes))
    }

    fn upload(&self, words: Vec<u32>) -> Handle {
        self.allocate(4 * words.len())
    }

    fn launch(&self, _: Kernel, _: u32, _: KernelArguments) {}

    fn download(&self, _: Vec<Handle>) -> Result<Vec<Bytes>, String> {
        Err("it only compiles, and has no results to read".into())
    }

    fn finish(&self) -> Result<(), String> {
        Ok(())
    }
}

/// One kernel in CUDA C++.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CudaSource {
    /// The kernel's name, which its variants share.
    pub name: &'static str,
    /// The source.
    pub text: String,
}

impl CudaSource {
    /// The kernels that read pinned host memory.
    pub fn zero_copy() -> Self {
        Self { name: "zero_copy", text: pinned::SOURCE.into() }
    }

    /// Compiles with NVRTC for an architecture such as 80, and returns the PTX.
    pub fn compile(&self, architecture: u32) -> Result<String, Error> {
        cuda::find_compiler()?;
        let ptx = cuda::compile(&self.text, architecture);
        Ok(ptx.map_err(|log| Error::Compilation { kernel: self.name, log })?.to_src())
    }
}

impl Gpu {
    /// A stand-in for an NVIDIA GPU with tensor cores. It runs nothing, and reading from it fails:
    /// it is there for [`cuda_sources`](Self::cuda_sources).
    pub fn compile_only(settings: Settings) -> Self {
        let info = DeviceInfo {
            api: Api::Cuda,
            index: 0,
            name: "compile-only".into(),
            vendor: Vendor::Nvidia,
            kind: Kind::Software,
            driver: String::new(),
            memory: None,
        };
        let limits =
            Limits { buffer_bytes: u64::MAX, plane_size: cuda::WARP, has_tensor_cores: true };
        let (queue, fault) = (Box::new(Discard), Fault::default());
        Self::over(
            Arc::new(Link { info, limits, memory: None, queue, fault, cuda: None }),
            settings,
        )
    }

    /// Every kernel that has been launched on this device, whatever its API, as CUDA would get it.
    pub fn cuda_sources(&self) -> Result<Vec<CudaSource>, Error> {
        let mut options = CompilationOptions::default();
        // As CubeCL sets them for Volta and later.
        options.supports_features.grid_constants = true;
        options.supports_features.fast_math = true;
        let translate = |kernel: &Kernel| {
            let (name, mode) = (kernel.name(), ExecutionMode::Checked);
            let mut compiler = CppCompiler::<CudaDialect<CudaWmmaCompiler>>::default();
            match compiler.compile(kernel.define(), &options, mode, kernel.address_type()) {
                Ok(source) => Ok(CudaSource { name, text: source.to_string() }),
                Err(error) => Err(Error::Compilation { kernel: name, log: error.to_string() }),
            }
        };
        lock(&self.launched).values().map(translate).collect()
    }
}
