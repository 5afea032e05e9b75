//! Device memory that is kept for the next batch, and the account of all that is held.
//!
//! Asking a driver for memory takes long, and giving it back waits for the device. So a buffer that
//! is dropped stays here, and serves the next request of about its size. After a few batches,
//! training allocates nothing more.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use super::allocator::{Allocator, Memory};
use super::{Failure, Stream, lock};

/// From this size on, drivers hand out whole pages.
const LARGE_BYTES: u64 = 1 << 20;
const PAGE_BYTES: u64 = 2 << 20;
const LEAST_SCRATCH_BYTES: u64 = 1 << 10;
/// A new table of this size shows that one kind of work has ended and another begins.
const TABLE_BYTES: u64 = 16 << 20;

/// What a buffer is for, which decides how much spare room it gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Part of one batch. The next batch's will be a little larger or smaller.
    Scratch,
    /// Of a fixed size, such as a parameter or a table of features.
    Lasting,
}

impl Purpose {
    /// The size of a new allocation for a request of `bytes`.
    fn capacity(self, bytes: u64) -> u64 {
        let with_margin = match self {
            Self::Lasting => bytes,
            // Small counts vary more from batch to batch, and their margin costs little.
            Self::Scratch if bytes < LARGE_BYTES => (bytes + bytes / 2).max(LEAST_SCRATCH_BYTES),
            Self::Scratch => bytes + bytes / 8,
        };
        with_margin.next_multiple_of(if with_margin < LARGE_BYTES { 16 } else { PAGE_BYTES })
    }

    /// The largest idle buffer that a request of `bytes` may take.
    fn largest_fit(self, bytes: u64) -> u64 {
        let capacity = self.capacity(bytes);
        capacity + if self == Self::Scratch { capacity / 2 } else { capacity / 8 }
    }
}

/// Idle buffers by their size, the longest idle first: work on it is the likeliest to have ended.
type Shelf = BTreeMap<u64, VecDeque<Memory>>;

#[derive(Default)]
struct Stock {
    /// One for each [`Stream`]. Neither takes the other's buffers, which would make it wait.
    shelves: [Shelf; 2],
    /// The bytes in buffers that are in use.
    used: u64,
    /// Those and the idle ones.
    held: u64,
    most_held: u64,
}

pub struct Pool {
    allocator: Arc<dyn Allocator>,
    /// The most bytes to hold, idle ones included.
    limit: Option<u64>,
    /// The most bytes in one buffer.
    largest: u64,
    stock: Mutex<Stock>,
}

/// A buffer that returns to its pool when it is dropped.
pub struct Lease {
    pool: Arc<Pool>,
    stream: Stream,
    capacity: u64,
    /// Only `drop` takes it out.
    memory: Option<Memory>,
}

impl Lease {
    pub fn memory(&self) -> &Memory {
        self.memory.as_ref().expect("a lease has its memory until it is dropped")
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }
}

impl std::fmt::Debug for Lease {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Lease({} bytes)", self.capacity)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut stock = lock(&self.pool.stock);
        stock.used -= self.capacity;
        let shelf = &mut stock.shelves[self.stream as usize];
        shelf.entry(self.capacity).or_default().extend(self.memory.take());
    }
}

/// Some bytes of an allocation, as an operand of queued work.
pub struct Bound {
    pub(super) lease: Arc<Lease>,
    pub(super) offset: u64,
    pub(super) bytes: u64,
    pub(super) is_written: bool,
}

/// A buffer that is in nobody's hands.
struct Buffer {
    memory: Memory,
    capacity: u64,
}

impl Pool {
    pub fn new(allocator: Arc<dyn Allocator>, limit: Option<u64>, largest: u64) -> Arc<Self> {
        Arc::new(Self { allocator, limit, largest, stock: Mutex::default() })
    }

    pub fn used(&self) -> u64 {
        lock(&self.stock).used
    }

    pub fn most_held(&self) -> u64 {
        lock(&self.stock).most_held
    }

    /// Idle buffers count as free, since they are given up when their room is needed.
    pub fn free(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_sub(self.used()))
    }

    /// A buffer of at least `bytes`, for work on `stream`. It holds whatever was left in it.
    pub fn lease(
        self: &Arc<Self>,
        stream: Stream,
        purpose: Purpose,
        bytes: u64,
    ) -> Result<Lease, Failure> {
        let mut stock = lock(&self.stock);
        let shelf = &mut stock.shelves[stream as usize];
        let mut fitting = shelf.range_mut(bytes..=purpose.largest_fit(bytes));
        let idle = fitting
            .find_map(|(&capacity, idle)| Some(Buffer { memory: idle.pop_front()?, capacity }));
        let Buffer { memory, capacity } = match idle {
            Some(buffer) => buffer,
            None => self.grow(&mut stock, purpose, bytes)?,
        };
        stock.used += capacity;
        Ok(Lease { pool: self.clone(), stream, capacity, memory: Some(memory) })
    }

    fn grow(&self, stock: &mut Stock, purpose: Purpose, bytes: u64) -> Result<Buffer, Failure> {
        if purpose == Purpose::Lasting && bytes >= TABLE_BYTES {
            self.release_idle(stock)?;
        }
        match self.allocate(stock, purpose.capacity(bytes).min(self.largest)) {
            Err(Failure::OutOfMemory) => {
                self.release_idle(stock)?;
                self.allocate(stock, Purpose::Lasting.capacity(bytes).min(self.largest))
            }
            result => result,
        }
    }

    fn allocate(&self, stock: &mut Stock, capacity: u64) -> Result<Buffer, Failure> {
        if self.limit.is_some_and(|limit| stock.held + capacity > limit) {
            return Err(Failure::OutOfMemory);
        }
        let memory = self.allocator.allocate(capacity)?;
        stock.held += capacity;
        stock.most_held = stock.most_held.max(stock.held);
        Ok(Buffer { memory, capacity })
    }

    fn release_idle(&self, stock: &mut Stock) -> Result<(), Failure> {
        if stock.held > stock.used {
            self.allocator.finish()?;
            stock.shelves = Default::default();
            stock.held = stock.used;
        }
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // If this fails, the device has stopped, and no work is left to wait for.
        let _ = self.allocator.finish();
    }
}
