//! Vulkan and Metal, through wgpu.

mod heap;
mod pipeline;
mod queue;

use std::sync::Arc;

use cubecl::future::block_on;
use wgpu::{Adapter, Backend, DeviceType, Features, Instance};

use self::queue::PortableQueue;
use super::{Failure, Fault};
use crate::{Api, DeviceInfo, Error, Kind, Vendor};

/// The arrays of the kernel with the most, its scalars, and one that wgpu adds.
const BINDINGS: u32 = 14;

fn backend(api: Api) -> Backend {
    if api == Api::Metal { Backend::Metal } else { Backend::Vulkan }
}

/// The adapters of `api`, the likeliest to be fast first.
fn adapters(api: Api) -> Vec<Adapter> {
    let backends = backend(api).into();
    let instance = Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| kind(adapter.get_info().device_type));
    adapters
}

fn kind(device_type: DeviceType) -> Kind {
    match device_type {
        DeviceType::DiscreteGpu => Kind::Discrete,
        DeviceType::IntegratedGpu => Kind::Integrated,
        DeviceType::VirtualGpu | DeviceType::Other => Kind::Virtual,
        DeviceType::Cpu => Kind::Software,
    }
}

pub(crate) fn devices(api: Api) -> Result<Vec<DeviceInfo>, Error> {
    let describe = |(index, adapter): (usize, &Adapter)| {
        let info = adapter.get_info();
        let vendor = match info.vendor {
            0x10de => Vendor::Nvidia,
            0x8086 => Vendor::Intel,
            0x1002 => Vendor::Amd,
            _ if info.name.starts_with("Apple") => Vendor::Apple,
            _ => Vendor::Other,
        };
        DeviceInfo {
            api,
            index,
            name: info.name,
            vendor,
            kind: kind(info.device_type),
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            memory: heap::largest(adapter).map(|heap| heap.size),
        }
    };
    // Vulkan's loader does not start without a driver that has a device, so the two look alike.
    let found: Vec<_> = adapters(api).iter().enumerate().map(describe).collect();
    if found.is_empty() { Err(Error::NoDriver(api)) } else { Ok(found) }
}

pub(super) fn connect(info: &DeviceInfo, fault: &Fault) -> Result<PortableQueue, Failure> {
    let adapter = adapters(info.api).into_iter().nth(info.index).ok_or("it is no longer there")?;
    let (limits, about) = (adapter.limits(), adapter.get_info());
    if !adapter.features().contains(Features::SUBGROUP) {
        return Err("its driver has no subgroup operations".into());
    }
    if limits.max_storage_buffers_per_shader_stage < BINDINGS {
        return Err(Failure::Other(format!(
            "its driver gives a kernel fewer than {BINDINGS} buffers"
        )));
    }
    if ends_long_loops(&about) {
        return Err("lavapipe of Mesa 22 ends long loops early, which Mesa 26 does not".into());
    }
    // CubeCL takes the high half of a product in 64 bits where it can.
    let wanted = Features::SUBGROUP | Features::SHADER_INT64;
    let request = adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wanted,
        required_limits: limits,
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    });
    let (device, queue) = block_on(request).map_err(|error| Failure::Other(error.to_string()))?;
    let on_error = fault.clone();
    device.on_uncaptured_error(Arc::new(move |error| on_error.record(error.into())));
    let on_loss = fault.clone();
    device.set_device_lost_callback(move |_, why| {
        on_loss.record(Failure::Other(format!("it was lost: {why}")));
    });
    Ok(PortableQueue::new(adapter, device, queue))
}

/// Whether this is a lavapipe known to give wrong sums without a word, as Debian 12's does.
fn ends_long_loops(about: &wgpu::AdapterInfo) -> bool {
    let version = about.driver_info.strip_prefix("Mesa ").and_then(|it| it.split('.').next());
    about.driver == "llvmpipe"
        && version.and_then(|it| it.parse().ok()).is_some_and(|it: u32| it <= 22)
}
