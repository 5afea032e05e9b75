//! Running kernels through wgpu, which has one queue for all work.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, OnceLock};

use cubecl::future::block_on;
use wgpu::{Adapter, Buffer, BufferUsages, CommandEncoder, Device, SubmissionIndex};

use super::heap;
use super::pipeline::Pipeline;
use crate::runtime::allocator::{Allocator, Memory};
use crate::runtime::launch::{Launch, Variant};
use crate::runtime::queue::{Arrival, PIECE_BYTES, Queue};
use crate::runtime::{ALIGNMENT, Bound, Failure, Limits, Stream, lock};

/// Launches are handed to the driver together, once their scalars fill this many bytes.
const INFO_BYTES: usize = 8 << 10;
/// The room after those for one more launch's scalars.
const MOST_INFO_BYTES: usize = 4 << 10;
/// wgpu keeps a copy of each upload until it has run, so the host waits after this many bytes.
const MOST_STAGED_BYTES: usize = 8 * PIECE_BYTES;

/// Work that has been recorded, and not yet handed to the driver.
#[derive(Default)]
struct Recording {
    encoder: Option<CommandEncoder>,
    /// What [`PortableQueue::info`] must hold when that work runs.
    info: Vec<u8>,
    staged_bytes: usize,
}

pub struct PortableQueue {
    adapter: Adapter,
    device: Device,
    queue: wgpu::Queue,
    /// The scalars of the launches in one submission.
    info: Buffer,
    pipelines: Mutex<HashMap<Variant, Pipeline>>,
    recording: Mutex<Recording>,
}

impl From<wgpu::Error> for Failure {
    fn from(error: wgpu::Error) -> Self {
        match error {
            wgpu::Error::OutOfMemory { .. } => Self::OutOfMemory,
            other => {
                Self::Other(other.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
            }
        }
    }
}

fn create_buffer(device: &Device, size: u64, usage: BufferUsages) -> Buffer {
    let label = None;
    device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false })
}

fn buffer_of(array: &Bound) -> Result<&Buffer, Failure> {
    array.lease.memory().of_driver()
}

fn binding(buffer: &Buffer, offset: u64, bytes: u64) -> wgpu::BindingResource<'_> {
    let size = NonZeroU64::new(bytes);
    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
}

impl PortableQueue {
    pub fn new(adapter: Adapter, device: Device, queue: wgpu::Queue) -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let info = create_buffer(&device, (INFO_BYTES + MOST_INFO_BYTES) as u64, usage);
        Self {
            adapter,
            device,
            queue,
            info,
            pipelines: Mutex::default(),
            recording: Mutex::default(),
        }
    }

    pub fn limits(&self) -> Limits {
        let limits = self.device.limits();
        // Apple's own GPUs always run 32, whatever range wgpu reports.
        let is_apple_silicon = cfg!(all(target_vendor = "apple", target_arch = "aarch64"));
        let reported = self.adapter.get_info().subgroup_max_size as usize;
        Limits {
            buffer_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
            // The scalars take one binding, and wgpu adds one for the lengths on Metal.
            arrays: limits.max_storage_buffers_per_shader_stage as usize - 2,
            plane_size: if is_apple_silicon || reported == 0 { 32 } else { reported },
            has_tensor_cores: false,
        }
    }

    fn pipeline(&self, launch: &Launch) -> Result<Pipeline, Failure> {
        let variant = &launch.kernel.variant;
        if let Some(pipeline) = lock(&self.pipelines).get(variant) {
            return Ok(pipeline.clone());
        }
        let pipeline = Pipeline::compile(&self.device, &launch.kernel, launch.arrays.len())?;
        lock(&self.pipelines).insert(variant.clone(), pipeline.clone());
        Ok(pipeline)
    }

    fn encoder<'a>(&self, recording: &'a mut Recording) -> &'a mut CommandEncoder {
        let create = || self.device.create_command_encoder(&Default::default());
        recording.encoder.get_or_insert_with(create)
    }

    /// A write to a buffer takes effect after all earlier submissions and before the next, so every
    /// submission can use the same buffer for its scalars.
    fn submit(&self, recording: &mut Recording) -> SubmissionIndex {
        if !recording.info.is_empty() {
            self.queue.write_buffer(&self.info, 0, &recording.info);
            recording.info.clear();
        }
        self.queue.submit(recording.encoder.take().map(CommandEncoder::finish))
    }

    fn wait_for(&self, submission: SubmissionIndex) -> Result<(), Failure> {
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.device.poll(wait).map(drop).map_err(|error| Failure::Other(error.to_string()))
    }
}

impl Allocator for PortableQueue {
    fn allocate(&self, bytes: u64) -> Result<Memory, Failure> {
        if bytes > self.device.limits().max_buffer_size {
            return Err(Failure::OutOfMemory);
        }
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = create_buffer(&self.device, bytes, usage);
        block_on(scope.pop()).map_or(Ok(Memory::new(buffer)), |error| Err(error.into()))
    }

    fn finish(&self) -> Result<(), Failure> {
        let submission = self.submit(&mut lock(&self.recording));
        self.wait_for(submission)
    }
}

impl Queue for PortableQueue {
    fn free_memory(&self) -> Option<u64> {
        heap::largest(&self.adapter).map(|heap| heap.free)
    }

    fn upload(&self, _: Stream, to: Bound, fill: &mut dyn FnMut(&mut [u8])) -> Result<(), Failure> {
        let mut bytes = vec![0; to.bytes as usize];
        fill(&mut bytes);
        let mut recording = lock(&self.recording);
        // The write would overtake recorded work, which may still read what the buffer holds.
        if recording.encoder.is_some() {
            self.submit(&mut recording);
        }
        self.queue.write_buffer(buffer_of(&to)?, to.offset, &bytes);
        recording.staged_bytes += bytes.len();
        if recording.staged_bytes < MOST_STAGED_BYTES {
            return Ok(());
        }
        recording.staged_bytes = 0;
        drop(recording);
        self.finish()
    }

    fn launch(&self, _: Stream, launch: &Launch) -> Result<(), Failure> {
        let pipeline = self.pipeline(launch)?;
        let mut resources = Vec::with_capacity(launch.arrays.len() + 1);
        for array in &launch.arrays {
            resources.push(binding(buffer_of(array)?, array.offset, array.bytes));
        }
        let mut recording = lock(&self.recording);
        let info: &[u8] = bytemuck::cast_slice(&launch.info);
        let info_start = recording.info.len().next_multiple_of(4 * ALIGNMENT);
        recording.info.resize(info_start, 0);
        recording.info.extend_from_slice(info);
        resources.push(binding(&self.info, info_start as u64, info.len() as u64));
        pipeline.record(&self.device, self.encoder(&mut recording), resources, launch.cubes);
        if recording.info.len() >= INFO_BYTES {
            self.submit(&mut recording);
        }
        Ok(())
    }

    fn download(&self, _: Stream, from: Bound) -> Result<Box<dyn Arrival + '_>, Failure> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = create_buffer(&self.device, from.bytes, usage);
        let mut recording = lock(&self.recording);
        let encoder = self.encoder(&mut recording);
        encoder.copy_buffer_to_buffer(buffer_of(&from)?, from.offset, &staging, 0, from.bytes);
        let submission = self.submit(&mut recording);
        drop(recording);
        let mapped = Arc::new(OnceLock::new());
        let outcome = mapped.clone();
        staging.map_async(wgpu::MapMode::Read, .., move |result| _ = outcome.set(result));
        Ok(Box::new(Mapping { queue: self, staging, submission, mapped }))
    }
}

/// A buffer that the host can read once a copy has filled it.
struct Mapping<'a> {
    queue: &'a PortableQueue,
    staging: Buffer,
    submission: SubmissionIndex,
    /// Set by whichever thread polls the device after that.
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

impl Arrival for Mapping<'_> {
    fn is_here(&mut self) -> bool {
        // A failure is left for `read` to report.
        self.queue.device.poll(wgpu::PollType::Poll).is_err() || self.mapped.get().is_some()
    }

    fn read(self: Box<Self>, out: &mut [u8]) -> Result<(), Failure> {
        self.queue.wait_for(self.submission)?;
        self.mapped.wait().clone().map_err(|error| Failure::Other(error.to_string()))?;
        out.copy_from_slice(&self.staging.get_mapped_range(..));
        Ok(())
    }
}
