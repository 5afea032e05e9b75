//! NVIDIA's GPUs, through the driver and the libraries beside it. All are loaded at run time.
//!
//! This module is the boundary to C, so it may use `unsafe`.
#![allow(unsafe_code)]

mod blas;
mod driver;
mod kernel_cache;
mod kernels;
mod libraries;
mod nccl;
mod nvrtc;
mod pinned;
mod queue;
mod source;
mod staging;
mod streams;

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};

pub use self::blas::{Blas, Gemm, Strided, describe_cublas};
pub use self::libraries::prefer_cuda_libraries_in;
pub use self::nccl::Nccl;
pub use self::nvrtc::{Compiled, Nvrtc};
pub use self::pinned::Pinned;
pub use self::queue::CudaQueue;
pub use self::source::CudaSource;
use crate::{Api, DeviceInfo, Error, Kind, Vendor, Version};

/// Ampere, the first with tensor cores for tf32 and bf16.
const TENSOR_CORES_FROM: u32 = 80;
const WARP: usize = 32;

/// The newest CUDA that the driver runs, if there is a driver.
fn driver_version() -> Option<Version> {
    // SAFETY: This loads NVIDIA's own library, whose initialisers ask nothing of the process.
    if !unsafe { sys::is_culib_present() } {
        return None;
    }
    let mut number = 0;
    // SAFETY: The library is there, and only writes to this number.
    unsafe { sys::cuDriverGetVersion(&raw mut number) }.result().ok()?;
    (number > 0).then_some(Version { major: number / 1000, minor: number % 1000 / 10 })
}

fn attribute(index: usize, attribute: CUdevice_attribute) -> Result<i32, DriverError> {
    let device = result::device::get(index as i32)?;
    // SAFETY: `device` came from the driver just now.
    unsafe { result::device::get_attribute(device, attribute) }
}

/// The number in `sm_90`.
fn architecture(index: usize) -> Result<u32, DriverError> {
    let major = attribute(index, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(index, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok((10 * major + minor) as u32)
}

fn describe(index: usize, driver: Version) -> Result<DeviceInfo, DriverError> {
    let device = result::device::get(index as i32)?;
    let is_integrated = attribute(index, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
    // SAFETY: `device` came from the driver just now.
    let memory = unsafe { result::device::total_mem(device) }?;
    Ok(DeviceInfo {
        api: Api::Cuda,
        index,
        name: result::device::get_name(device)?,
        vendor: Vendor::Nvidia,
        kind: if is_integrated { Kind::Integrated } else { Kind::Discrete },
        driver: format!("CUDA {driver}, sm_{}", architecture(index)?),
        memory: Some(memory as u64),
    })
}

pub fn devices() -> Result<Vec<DeviceInfo>, Error> {
    let driver = driver_version().ok_or(Error::NoDriver(Api::Cuda))?;
    let count = result::init().and_then(|()| result::device::get_count());
    match count.and_then(|count| (0..count as usize).map(|it| describe(it, driver)).collect()) {
        Ok(devices) => Ok(devices),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(Vec::new()),
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => Err(Error::NoDriver(Api::Cuda)),
        Err(error) => Err(unusable(error)),
    }
}

fn unusable(DriverError(code): DriverError) -> Error {
    Error::Unusable { device: "cuda".into(), reason: format!("{code:?}") }
}
