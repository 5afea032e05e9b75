//! How rows are cut into tasks. Every cut depends on the shape alone.

use std::cell::Cell;
use std::ops::Range;

use rayon::prelude::*;

use super::Cpu;
use super::buffer::Buffer;
use crate::Result;

/// A tile of this many values stays in the second-level cache between one step and the next.
const TILE_VALUES: usize = 96 << 10;
/// A multiple of the rows that the matrix kernels take at once, on every instruction set.
const ROW_MULTIPLE: usize = 12;
const MAX_CHUNKS: usize = 64;
/// The most values that the partial sums of one reduction may take.
const MAX_PARTIAL_VALUES: usize = 8 << 20;
const VALUES_PER_TASK: usize = 16 << 10;

/// Rows per tile: enough to repay packing a weight, few enough to keep every thread busy.
pub(super) fn tile_rows(rows: usize, width: usize) -> usize {
    let fitting = (TILE_VALUES / width.max(1)).clamp(192, 384);
    fitting.min(rows / 16).max(48).next_multiple_of(ROW_MULTIPLE)
}

/// Rows per task for work that touches each value once.
pub(super) fn task_rows(width: usize) -> usize {
    VALUES_PER_TASK.div_ceil(width.max(1))
}

pub(super) fn copy(from: &[f32], to: &mut [f32]) {
    let pieces = to.par_chunks_mut(16 * VALUES_PER_TASK).zip(from.par_chunks(16 * VALUES_PER_TASK));
    pieces.for_each(|(to, from)| to[..from.len()].copy_from_slice(from));
}

/// A thread's working memory for one tile.
#[derive(Default)]
pub(super) struct Scratch {
    /// Gathered rows on their way into a product.
    pub tile: Buffer,
    pub reading: ReadScratch,
}

/// A thread's working memory for reading rows through an index.
#[derive(Default)]
pub(super) struct ReadScratch {
    /// Rows converted to `f32`.
    pub decoded: Vec<f32>,
    /// The table row of each edge of the tile.
    pub table_rows: Vec<u32>,
}

pub(super) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    thread_local!(static SCRATCH: Cell<Scratch> = Cell::default());
    let mut scratch = SCRATCH.take();
    let result = work(&mut scratch);
    SCRATCH.set(scratch);
    result
}

/// A sum over the rows of `matrix`, which `work` may also change.
///
/// `work(rows, values, partial)` adds one chunk's share to `partial`, which starts at zero and is as
/// long as all `outputs` together. The partial sums are then added up in the order of the chunks.
pub(super) fn reduce_rows(
    cpu: &Cpu,
    matrix: &mut Buffer,
    outputs: &mut [&mut [f32]],
    work: impl Fn(Range<usize>, &mut [f32], &mut [f32]) -> Result + Sync,
) -> Result {
    let (rows, width) = (matrix.rows(), matrix.width());
    let stride =
        outputs.iter().map(|output| output.len()).sum::<usize>().max(1).next_multiple_of(16);
    let wanted = (rows / 256).min(MAX_PARTIAL_VALUES / stride).clamp(2, MAX_CHUNKS);
    let chunk_rows = rows.div_ceil(1 << wanted.ilog2()).max(64);
    cpu.scratch.with(|partials| {
        let partials = partials.reshape(rows.div_ceil(chunk_rows), stride)?;
        let chunks = matrix.values_mut().par_chunks_mut(chunk_rows * width);
        let tasks = chunks.zip(partials.par_chunks_mut(stride)).enumerate().with_max_len(1);
        tasks.try_for_each(|(chunk, (values, partial))| {
            partial.fill(0.0);
            work(chunk * chunk_rows..rows.min((chunk + 1) * chunk_rows), values, partial)
        })?;

        let (partials, mut start) = (&*partials, 0);
        for output in outputs {
            output.par_chunks_mut(4096).enumerate().for_each(|(piece, sums)| {
                sums.fill(0.0);
                for partial in partials.chunks(stride) {
                    super::math::add(sums, &partial[start + piece * 4096..]);
                }
            });
            start += output.len();
        }
        Ok(())
    })
}
