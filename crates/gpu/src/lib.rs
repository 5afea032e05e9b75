//! [`Device`](graphmill_kernels::Device), sampling and caches on GPUs.
//!
//! The kernels are written once, in CubeCL, which translates them when they first run: for NVIDIA's
//! driver, or for wgpu on Vulkan and Metal. Find a device with [`devices`] and open it as a [`Gpu`]; a
//! [`GpuSampler`] and [`GpuFeatures`] then make batches on it.

mod device_info;
mod devices;
mod error;
mod features;
mod matrix;
mod ops;
mod parallel;
mod runtime;
mod sample;
mod settings;

pub use device_info::{Api, DeviceInfo, Kind, Vendor, Version};
pub use devices::{devices, find_device};
pub use error::Error;
pub use features::{FeaturePlace, GpuFeatures};
pub use matrix::Matrix;
pub use ops::{Edges, Features, Index};
pub use runtime::Gpu;
pub use runtime::cuda::{
    Compiled, CudaSource, Nccl, Nvrtc, describe_cublas, prefer_cuda_libraries_in,
};
pub use sample::{GpuSampler, GraphCache, GraphPlace, Method, SampledBlock};
pub use settings::{CopyAllowance, Placement, Precision, Settings};
