//! Page-locked buffers on the host, through which all copies travel.
//!
//! A copy from ordinary memory makes the host wait, and locking memory takes long. So a few locked
//! buffers take turns: the host fills one while the device reads another.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::driver::{Context, Event, HostMemory};
use crate::runtime::queue::{Arrival, PIECE_BYTES};
use crate::runtime::{Failure, lock};

struct Size {
    bytes: usize,
    /// With this many busy, the host waits for the oldest, and makes no other.
    most_busy: usize,
    /// This many are made at the start, so that the first steps need not wait for them.
    ready: usize,
}

/// For ids and counts; for targets and logits; for features.
const SIZES: [Size; 3] = [
    Size { bytes: 64 << 10, most_busy: 64, ready: 16 },
    Size { bytes: 1 << 20, most_busy: 16, ready: 12 },
    Size { bytes: PIECE_BYTES, most_busy: 2, ready: 0 },
];

struct Buffer {
    memory: HostMemory,
    /// Passes when its last copy is done.
    busy_until: Option<Arc<Event>>,
}

impl Buffer {
    fn new(context: Context, bytes: usize) -> Result<Self, Failure> {
        Ok(Self { memory: HostMemory::new(context, bytes)?, busy_until: None })
    }

    fn is_idle(&self) -> Result<bool, Failure> {
        Ok(self.busy_until.as_ref().map_or(Ok(true), |event| event.has_passed())?)
    }

    fn wait(&mut self) -> Result<(), Failure> {
        self.busy_until.as_ref().map_or(Ok(()), |event| event.wait())?;
        self.busy_until = None;
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // If this fails, the device has stopped, and copies no more.
        let _ = self.wait();
    }
}

pub struct Staging {
    context: Context,
    /// For each of [`SIZES`], the buffers that no thread holds, in the order of their last use.
    returned: Mutex<[VecDeque<Buffer>; SIZES.len()]>,
}

/// A buffer in the hands of one thread. It is returned when this is dropped.
pub struct Loan<'a> {
    staging: &'a Staging,
    /// Which of [`SIZES`].
    size: usize,
    len: usize,
    /// Only `drop` takes it out.
    buffer: Option<Buffer>,
}

impl Staging {
    pub fn new(context: Context) -> Result<Self, Failure> {
        let mut returned: [VecDeque<Buffer>; SIZES.len()] = Default::default();
        for (buffers, size) in returned.iter_mut().zip(&SIZES) {
            for _ in 0..size.ready {
                buffers.push_back(Buffer::new(context, size.bytes)?);
            }
        }
        Ok(Self { context, returned: Mutex::new(returned) })
    }

    pub fn lend(&self, len: usize) -> Result<Loan<'_>, Failure> {
        // A single row can be longer than the largest size. It gets a buffer of its own length.
        let size = SIZES.iter().position(|size| len <= size.bytes).unwrap_or(SIZES.len() - 1);
        let returned = self.take_returned(size)?.filter(|buffer| len <= buffer.memory.len());
        let buffer = match returned {
            Some(buffer) => buffer,
            None => Buffer::new(self.context, len.max(SIZES[size].bytes))?,
        };
        Ok(Loan { staging: self, size, len, buffer: Some(buffer) })
    }

    /// An idle buffer, or else the oldest of too many busy ones.
    fn take_returned(&self, size: usize) -> Result<Option<Buffer>, Failure> {
        let returned = &mut lock(&self.returned)[size];
        for place in 0..returned.len() {
            if returned[place].is_idle()? {
                return Ok(returned.remove(place));
            }
        }
        Ok((returned.len() >= SIZES[size].most_busy).then(|| returned.pop_front()).flatten())
    }
}

impl Loan<'_> {
    fn buffer(&mut self) -> &mut Buffer {
        self.buffer.as_mut().expect("a loan has its buffer until it is dropped")
    }

    /// Waits for the buffer's last copy, and returns as many bytes as were asked for.
    pub fn bytes(&mut self) -> Result<&mut [u8], Failure> {
        let len = self.len;
        let buffer = self.buffer();
        buffer.wait()?;
        // SAFETY: Whoever queues a copy of the buffer calls `keep_until`, and that copy is done.
        Ok(&mut unsafe { buffer.memory.bytes() }[..len])
    }

    /// Says that a copy of its [`bytes`](Self::bytes) has been queued, which ends before `event`.
    pub fn keep_until(&mut self, event: Arc<Event>) {
        self.buffer().busy_until = Some(event);
    }
}

/// A loan whose buffer a copy from the device is filling.
impl Arrival for Loan<'_> {
    fn is_here(&mut self) -> bool {
        // A failure is left for `read` to report.
        self.buffer().is_idle().unwrap_or(true)
    }

    fn read(mut self: Box<Self>, out: &mut [u8]) -> Result<(), Failure> {
        self.bytes().map(|bytes| out.copy_from_slice(bytes))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        lock(&self.staging.returned)[self.size].extend(self.buffer.take());
    }
}
