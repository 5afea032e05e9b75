use graphmill_sample::FEW_RELATIONS;

use crate::{Api, DeviceInfo, Vendor, Version};

/// Why a device could not be opened, or data placed or sampled on it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An API's driver is not installed.
    #[error("{}", missing_driver(*.0))]
    NoDriver(Api),
    /// The driver has no such device.
    #[error("{}", missing_device(*api, *vendor, *index, found))]
    NoDevice {
        /// The API that was asked.
        api: Api,
        /// The vendor that was asked for.
        vendor: Option<Vendor>,
        /// The number that was asked for.
        index: usize,
        /// All devices of that API.
        found: Vec<DeviceInfo>,
    },
    /// No NVRTC was found that suits the driver and the GPU. This says why each was passed over.
    #[error(
        "CUDA kernels are compiled by NVRTC, and {}; `pip install nvidia-cuda-nvrtc-cu12` brings \
         one that suits every driver from CUDA 12 on, or set CUDA_PATH to a toolkit",
        missing_compiler(.0)
    )]
    NoCudaCompiler(Vec<String>),
    /// The driver is too old for any NVRTC that we use.
    #[error("NVIDIA's driver runs CUDA {0}, and graphmill needs 12 or later; update it")]
    OldDriver(Version),
    /// The device is there, and cannot run the kernels.
    #[error("{device} cannot be used: {reason}; update its driver")]
    Unusable {
        /// Its name.
        device: String,
        /// What it lacks, or what its driver said.
        reason: String,
    },
    /// A kernel was rejected.
    #[error("the kernel {kernel} did not compile: {log}")]
    Compilation {
        /// Its name.
        kernel: &'static str,
        /// What the compiler said.
        log: String,
    },
    /// Host memory could not be page-locked.
    #[error("{bytes} bytes could not be pinned for the GPU ({reason})")]
    Pinning {
        /// The size of the array.
        bytes: u64,
        /// What the driver said.
        reason: String,
    },
    /// A cache was asked for in front of features that are on the device already.
    #[error("features that are on the GPU need no cache there")]
    NeedlessFeatureCache,
    /// The same for the graph.
    #[error("a graph that is on the GPU needs no cache there")]
    NeedlessGraphCache,
    /// Other ranks hold some of the neighbour lists.
    #[error("a part of a graph cannot be sampled on the GPU")]
    Partitioned,
    /// The GPU's sampler gives every destination a list in every relation.
    #[error("a graph of over {FEW_RELATIONS} relations cannot be sampled on the GPU")]
    ManyRelations,
    /// The seed nodes or the graph are at fault.
    #[error(transparent)]
    Sample(#[from] graphmill_sample::Error),
    /// An operation failed.
    #[error(transparent)]
    Operation(#[from] graphmill_kernels::Error),
}

fn missing_driver(api: Api) -> &'static str {
    match api {
        Api::Cuda => "NVIDIA's driver (libcuda) was not found; install it",
        Api::Vulkan => {
            "no Vulkan driver has a device here; install the loader (libvulkan1) and the GPU's \
             driver (for Intel and AMD, mesa-vulkan-drivers)"
        }
        Api::Metal => "Metal has no device here, and exists only on macOS",
    }
}

fn missing_compiler(refusals: &[String]) -> String {
    match refusals {
        [] => "neither libnvrtc.so.13 nor libnvrtc.so.12 was found".into(),
        _ => refusals.join(", and "),
    }
}

fn missing_device(api: Api, vendor: Option<Vendor>, index: usize, found: &[DeviceInfo]) -> String {
    let wanted = match vendor {
        Some(vendor) => format!("{vendor:?} GPU number {index} under {api}"),
        None => format!("device {api}:{index}"),
    };
    let others = if found.is_empty() { ", nor any other" } else { "" };
    format!("there is no {wanted}{others}")
}

/// Fails unless an operand has the count that `operation` expects.
pub(crate) fn expect(
    operation: &'static str,
    what: &'static str,
    found: usize,
    expected: usize,
) -> graphmill_kernels::Result {
    let error = graphmill_kernels::Error::Shape { operation, what, found, expected };
    if found == expected { Ok(()) } else { Err(error) }
}
