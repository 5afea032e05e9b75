//! Page-locked host memory that a CUDA kernel reads directly, through cudarc.
//!
//! The kernels run on a stream of their own, which CubeCL knows nothing of, so each launch waits for
//! CubeCL's queue before and for itself after. Other threads' work goes on meanwhile.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdeviceptr};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DriverError, LaunchConfig, PushKernelArg, result,
};
use graphmill_dataset::Table;
use graphmill_kernels::Result;

use super::{Gpu, UNITS, Words, cuda};
use crate::Error;
use crate::matrix::Matrix;

pub(super) const SOURCE: &str = include_str!("zero_copy.cu");
/// Enough reads in flight to fill the bus, with most of the device left for training.
const MOST_BLOCKS: usize = 128;

/// An owner of bytes that can be locked.
///
/// # Safety
/// They must neither move nor change while it lives, even if it moves.
pub unsafe trait Steady {
    fn bytes(&self) -> &[u8];
}

// SAFETY: A table shares its memory through an `Arc`, and never writes to it.
unsafe impl Steady for Table {
    fn bytes(&self) -> &[u8] {
        Table::bytes(self)
    }
}

// SAFETY: They are borrowed.
unsafe impl Steady for &[u32] {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Host memory that the driver has locked.
struct Locked {
    context: Arc<CudaContext>,
    address: usize,
    /// Whether the driver allocated it, and did not merely register it.
    is_copy: bool,
}

impl Locked {
    /// Registers `bytes` where they are, or copies them where the driver will not, as it may not
    /// for a mapped file.
    ///
    /// # Safety
    /// `bytes` must stay in place until the result is dropped.
    unsafe fn new(context: &Arc<CudaContext>, bytes: &[u8]) -> Result<Self, DriverError> {
        context.bind_to_thread()?;
        let locked = |address: *mut c_void, is_copy| Self {
            context: context.clone(),
            address: address.expose_provenance(),
            is_copy,
        };
        let address = bytes.as_ptr().cast_mut().cast();
        let flags = sys::CU_MEMHOSTREGISTER_DEVICEMAP | sys::CU_MEMHOSTREGISTER_READ_ONLY;
        // SAFETY: The caller keeps the range alive, and the device may only read it.
        if unsafe { sys::cuMemHostRegister_v2(address, bytes.len(), flags) }.result().is_ok() {
            return Ok(locked(address, false));
        }
        // SAFETY: The new allocation is as long as `bytes`, and is filled before anything reads it.
        unsafe {
            let copy = result::malloc_host(bytes.len(), sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            copy.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(locked(copy, true))
        }
    }

    fn pointer(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    fn on_device(&self) -> Result<CUdeviceptr, DriverError> {
        let mut address = 0;
        // SAFETY: The memory was locked with a mapping for the device, and `address` is writable.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&raw mut address, self.pointer(), 0) }
            .result()?;
        Ok(address)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // A failure here means that the context is gone, and the lock with it.
        let _ = self.context.bind_to_thread();
        // SAFETY: This undoes `new`, once. No kernel still reads it: each launch waits for its end.
        let _ = unsafe {
            match self.is_copy {
                true => sys::cuMemFreeHost(self.pointer()),
                false => sys::cuMemHostUnregister(self.pointer()),
            }
        };
    }
}

/// An array on the host that the device can read.
pub struct Pinned<T> {
    /// Before `owner`, so that it is dropped first.
    _locked: Locked,
    owner: T,
    address: CUdeviceptr,
    stream: Arc<CudaStream>,
    gather_rows: CudaFunction,
    gather_spans: CudaFunction,
}

/// An argument of one of the kernels, all of which are 64 bits wide.
enum Argument<'a> {
    Number(usize),
    Array(&'a Words),
}

impl<T: Steady> Pinned<T> {
    /// `None` on any device but CUDA's, and for an empty array.
    pub fn new(gpu: &Gpu, owner: T) -> Result<Option<Self>, Error> {
        let Some(cuda) = gpu.link.cuda.as_ref().filter(|_| !owner.bytes().is_empty()) else {
            return Ok(None);
        };
        let ptx = cuda::compile(SOURCE, cuda.architecture)
            .map_err(|log| Error::Compilation { kernel: "zero_copy", log })?;
        let bytes = owner.bytes().len() as u64;
        let pin = || {
            let (module, stream) = (cuda.driver.load_module(ptx)?, cuda.driver.new_stream()?);
            let gather_rows = module.load_function("gather_rows")?;
            let gather_spans = module.load_function("gather_spans")?;
            // SAFETY: `owner` is `Steady`, and is dropped after the lock, here and in `Self`.
            let locked = unsafe { Locked::new(&cuda.driver, owner.bytes()) }?;
            let address = locked.on_device()?;
            Ok(Some(Self { _locked: locked, owner, address, stream, gather_rows, gather_spans }))
        };
        pin().map_err(|DriverError(code)| Error::Pinning { bytes, reason: format!("{code:?}") })
    }

    /// Runs `kernel` on this array and `arguments`, and waits for it.
    ///
    /// # Safety
    /// They must be the kernel's other parameters, and keep it within every array.
    unsafe fn run(
        &self,
        gpu: &Gpu,
        kernel: &CudaFunction,
        threads: usize,
        arguments: &[Argument<'_>],
    ) -> Result {
        gpu.wait(|queue| {
            let cuda =
                gpu.link.cuda.as_ref().ok_or("pinned memory was read from another device")?;
            let value = |argument: &Argument<'_>| match argument {
                Argument::Number(number) => Ok(*number as u64),
                Argument::Array(words) => {
                    cuda.client.get_resource(words.handle.clone()).map(|it| it.resource().ptr)
                }
            };
            let values: Result<Vec<u64>, _> = arguments.iter().map(value).collect();
            let values = values.map_err(|error| error.to_string())?;
            queue.finish()?;
            let mut launch = self.stream.launch_builder(kernel);
            launch.arg(&self.address);
            for value in &values {
                launch.arg(value);
            }
            let config = LaunchConfig {
                grid_dim: (threads.div_ceil(UNITS).clamp(1, MOST_BLOCKS) as u32, 1, 1),
                block_dim: (UNITS as u32, 1, 1),
                shared_mem_bytes: 0,
            };
            // SAFETY: The caller vouches for the arguments. The arrays are borrowed until the kernel
            // has ended, and all earlier work on their memory has finished.
            let launched = unsafe { launch.launch(config) };
            launched.and_then(|_| self.stream.synchronize()).map_err(|error| format!("{error:?}"))
        })
    }
}

impl Pinned<Table> {
    /// The rows at `index`, each padded to whole words. One that does not exist is zero.
    pub fn gather_rows(&self, gpu: &Gpu, index: &Words) -> Result<Matrix> {
        use Argument::{Array, Number};
        let (table, count) = (&self.owner, index.len());
        let rows = gpu.scratch(count, table.row_bytes().div_ceil(4))?;
        let (size, out) = (Number(table.row_bytes()), gpu.whole(&rows)?);
        let arguments = [Number(table.rows()), size, Array(index), Number(count), Array(out)];
        // SAFETY: These follow `gather_rows`, which checks each row against the table's count, and
        // `out` has a padded row for each entry of `index`.
        unsafe { self.run(gpu, &self.gather_rows, out.len(), &arguments) }?;
        Ok(rows)
    }
}

impl Pinned<&[u32]> {
    /// The words in `spans`, end to end.
    pub fn gather_spans(&self, gpu: &Gpu, spans: &[Range<usize>]) -> Result<Words> {
        let (mut described, mut len) = (Vec::with_capacity(4 * spans.len()), 0);
        for span in spans {
            let (start, words) = (span.start as u64, self.owner[span.clone()].len());
            described.extend([start as u32, (start >> 32) as u32, words as u32, len as u32]);
            len += words;
        }
        let (out, described) = (gpu.words(len)?, gpu.send(described)?);
        let arguments =
            [Argument::Array(&described), Argument::Number(spans.len()), Argument::Array(&out)];
        // SAFETY: These follow `gather_spans`. Each span has just been used to slice the array, and
        // `out` is as long as all of them, which as one buffer is under 2^32 words.
        unsafe { self.run(gpu, &self.gather_spans, spans.len() * cuda::WARP, &arguments) }?;
        Ok(out)
    }
}
