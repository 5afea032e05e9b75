//! Vulkan and Metal, through wgpu.

use std::sync::Arc;

use cubecl::Runtime;
use cubecl::future::block_on;
use cubecl::wgpu::{RuntimeOptions, WgpuRuntime, WgpuSetup, init_device};
use wgpu::{Adapter, Backend, DeviceType, Features, Instance};

use super::{Fault, Limits, Link, queue};
use crate::{Api, DeviceInfo, Error, Kind, Vendor};

/// The arrays of the kernel with the most, its scalars, and one that wgpu adds.
const BINDINGS: u32 = 14;

fn backend(api: Api) -> Backend {
    if api == Api::Metal { Backend::Metal } else { Backend::Vulkan }
}

/// The adapters of `api`, the likeliest to be fast first.
fn adapters(api: Api) -> (Instance, Vec<Adapter>) {
    let backends = backend(api).into();
    let instance = Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(backends));
    adapters.sort_by_key(|adapter| kind(adapter.get_info().device_type));
    (instance, adapters)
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
            memory: own_memory(adapter),
        }
    };
    // Vulkan's loader does not start without a driver that has a device, so the two look alike.
    let found: Vec<_> = adapters(api).1.iter().enumerate().map(describe).collect();
    if found.is_empty() { Err(Error::NoDriver(api)) } else { Ok(found) }
}

/// The size of the largest heap on the device, which wgpu does not pass on.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn own_memory(adapter: &Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: The handles are borrowed from a live adapter for one query, which changes nothing.
    let properties = unsafe {
        let adapter = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = adapter.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(adapter.raw_physical_device())
    };
    let heaps = properties.memory_heaps_as_slice().iter();
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

#[cfg(not(target_os = "linux"))]
fn own_memory(_: &Adapter) -> Option<u64> {
    None
}

pub(super) fn connect(info: &DeviceInfo, fault: &Fault) -> Result<Link, String> {
    let (instance, adapters) = adapters(info.api);
    let adapter = adapters.into_iter().nth(info.index).ok_or("it is no longer there")?;
    let (limits, about) = (adapter.limits(), adapter.get_info());
    if !adapter.features().contains(Features::SUBGROUP) {
        return Err("its driver has no subgroup operations".into());
    }
    if limits.max_storage_buffers_per_shader_stage < BINDINGS {
        return Err(format!("its driver gives a kernel fewer than {BINDINGS} buffers"));
    }
    if ends_long_loops(&about) {
        return Err("lavapipe of Mesa 22 ends long loops early, which Mesa 26 does not".into());
    }
    // CubeCL uses these wherever the adapter has them.
    let wanted = Features::SUBGROUP | Features::SHADER_INT64 | Features::TIMESTAMP_QUERY;
    let request = adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wanted,
        required_limits: limits.clone(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    });
    let (device, queue) = block_on(request).map_err(|error| error.to_string())?;
    let (on_error, on_loss) = (fault.clone(), fault.clone());
    device.on_uncaptured_error(Arc::new(move |error| on_error.record(&error.to_string())));
    device.set_device_lost_callback(move |_, why| on_loss.record(&format!("it was lost: {why}")));

    let setup = WgpuSetup { instance, adapter, device, queue, backend: backend(info.api) };
    let client = WgpuRuntime::client(&init_device(setup, RuntimeOptions::default()));
    let memory = &client.properties().memory;
    let limits = Limits {
        buffer_bytes: memory.max_page_size / memory.alignment * memory.alignment,
        plane_size: client.properties().hardware.plane_size_max as usize,
        has_tensor_cores: false,
    };
    let (queue, fault) = (Box::new(queue::adopt(client, fault)?), fault.clone());
    Ok(Link { info: info.clone(), limits, memory: info.memory, queue, fault, cuda: None })
}

/// Whether this is a lavapipe known to give wrong sums without a word, as Debian 12's does.
fn ends_long_loops(about: &wgpu::AdapterInfo) -> bool {
    let version = about.driver_info.strip_prefix("Mesa ").and_then(|it| it.split('.').next());
    about.driver == "llvmpipe"
        && version.and_then(|it| it.parse().ok()).is_some_and(|it: u32| it <= 22)
}
