//! What `doctor` says about GPUs and their libraries.

use graphmill_base::Size;
use graphmill_gpu::{Api, CudaSource, DeviceInfo, Error, Nccl, Nvrtc, describe_cublas, devices};

use crate::Result;
use crate::runtime::finding::Finding;

/// Hopper. NVRTC is tried on this, so that it can be checked on a machine with no GPU.
const TRIAL_ARCHITECTURE: u32 = 90;

fn describe_device(device: &DeviceInfo) -> String {
    let kind = format!("{:?}", device.kind).to_lowercase();
    let memory = device.memory.map(|bytes| format!(", {}", Size(bytes))).unwrap_or_default();
    format!("{device}: {kind}, {}{memory}", device.driver)
}

fn describe_devices(api: Api) -> String {
    match devices(api) {
        Ok(found) if found.is_empty() => "the driver has no device".into(),
        Ok(found) => found.iter().map(describe_device).collect::<Vec<_>>().join("; "),
        Err(error) => crate::Error::from(error).to_string(),
    }
}

/// The compiler that the first GPU would use.
fn try_nvrtc() -> Result<String, Error> {
    let first_device = devices(Api::Cuda).unwrap_or_default().into_iter().next();
    let nvrtc = Nvrtc::find(first_device.as_ref())?;
    nvrtc.compile(&CudaSource::tensor_cores()?, TRIAL_ARCHITECTURE)?;
    Ok(format!("found {nvrtc}, which compiles a tensor-core kernel"))
}

pub(crate) fn findings() -> Vec<Finding> {
    let cublas = match describe_cublas() {
        Ok(library) => format!("found {library}"),
        Err(reason) => format!("{reason}; matrix products would use graphmill's own kernels"),
    };
    let nccl = match Nccl::describe() {
        Some(library) => format!("found {library}"),
        None => {
            "libnccl.so.2 was not found; several CUDA devices would add up gradients through MPI"
                .into()
        }
    };
    let portable = if Api::PORTABLE == Api::Metal { "metal" } else { "vulkan" };
    vec![
        Finding { topic: "cuda", text: describe_devices(Api::Cuda) },
        Finding { topic: "nvrtc", text: try_nvrtc().unwrap_or_else(|error| error.to_string()) },
        Finding { topic: "cublas", text: cublas },
        Finding { topic: "nccl", text: nccl },
        Finding { topic: portable, text: describe_devices(Api::PORTABLE) },
    ]
}
