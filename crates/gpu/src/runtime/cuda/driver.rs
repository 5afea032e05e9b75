//! The driver's objects, each freed when it is dropped.
//!
//! Every call needs the device's context to be current on its thread, so each object remembers it.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;

use cudarc::driver::sys::{self, CUdeviceptr, CUresult, CUstream};
use cudarc::driver::{DriverError, result};

use crate::runtime::{Bound, Failure};

impl From<DriverError> for Failure {
    fn from(DriverError(code): DriverError) -> Self {
        match code {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::OutOfMemory,
            code => Self::Other(format!("{code:?}")),
        }
    }
}

/// A pointer that the driver or one of its libraries gave out, and that only they follow.
#[derive(Debug)]
pub struct Handle<T>(pub *mut T);

// SAFETY: The driver takes its handles from any thread. The callers of cuBLAS and NCCL, which take
// one thread at a time, hold the lock of the streams.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: As above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Copy for Handle<T> {}
impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A device's primary context, which torch and cuBLAS use too. It is never released.
#[derive(Clone, Copy, Debug)]
pub struct Context(Handle<sys::CUctx_st>);

impl Context {
    pub fn of_device(index: usize) -> Result<Self, DriverError> {
        let device = result::device::get(index as i32)?;
        // SAFETY: `device` came from the driver just now.
        Ok(Self(Handle(unsafe { result::primary_ctx::retain(device) }?)))
    }

    /// Makes it current on this thread.
    pub fn enter(self) -> Result<(), DriverError> {
        // SAFETY: The context is never released.
        unsafe { result::ctx::set_current(self.0.0) }
    }

    /// For a `drop`, where a failure means that the context is gone, and the object with it.
    pub fn free(self, call: impl FnOnce() -> Result<(), DriverError>) {
        let _ = self.enter().and_then(|()| call());
    }
}

/// Per stream, the number of its last work on one allocation. The streams' lock guards them.
#[derive(Debug, Default)]
pub struct Uses {
    pub touched: [AtomicU64; 2],
    pub written: [AtomicU64; 2],
}

/// Memory on the device.
#[derive(Debug)]
pub struct Allocation {
    context: Context,
    address: CUdeviceptr,
    pub(super) uses: Uses,
}

impl Allocation {
    pub(super) fn new(context: Context, bytes: u64) -> Result<Self, DriverError> {
        context.enter()?;
        // SAFETY: The memory is only ever read on the device, where any bits are valid words.
        let address = unsafe { result::malloc_sync(bytes as usize) }?;
        Ok(Self { context, address, uses: Uses::default() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: This undoes `new`, once. The pool has waited for all work on it.
        self.context.free(|| unsafe { result::free_sync(self.address) });
    }
}

impl Bound {
    pub(super) fn allocation(&self) -> Result<&Allocation, Failure> {
        self.lease.memory().of_driver()
    }

    /// Where its first byte is on the device.
    pub(super) fn address(&self) -> Result<CUdeviceptr, Failure> {
        Ok(self.allocation()?.address + self.offset)
    }
}

/// Page-locked memory on the host, which the device can read and write by itself.
pub struct HostMemory {
    context: Context,
    start: Handle<c_void>,
    len: usize,
}

impl HostMemory {
    /// Zeros.
    pub fn new(context: Context, len: usize) -> Result<Self, DriverError> {
        context.enter()?;
        // SAFETY: The new memory is `len` bytes long, and is written before anything reads it.
        let start = unsafe {
            let start = result::malloc_host(len, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            start.cast::<u8>().write_bytes(0, len);
            start
        };
        Ok(Self { context, start: Handle(start), len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn start(&self) -> *mut c_void {
        self.start.0
    }

    /// # Safety
    /// No queued work may use the memory while the result lives.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: `new` initialised this many bytes, and the caller keeps the device away.
        unsafe { std::slice::from_raw_parts_mut(self.start.0.cast(), self.len) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: This undoes `new`, once. Its owner has waited for all work on it.
        self.context.free(|| unsafe { result::free_host(self.start.0) });
    }
}

/// A point in a stream, which the host or another stream can wait for.
pub struct Event {
    context: Context,
    handle: Handle<sys::CUevent_st>,
}

impl Event {
    pub fn new(context: Context) -> Result<Self, DriverError> {
        context.enter()?;
        let handle = Handle(result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?);
        Ok(Self { context, handle })
    }

    /// Moves it to the end of what is queued on `stream`.
    ///
    /// # Safety
    /// `stream` must be alive, and the context current.
    pub unsafe fn record(&mut self, stream: CUstream) -> Result<(), DriverError> {
        // SAFETY: The event lives as long as `self`, and the caller vouches for the rest.
        unsafe { result::event::record(self.handle.0, stream) }
    }

    /// Makes later work on `stream` wait for it. The host does not wait.
    ///
    /// # Safety
    /// As for [`record`](Self::record).
    pub unsafe fn hold_up(&self, stream: CUstream) -> Result<(), DriverError> {
        let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: As above.
        unsafe { result::stream::wait_event(stream, self.handle.0, flags) }
    }

    pub fn has_passed(&self) -> Result<bool, DriverError> {
        self.context.enter()?;
        // SAFETY: The event lives as long as `self`.
        match unsafe { result::event::query(self.handle.0) } {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
            result => result.map(|()| true),
        }
    }

    pub fn wait(&self) -> Result<(), DriverError> {
        if self.has_passed()? {
            return Ok(());
        }
        // SAFETY: The event lives as long as `self`, and the query made the context current.
        unsafe { result::event::synchronize(self.handle.0) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: This undoes `new`, once. The driver keeps what a stream still waits for.
        self.context.free(|| unsafe { result::event::destroy(self.handle.0) });
    }
}
