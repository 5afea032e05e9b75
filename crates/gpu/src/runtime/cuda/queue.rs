//! [`Queue`] on NVIDIA's driver.

use std::ffi::c_void;
use std::path::PathBuf;

use cudarc::driver::result;

use super::driver::{Allocation, Context};
use super::kernel_cache::KernelCache;
use super::kernels::Kernels;
use super::nvrtc::Nvrtc;
use super::staging::Staging;
use super::streams::Streams;
use super::{TENSOR_CORES_FROM, WARP};
use crate::DeviceInfo;
use crate::runtime::allocator::{Allocator, Memory};
use crate::runtime::launch::Launch;
use crate::runtime::queue::{Arrival, Queue};
use crate::runtime::{Bound, Failure, Limits, Stream};

/// A kernel's parameters may take 4 KiB, which this many arrays and their lengths stay well within.
const MOST_ARRAYS: usize = 64;

/// Room for what is loaded later, such as kernels and NCCL's buffers. If that finds no memory, the
/// device fails, even where the pool has idle buffers that it could give up.
const MOST_SPARED_BYTES: usize = 512 << 20;

pub struct CudaQueue {
    pub(super) context: Context,
    architecture: u32,
    pub(super) streams: Streams,
    pub(super) kernels: Kernels,
    staging: Staging,
}

impl CudaQueue {
    /// Compiled kernels are kept in the folder `cache`, if there is one.
    pub fn open(
        device: &DeviceInfo,
        compiler: Nvrtc,
        cache: Option<PathBuf>,
    ) -> Result<Self, Failure> {
        let context = Context::of_device(device.index)?;
        let architecture = super::architecture(device.index)?;
        Ok(Self {
            context,
            architecture,
            streams: Streams::new(context)?,
            kernels: Kernels::new(context, KernelCache::new(compiler, architecture, cache)),
            staging: Staging::new(context)?,
        })
    }

    pub fn limits(&self) -> Limits {
        Limits {
            buffer_bytes: u64::MAX,
            arrays: MOST_ARRAYS,
            plane_size: WARP,
            has_tensor_cores: self.architecture >= TENSOR_CORES_FROM,
        }
    }
}

impl Allocator for CudaQueue {
    fn allocate(&self, bytes: u64) -> Result<Memory, Failure> {
        Ok(Memory::new(Allocation::new(self.context, bytes)?))
    }

    fn finish(&self) -> Result<(), Failure> {
        self.streams.finish()
    }
}

impl Queue for CudaQueue {
    fn free_memory(&self) -> Option<u64> {
        let (free, _total) = self.context.enter().and_then(|()| result::mem_get_info()).ok()?;
        Some((free - MOST_SPARED_BYTES.min(free / 16)) as u64)
    }

    fn upload(
        &self,
        stream: Stream,
        to: Bound,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), Failure> {
        let mut loan = self.staging.lend(to.bytes as usize)?;
        let bytes = loan.bytes()?;
        fill(bytes);
        let address = to.address()?;
        // SAFETY: Both sides have the same length. The buffer is kept until the copy is done.
        let copy = |stream| Ok(unsafe { result::memcpy_htod_async(address, bytes, stream) }?);
        self.streams.submit(stream, &[to], copy)?;
        loan.keep_until(self.streams.end_of(stream)?);
        Ok(())
    }

    fn launch(&self, stream: Stream, launch: &Launch) -> Result<(), Failure> {
        let function = self.kernels.function(&launch.kernel)?;
        let addresses = launch.arrays.iter().map(Bound::address).collect::<Result<Vec<_>, _>>()?;
        let parameters = addresses.iter().map(std::ptr::from_ref).chain([launch.info.as_ptr()]);
        let mut parameters: Vec<_> = parameters.map(|it| it.cast_mut().cast::<c_void>()).collect();
        // SAFETY: CubeCL declared these parameters from the very arguments that were bound: a pointer
        // for each array, and then the scalars and lengths. It checks each access against those.
        let start = |stream| unsafe { function.launch(stream, launch.cubes, &mut parameters) };
        self.streams.submit(stream, &launch.arrays, start)
    }

    fn download(&self, stream: Stream, from: Bound) -> Result<Box<dyn Arrival + '_>, Failure> {
        let mut loan = self.staging.lend(from.bytes as usize)?;
        let bytes = loan.bytes()?;
        let address = from.address()?;
        // SAFETY: Both sides have the same length. The buffer is kept until the copy is done.
        let copy = |stream| Ok(unsafe { result::memcpy_dtoh_async(bytes, address, stream) }?);
        self.streams.submit(stream, &[from], copy)?;
        loan.keep_until(self.streams.end_of(stream)?);
        Ok(Box::new(loan))
    }
}
