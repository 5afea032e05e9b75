//! Sums over all rows of a matrix. The chunks, and the tree in which their sums are added up, follow
//! from the shape alone.

use std::ops::Range;

use rayon::prelude::*;

use super::Cpu;
use super::buffer::{Buffer, Lent};
use super::math::add;
use super::matrix::{LINE, Tile};
use super::tasks::{Tasks, pieces, task_rows};
use crate::Result;

/// Fewer rows would not repay clearing and adding up a chunk's sums.
const MIN_CHUNK_ROWS: usize = 128;
const MAX_CHUNKS: usize = 64;
/// The most values that the sums of all chunks may take together.
const MAX_PARTIAL_VALUES: usize = 16 << 20;

/// A matrix that receives a sum.
pub(super) struct Total<'a> {
    pub out: &'a mut Buffer,
    /// Whether the chunks add up its transpose.
    pub is_transposed: bool,
}

/// Where a [`Total`] lies in a chunk's sums.
#[derive(Clone, Copy)]
struct Place {
    start: usize,
    rows: usize,
    width: usize,
    stride: usize,
}

struct Reduction<'a, W> {
    cpu: &'a Cpu,
    places: &'a [Place],
    size: usize,
    work: W,
}

/// About the most that the sums of chunks take at once, for totals of that many `values`.
pub(super) fn partial_bytes(threads: usize, values: usize) -> usize {
    // Each thread has a chunk under way, and finished branches wait for their neighbours.
    let chunks = MAX_CHUNKS.min(2 * threads + MAX_CHUNKS.ilog2() as usize);
    (chunks * values).min(2 * MAX_PARTIAL_VALUES.max(values)) * size_of::<f32>()
}

/// [`reduce`] over the rows of `matrix`. Each chunk gets its own, which it may change.
pub(super) fn reduce_rows(
    cpu: &Cpu,
    matrix: &mut Buffer,
    totals: Vec<Total<'_>>,
    work: impl Fn(Range<usize>, &mut [f32], &mut [Tile<'_>]) -> Result + Sync,
) -> Result {
    let (rows, width, mut values) = (matrix.rows(), matrix.width(), matrix.values_mut());
    let share =
        |rows: Range<usize>| values.split_off_mut(..rows.len() * width).expect("they add up");
    cpu.in_parallel(|tasks| {
        reduce((cpu, tasks), rows, totals, share, |rows, it, sums| work(rows, it, sums))
    })
}

/// Overwrites `totals` with a sum over `rows`.
///
/// `share` is called for each chunk in order. `work` then adds that chunk's part to its last
/// argument, which has a tile of zeros for each total.
pub(super) fn reduce<T: Send>(
    (cpu, tasks): (&Cpu, &Tasks),
    rows: usize,
    totals: Vec<Total<'_>>,
    mut share: impl FnMut(Range<usize>) -> T,
    work: impl Fn(Range<usize>, &mut T, &mut [Tile<'_>]) -> Result + Sync,
) -> Result {
    let (mut places, mut size) = (Vec::new(), 0);
    for Total { out, is_transposed } in &totals {
        let (rows, width) = (out.rows(), out.width());
        let (rows, width) = if *is_transposed { (width, rows) } else { (rows, width) };
        let stride = width.next_multiple_of(LINE);
        places.push(Place { start: size, rows, width, stride });
        size += rows * stride;
    }
    let wanted = (rows / MIN_CHUNK_ROWS).min(MAX_PARTIAL_VALUES / size.max(1)).clamp(2, MAX_CHUNKS);
    let chunk_rows = rows.div_ceil(1 << wanted.ilog2()).max(64);
    let mut chunks: Vec<_> =
        pieces(0..rows, chunk_rows).map(|it| (it.clone(), share(it))).collect();
    let reduction = Reduction { cpu, places: &places, size, work };
    let sums = reduction.sum(tasks, &mut chunks)?;

    let mut parts = Vec::new();
    for (Total { out, is_transposed }, &place) in totals.into_iter().zip(&places) {
        let (width, step) = (out.width(), task_rows(out.width()));
        let values = (0..).step_by(step).zip(out.values_mut().chunks_mut(step * width));
        parts.extend(values.map(|piece| (place, is_transposed, width, piece)));
    }
    parts.into_par_iter().for_each(|(place, is_transposed, width, (first, out))| {
        tasks.run(|| {
            let sums = &sums.values()[place.start..];
            for (row, out) in (first..).zip(out.chunks_exact_mut(width)) {
                if is_transposed {
                    let column = sums[row..].iter().step_by(place.stride);
                    out.iter_mut().zip(column).for_each(|(out, sum)| *out = *sum);
                } else {
                    out.copy_from_slice(&sums[row * place.stride..][..width]);
                }
            }
        })
    });
    Ok(())
}

impl<'a, W: Sync> Reduction<'a, W> {
    /// Depth first, so that a thread keeps to a few buffers, which stay in its cache.
    fn sum<T: Send>(&self, tasks: &Tasks, chunks: &mut [(Range<usize>, T)]) -> Result<Lent<'a>>
    where
        W: Fn(Range<usize>, &mut T, &mut [Tile<'_>]) -> Result,
    {
        if chunks.len() <= 1 {
            return tasks.run(|| {
                let mut sums = self.cpu.pool.lend(1, self.size)?;
                let mut tiles = self.zeroed_tiles(sums.values_mut());
                chunks
                    .iter_mut()
                    .try_for_each(|(rows, it)| (self.work)(rows.clone(), it, &mut tiles))?;
                Ok(sums)
            });
        }
        let (early, late) = chunks.split_at_mut(chunks.len() / 2);
        let (early, late) = rayon::join(|| self.sum(tasks, early), || self.sum(tasks, late));
        let (mut sums, late, step) = (early?, late?, 4 * task_rows(1));
        let pieces = sums.values_mut().par_chunks_mut(step).zip(late.values().par_chunks(step));
        pieces.for_each(|(sums, late)| {
            tasks.run(|| {
                self.cpu.vectorized(
                    #[inline(always)]
                    || add(sums, late),
                )
            })
        });
        Ok(sums)
    }

    fn zeroed_tiles<'b>(&self, mut values: &'b mut [f32]) -> Vec<Tile<'b>> {
        values.fill(0.0);
        let tile = |&Place { rows, width, stride, .. }: &Place| {
            let values = values.split_off_mut(..rows * stride).expect("they add up");
            Tile { values, width, stride }
        };
        self.places.iter().map(tile).collect()
    }
}
