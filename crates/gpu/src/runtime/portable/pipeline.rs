//! A kernel in the form that wgpu runs.

use cubecl::WgpuCompilationOptions;
use cubecl::future::block_on;
use cubecl::wgpu::WgslCompiler;
use wgpu::{BindGroupLayout, BindingResource, CommandEncoder, ComputePipeline, Device, Features};

use crate::runtime::{Failure, Kernel};

#[derive(Clone)]
pub struct Pipeline {
    layout: BindGroupLayout,
    pipeline: ComputePipeline,
}

/// CubeCL declares every array as writable, and then the scalars as read-only.
fn layout(device: &Device, arrays: usize) -> BindGroupLayout {
    let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: binding == arrays },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..=arrays).map(entry).collect();
    let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
    device.create_bind_group_layout(&descriptor)
}

impl Pipeline {
    #[allow(unsafe_code)]
    pub fn compile(device: &Device, kernel: &Kernel, arrays: usize) -> Result<Self, Failure> {
        let supports_u64 = device.features().contains(Features::SHADER_INT64);
        let options = WgpuCompilationOptions { supports_u64, ..Default::default() };
        let source = kernel.translate::<WgslCompiler>(&options).map_err(Failure::Other)?;
        let entry_point = kernel.entry_point();
        // wgpu does not check this, and a driver need not.
        if source.shared_memory_bytes()
            > device.limits().max_compute_workgroup_storage_size as usize
        {
            return Err(Failure::Other(format!("{entry_point} needs too much shared memory")));
        }
        let label = Some(entry_point.as_str());

        let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
        let source = wgpu::ShaderSource::Wgsl(source.to_string().into());
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: true,
            ..wgpu::ShaderRuntimeChecks::unchecked()
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label, source };
        // SAFETY: wgpu's checks of bounds are left out, because CubeCL has put in its own.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let layout = layout(device, arrays);
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: label,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        block_on(scope.pop()).map_or(Ok(Self { layout, pipeline }), |error| Err(error.into()))
    }

    /// Adds a launch to `encoder`. The `resources` are the arrays, and then the scalars.
    pub fn record(
        &self,
        device: &Device,
        encoder: &mut CommandEncoder,
        resources: Vec<BindingResource<'_>>,
        cubes: u32,
    ) {
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries: Vec<_> = (0..).zip(resources).map(entry).collect();
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        });
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(cubes, 1, 1);
    }
}
