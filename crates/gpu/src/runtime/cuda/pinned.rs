//! Page-locked host memory that a CUDA kernel reads directly.

use std::ffi::c_void;
use std::ops::Range;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUdeviceptr};
use graphmill_dataset::Table;
use graphmill_kernels::Result;

use super::WARP;
use super::driver::{Context, Handle, HostMemory};
use super::kernels::Function;
use super::queue::CudaQueue;
use crate::error::expect;
use crate::runtime::{Bound, Gpu, UNITS, Words};
use crate::{CopyAllowance, Error};

/// Enough reads in flight to fill the bus, with most of the device left for training.
const MOST_BLOCKS: usize = 128;

/// An owner of bytes that can be locked.
///
/// # Safety
/// They must neither move nor change while it lives, even if it moves.
pub unsafe trait Steady {
    /// The kernel in `zero_copy.cu` that reads them.
    const KERNEL: &'static str;
    fn bytes(&self) -> &[u8];
}

// SAFETY: A table shares its memory through an `Arc`, and never writes to it.
unsafe impl Steady for Table {
    const KERNEL: &'static str = "gather_rows";
    fn bytes(&self) -> &[u8] {
        Table::bytes(self)
    }
}

// SAFETY: They are borrowed.
unsafe impl Steady for &[u32] {
    const KERNEL: &'static str = "gather_spans";
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// Memory that the driver has locked where it was.
struct Registered {
    context: Context,
    start: Handle<c_void>,
}

impl Registered {
    /// # Safety
    /// `bytes` must stay in place until the result is dropped.
    unsafe fn new(context: Context, bytes: &[u8]) -> Result<Self, DriverError> {
        context.enter()?;
        let start = bytes.as_ptr().cast_mut().cast();
        let flags = sys::CU_MEMHOSTREGISTER_DEVICEMAP | sys::CU_MEMHOSTREGISTER_READ_ONLY;
        // SAFETY: The caller keeps the range alive, and the device may only read it.
        unsafe { sys::cuMemHostRegister_v2(start, bytes.len(), flags) }.result()?;
        Ok(Self { context, start: Handle(start) })
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: This undoes `new`, once. `Pinned` has waited for the kernels that read it.
        self.context.free(|| unsafe { sys::cuMemHostUnregister(self.start.0) }.result());
    }
}

enum Locked {
    InPlace(Registered),
    /// The driver may refuse to lock a mapped file.
    Copied(HostMemory),
}

impl Locked {
    /// # Safety
    /// `bytes` must stay in place until the result is dropped.
    unsafe fn new(context: Context, bytes: &[u8], copies: &CopyAllowance) -> Result<Self, String> {
        // SAFETY: The caller vouches for it.
        let DriverError(refusal) = match unsafe { Registered::new(context, bytes) } {
            Ok(registered) => return Ok(Self::InPlace(registered)),
            Err(error) => error,
        };
        if !copies.take(bytes.len() as u64) {
            return Err(format!("{refusal:?}, and a locked copy does not fit in memory"));
        }
        let mut copy = HostMemory::new(context, bytes.len()).map_err(describe)?;
        // SAFETY: The memory is new, so no work uses it.
        unsafe { copy.bytes() }.copy_from_slice(bytes);
        Ok(Self::Copied(copy))
    }

    /// The context must be current.
    fn on_device(&self) -> Result<CUdeviceptr, DriverError> {
        let start = match self {
            Self::InPlace(registered) => registered.start.0,
            Self::Copied(copy) => copy.start(),
        };
        let mut address = 0;
        // SAFETY: The memory was locked with a mapping for the device, and `address` is writable.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&raw mut address, start, 0) }.result()?;
        Ok(address)
    }
}

fn describe(DriverError(code): DriverError) -> String {
    format!("{code:?}")
}

/// An array on the host that the device can read.
pub struct Pinned<T> {
    gpu: Gpu,
    /// Before `owner`, so that it is dropped first.
    _locked: Locked,
    owner: T,
    address: CUdeviceptr,
    kernel: Function,
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // Queued kernels may still read the array. If this fails, the device has stopped.
        let _ = self.gpu.link.queue.finish();
    }
}

/// The arguments of either kernel, after the array itself.
struct Gathering<'a> {
    /// What to read.
    list: &'a Words,
    out: &'a Words,
    numbers: &'a [usize],
    threads: usize,
}

impl<T: Steady> Pinned<T> {
    /// `None` on any device but CUDA's, and for an empty array.
    pub fn new(gpu: &Gpu, owner: T, copies: &CopyAllowance) -> Result<Option<Self>, Error> {
        let Some(cuda) = gpu.link.cuda.as_ref().filter(|_| !owner.bytes().is_empty()) else {
            return Ok(None);
        };
        let kernel = gpu.attempt(|_| cuda.kernels.zero_copy(T::KERNEL))?;
        let bytes = owner.bytes().len() as u64;
        let refused = |reason| Error::Pinning { bytes, reason };
        // SAFETY: `owner` is `Steady`, and is dropped after the lock, here and in `Self`.
        let locked =
            unsafe { Locked::new(cuda.context, owner.bytes(), copies) }.map_err(refused)?;
        let address = locked.on_device().map_err(describe).map_err(refused)?;
        Ok(Some(Self { gpu: gpu.clone(), _locked: locked, owner, address, kernel }))
    }

    /// Queues the kernel.
    ///
    /// # Safety
    /// The arguments must be the kernel's, and keep it within every array.
    unsafe fn gather(&self, gathering: Gathering<'_>) -> Result {
        let Gathering { list, out, numbers, threads } = gathering;
        let arrays = [list.read(), out.write()];
        let blocks = threads.div_ceil(UNITS).clamp(1, MOST_BLOCKS) as u32;
        self.gpu.attempt(|_| {
            let cuda: &CudaQueue = self.gpu.link.cuda.as_ref().ok_or("only CUDA pins memory")?;
            // Every parameter is 64 bits wide.
            let mut values = vec![self.address];
            values.extend(arrays.iter().map(Bound::address).collect::<Result<Vec<_>, _>>()?);
            values.extend(numbers.iter().map(|&number| number as u64));
            let mut parameters: Vec<_> =
                values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
            // SAFETY: The caller vouches for the arguments.
            let start = |stream| unsafe { self.kernel.launch(stream, blocks, &mut parameters) };
            cuda.streams.submit(self.gpu.stream, &arrays, start)
        })
    }
}

impl Pinned<Table> {
    /// Fills `out` with the rows at `index`, each padded to whole words. One that does not exist
    /// is zero.
    pub fn gather_rows(&self, index: &Words, out: &Words) -> Result {
        let table = &self.owner;
        expect("gather_rows", "words", out.len(), index.len() * table.row_bytes().div_ceil(4))?;
        let numbers = &[table.rows(), table.row_bytes(), index.len()];
        // SAFETY: These follow `gather_rows`, which checks each row against the table's count, and
        // `out` has a padded row for each entry of `index`.
        unsafe { self.gather(Gathering { list: index, out, numbers, threads: out.len() }) }
    }
}

impl Pinned<&[u32]> {
    /// The words in `spans`, end to end.
    pub fn gather_spans(&self, spans: &[Range<usize>]) -> Result<Words> {
        let mut described = Vec::with_capacity(4 * spans.len());
        let mut len = 0;
        for span in spans {
            let start = span.start as u64;
            let words = self.owner[span.clone()].len();
            described.extend([start as u32, (start >> 32) as u32, words as u32, len as u32]);
            len += words;
        }
        let out = self.gpu.words(len)?;
        let list = &self.gpu.send(&described)?;
        let threads = spans.len() * WARP;
        // SAFETY: These follow `gather_spans`. Each span has just been used to slice the array, and
        // `out` is as long as all of them, which as one buffer is under 2^32 words.
        unsafe { self.gather(Gathering { list, out: &out, numbers: &[spans.len()], threads }) }?;
        Ok(out)
    }
}
