//! How work is cut into tasks and run in parallel, and how much of it could not be.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::Cpu;
use super::ahead::Ahead;
use super::buffer::Buffer;
use super::matrix::LINE;

/// The rows of a tile in the backward pass. No other tile has more.
pub(super) const TILE_ROWS: usize = 120;
const VALUES_PER_TASK: usize = 16 << 10;
/// Room for more than these, which a hub has needed, is given back.
const KEPT_TABLE_ROWS: usize = 256 << 10;

/// Rows per task for work that touches each value once.
pub(super) fn task_rows(width: usize) -> usize {
    VALUES_PER_TASK.div_ceil(width.max(1))
}

/// The time that the parallel parts of operations have taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParallelTime {
    /// On the clock.
    elapsed: Duration,
    /// In all their tasks together.
    work: Duration,
    /// In the longest task of each, which no number of threads can shorten.
    longest_tasks: Duration,
}

impl ParallelTime {
    /// The critical path as a share of all work, if that was `elapsed` in all, on the clock.
    pub fn serial_share(self, elapsed: Duration) -> f64 {
        let serial = elapsed.saturating_sub(self.elapsed);
        (serial + self.longest_tasks).div_duration_f64(serial + self.work)
    }
}

/// The tasks of one parallel part, in nanoseconds.
#[derive(Default)]
pub(super) struct Tasks {
    work: AtomicU64,
    longest: AtomicU64,
}

impl Tasks {
    pub fn run<T>(&self, task: impl FnOnce() -> T) -> T {
        self.run_joined(1, task)
    }

    /// Runs as one `task` what more threads would have run as `count`.
    pub fn run_joined<T>(&self, count: usize, task: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), task());
        let taken = started.elapsed().as_nanos() as u64;
        self.work.fetch_add(taken, Relaxed);
        self.longest.fetch_max(taken / count as u64, Relaxed);
        result
    }
}

impl Cpu {
    /// Times `part`, which does all its work through [`Tasks::run`].
    pub(super) fn in_parallel<T>(&self, part: impl FnOnce(&Tasks) -> T) -> T {
        let (tasks, started) = (Tasks::default(), Instant::now());
        let result = part(&tasks);
        let mut time = self.parallel_time();
        time.elapsed += started.elapsed();
        time.work += Duration::from_nanos(tasks.work.into_inner());
        time.longest_tasks += Duration::from_nanos(tasks.longest.into_inner());
        result
    }

    /// Runs `task` on each of `items` and its number.
    pub(super) fn for_each<I: IndexedParallelIterator>(
        &self,
        items: I,
        task: impl Fn(usize, I::Item) + Sync,
    ) {
        self.in_parallel(|tasks| {
            let items = items.enumerate().with_max_len(1);
            items.for_each(|(number, item)| tasks.run(|| task(number, item)));
        });
    }

    pub(super) fn copy(&self, from: &[f32], to: &mut [f32]) {
        let size = 16 * VALUES_PER_TASK;
        let pieces = to.par_chunks_mut(size).zip(from.par_chunks(size));
        self.for_each(pieces, |_, (to, from)| to[..from.len()].copy_from_slice(from));
    }
}

/// Consecutive pieces of `rows`, of `step` rows each.
pub(super) fn pieces(
    rows: Range<usize>,
    step: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    rows.clone().step_by(step).map(move |first| first..rows.end.min(first + step))
}

/// A thread's working memory.
#[derive(Default)]
pub(super) struct Scratch {
    /// The tile of the result, or of its gradient.
    pub result: Buffer,
    /// A factor that has been packed for one product.
    pub packed: Buffer,
    pub reading: ReadScratch,
}

impl Scratch {
    /// About the most that one holds, for rows of up to `width` values.
    pub fn bytes_for(width: usize) -> usize {
        // Of its tiles, two at most are that wide.
        2 * TILE_ROWS * (width + 3 * LINE) * size_of::<f32>() + Ahead::MAX_BYTES
    }
}

/// A thread's working memory for reading rows through an index.
#[derive(Default)]
pub(super) struct ReadScratch {
    pub ahead: Ahead,
    /// Gathered rows on their way into a product.
    pub gathered: Buffer,
    /// Rows converted to `f32`.
    pub decoded: Vec<f32>,
    /// The table rows that the task reads, in that order.
    pub table_rows: Vec<u32>,
    /// How many of those have been read.
    pub read: usize,
}

impl ReadScratch {
    pub fn clear(&mut self) {
        self.ahead.clear();
        self.table_rows.clear();
        self.table_rows.shrink_to(KEPT_TABLE_ROWS);
        self.read = 0;
    }
}

pub(super) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    thread_local!(static SCRATCH: Cell<Scratch> = Cell::default());
    let mut scratch = SCRATCH.take();
    let result = work(&mut scratch);
    SCRATCH.set(scratch);
    result
}
