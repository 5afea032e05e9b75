//! NVIDIA's driver and its compiler, both loaded at run time.

use std::sync::Arc;

use cubecl::Runtime;
use cubecl::cuda::install::cuda_path;
use cubecl::cuda::{CudaDevice, CudaRuntime};
use cubecl::prelude::ComputeClient;
use cubecl::server::Handle;
use cudarc::driver::sys::{CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError, result};
use cudarc::nvrtc::{CompileError, CompileOptions, Ptx, compile_ptx_with_opts};

use super::queue::Queue;
use super::{Fault, Limits, Link, queue};
use crate::{Api, DeviceInfo, Error, Kind, Vendor};

/// Ampere, the first with tensor cores for tf32 and bf16.
pub(super) const TENSOR_CORES_FROM: u32 = 80;
pub(super) const WARP: usize = 32;

/// One device's primary context, which cudarc and CubeCL share.
pub(super) struct Context {
    pub driver: Arc<CudaContext>,
    pub client: ComputeClient<CudaRuntime>,
    /// As in `sm_80`.
    pub architecture: u32,
}

impl Context {
    /// Copies `words` on a stream of its own, and waits for that. Kernels that other threads queue
    /// meanwhile run beside it. CubeCL's own streams would not do: they may reuse an upload's memory
    /// while another stream still reads it.
    #[allow(unsafe_code)]
    pub fn copy_aside(&self, queue: &dyn Queue, words: &[u32]) -> Result<Handle, String> {
        let handle = queue.allocate(size_of_val(words));
        let found = self.client.get_resource(handle.clone()).map_err(|error| error.to_string())?;
        queue.finish()?;
        let copy = || {
            let stream = self.driver.new_stream()?;
            // SAFETY: The allocation is as long as `words`, and all earlier work on its memory has
            // finished. Both outlive the copy, which is waited for here.
            unsafe { result::memcpy_htod_async(found.resource().ptr, words, stream.cu_stream()) }?;
            stream.synchronize()
        };
        copy().map(|()| handle).map_err(|error| format!("{error:?}"))
    }
}

#[allow(unsafe_code)]
pub(crate) fn devices() -> Result<Vec<DeviceInfo>, Error> {
    // SAFETY: This loads NVIDIA's own library, whose initialisers ask nothing of the process.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err(Error::NoDriver(Api::Cuda));
    }
    let describe = |index: i32| {
        let device = result::device::get(index)?;
        let mut version = 0;
        // SAFETY: `device` came from the driver just now, and `version` outlives the call.
        let (memory, is_integrated) = unsafe {
            cudarc::driver::sys::cuDriverGetVersion(&raw mut version).result()?;
            let integrated = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED;
            (result::device::total_mem(device)?, result::device::get_attribute(device, integrated)?)
        };
        Ok(DeviceInfo {
            api: Api::Cuda,
            index: index as usize,
            name: result::device::get_name(device)?,
            vendor: Vendor::Nvidia,
            kind: if is_integrated == 0 { Kind::Discrete } else { Kind::Integrated },
            driver: format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
            memory: Some(memory as u64),
        })
    };
    match CudaContext::device_count().and_then(|count| (0..count).map(describe).collect()) {
        Ok(devices) => Ok(devices),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(Vec::new()),
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => Err(Error::NoDriver(Api::Cuda)),
        Err(DriverError(code)) => {
            Err(Error::Unusable { device: "cuda".into(), reason: format!("{code:?}") })
        }
    }
}

/// Checks for NVRTC and the headers that kernels include, without which CubeCL panics.
#[allow(unsafe_code)]
pub fn find_compiler() -> Result<(), Error> {
    // SAFETY: This loads NVIDIA's own library, whose initialisers ask nothing of the process.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(Error::NoCudaCompiler { missing: "the library libnvrtc.so.12" });
    }
    let (mut nvrtc, mut version) = ((0, 0), 0);
    // SAFETY: Each library is present when it is asked, and only writes to these numbers.
    unsafe {
        let _ = cudarc::nvrtc::sys::nvrtcVersion(&raw mut nvrtc.0, &raw mut nvrtc.1);
        if cudarc::driver::sys::is_culib_present() {
            let _ = cudarc::driver::sys::cuDriverGetVersion(&raw mut version);
        }
    }
    // Kernels reach the driver as PTX, of which it knows no newer version than its own.
    let driver = (version / 1000, version % 1000 / 10);
    if version > 0 && driver < nvrtc {
        return Err(Error::OldDriver { nvrtc, driver });
    }
    match cuda_path() {
        Some(path) if path.join("include/cuda_runtime.h").exists() => Ok(()),
        _ => Err(Error::NoCudaCompiler { missing: "include/cuda_runtime.h under CUDA_PATH" }),
    }
}

/// Compiles as CubeCL does. [`find_compiler`] must have succeeded.
pub(super) fn compile(source: &str, architecture: u32) -> Result<Ptx, String> {
    let include = cuda_path().unwrap_or_default().join("include");
    let suffix = if architecture >= 90 { "a" } else { "" };
    let options = CompileOptions {
        include_paths: [include.join("cccl"), include].map(|it| it.display().to_string()).into(),
        options: vec![format!("--gpu-architecture=sm_{architecture}{suffix}")],
        ..Default::default()
    };
    compile_ptx_with_opts(source, options).map_err(|error| match error {
        CompileError::CompileError { log, .. } => log.to_string_lossy().into(),
        other => other.to_string(),
    })
}

pub(super) fn connect(info: &DeviceInfo, fault: &Fault) -> Result<Link, String> {
    // First here, where a failure is an error and not a panic on another thread.
    let open = || {
        let driver = CudaContext::new(info.index)?;
        Ok((driver.compute_capability()?, result::mem_get_info()?.0, driver))
    };
    let ((major, minor), free, driver) = open().map_err(|it: DriverError| format!("{it:?}"))?;
    let architecture = (10 * major + minor) as u32;
    let client = queue::adopt(CudaRuntime::client(&CudaDevice::new(info.index)), fault)?;
    let memory = &client.properties().memory;
    let limits = Limits {
        buffer_bytes: memory.max_page_size / memory.alignment * memory.alignment,
        plane_size: WARP,
        has_tensor_cores: architecture >= TENSOR_CORES_FROM,
    };
    Ok(Link {
        info: info.clone(),
        limits,
        memory: Some(free as u64),
        queue: Box::new(client.clone()),
        fault: fault.clone(),
        cuda: Some(Context { driver, client, architecture }),
    })
}
