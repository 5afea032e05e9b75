//! Finding and opening GPUs.

mod advice;
mod findings;

pub(crate) use graphmill_gpu::Gpu;
pub use graphmill_gpu::prefer_cuda_libraries_in;
use graphmill_gpu::{Api, DeviceInfo, Kind, Nvrtc, Settings, Vendor, devices, find_device};

pub(crate) use self::findings::findings;
use super::context::Context;
use super::device_name::{DeviceName, Family, Precision};
use crate::{Error, ErrorKind, Result};

#[doc(hidden)]
fn has_compiler(device: &DeviceInfo) -> bool {
    device.api != Api::Cuda || Nvrtc::find(Some(device)).is_ok()
}

/// Whether `GRAPHMILL_CUBLAS` asks for our own matrix products.
fn avoids_cublas() -> Result<bool> {
    match std::env::var_os("GRAPHMILL_CUBLAS").unwrap_or_default().to_str() {
        Some("" | "on") => Ok(false),
        Some("off") => Ok(true),
        _ => Err(Error::usage("GRAPHMILL_CUBLAS must be on or off")),
    }
}

/// The devices that `family` stands for. A software driver is only among them if its API is named.
fn candidates(family: Family) -> Result<Vec<DeviceInfo>> {
    let (api, vendor) = match family {
        Family::Cuda => (Api::Cuda, None),
        Family::Vulkan => (Api::Vulkan, None),
        Family::Xpu => (Api::Vulkan, Some(Vendor::Intel)),
        Family::Metal => (Api::Metal, None),
        Family::Cpu | Family::Auto | Family::Gpu => {
            let real =
                |api| devices(api).into_iter().flatten().filter(|it| it.kind != Kind::Software);
            let mut found: Vec<_> = real(Api::Cuda).filter(has_compiler).collect();
            if found.is_empty() {
                found.extend(real(Api::PORTABLE));
            }
            return Ok(found);
        }
    };
    // If there is none, this fails with a message that lists the other devices.
    find_device(api, vendor, 0)?;
    Ok(devices(api)?
        .into_iter()
        .filter(|it| vendor.is_none_or(|vendor| it.vendor == vendor))
        .collect())
}

/// Those that ranks share out: all of the best kind, so that none gets a far slower one.
fn equals(name: DeviceName) -> Result<Vec<DeviceInfo>> {
    let mut found = candidates(name.family)?;
    let best = found.iter().map(|it| it.kind).min();
    found.retain(|it| Some(it.kind) == best);
    if found.is_empty() && name.family != Family::Auto {
        let message = "no GPU can be used here; `graphmill doctor` says what is missing, and --device cpu needs none";
        return Err(Error::new(ErrorKind::Device, message));
    }
    Ok(found)
}

pub(crate) fn count(name: DeviceName) -> Result<usize> {
    Ok(equals(name)?.len())
}

/// The context's GPU, or `None` if `auto` finds none.
pub(crate) fn open(context: &Context) -> Result<Option<Gpu>> {
    let ((name, precision), ranks) = (context.device(), context.ranks());
    let found = if name.index.is_some() { candidates(name.family) } else { equals(name) }?;
    // A scheduler may show each rank only its own GPU, so fewer GPUs than ranks is no error.
    let Some(index) = name.index.or(ranks.place_on_machine().checked_rem(found.len())) else {
        return Ok(None);
    };
    let Some(device) = found.get(index) else {
        let names: Vec<_> = found.iter().map(DeviceInfo::to_string).collect();
        return Err(Error::new(
            ErrorKind::Device,
            format!("there is no device {name}; there is {}", names.join(", ")),
        ));
    };
    let settings = Settings {
        precision: match precision {
            Precision::F32 => graphmill_gpu::Precision::F32,
            Precision::Tf32 => graphmill_gpu::Precision::Tf32,
            Precision::Bf16 => graphmill_gpu::Precision::Bf16,
        },
        memory: context.storage().gpu_memory,
        largest_buffer: None,
        avoids_cublas: avoids_cublas()?,
        kernel_cache: context.cache().ok().map(|cache| cache.join("kernels")),
    };
    let gpu = Gpu::open(device, settings)?;
    let cores = if gpu.uses_tensor_cores() { " on tensor cores" } else { "" };
    let products = if gpu.uses_cublas() { ", with cuBLAS" } else { "" };
    context.note(format!("device    {device}, {precision}{cores}{products}"));
    if let Some(reason) = gpu.why_no_cublas() {
        context.note(format!(
            "{reason}, so matrix products use graphmill's own kernels; `pip install \
             nvidia-cublas-cu12` brings it"
        ));
    }
    if device.kind == Kind::Software {
        context.warn("this is a software driver, which is far slower than --device cpu");
    } else if precision != Precision::F32 && !gpu.uses_tensor_cores() {
        context.warn(format!(
            "--precision {precision} rounds here, and gains no speed without CUDA's tensor cores"
        ));
    }
    Ok(Some(gpu))
}

pub(crate) fn api(gpu: &Gpu) -> String {
    gpu.info().api.to_string()
}

/// Every device that could be opened; software drivers only if there is no other.
pub(crate) fn all_devices() -> Vec<DeviceName> {
    let found = [Api::Cuda, Api::PORTABLE].into_iter().filter_map(|api| devices(api).ok());
    let found = found.flatten().filter(has_compiler);
    let (real, software): (Vec<_>, _) = found.partition(|it| it.kind != Kind::Software);
    let found = if real.is_empty() { software } else { real };
    found.iter().filter_map(|it| format!("{}:{}", it.api, it.index).parse().ok()).collect()
}
