//! [`Device`](graphmill_kernels::Device), sampling and caches on GPUs.
//!
//! The kernels are written once, in CubeCL, and compiled when they first run: for CUDA, or through
//! wgpu for Vulkan and Metal. Find a device with [`devices`] and open it as a [`Gpu`]; a
//! [`GpuSampler`] and [`GpuFeatures`] then make batches on it.

mod devices;
mod error;
mod features;
mod matrix;
mod ops;
mod parallel;
mod runtime;
mod sample;

pub use devices::{
    Api, DeviceInfo, Kind, Placement, Precision, Settings, Vendor, devices, find_device,
};
pub use error::Error;
pub use features::GpuFeatures;
pub use matrix::Matrix;
pub use ops::{Edges, Features, Index};
pub use runtime::cuda::find_compiler as find_cuda_compiler;
pub use runtime::{CudaSource, Gpu, Nccl};
pub use sample::{GpuSampler, GraphCache, Method, SampledBlock};
