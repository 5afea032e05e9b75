//! The fused forward kernel. Each tile of output rows is gathered, multiplied and activated in one
//! go, so only its final values travel to memory.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::matrix::Tile;
use super::sum::Sum;
use super::tasks::{Scratch, pieces, with_scratch};
use super::{Cpu, activation};
use crate::{Activation, Combine, Result};

/// Only a task's first tile cannot be read ahead, so tasks are as long as leaves each thread a few.
const TASKS_PER_THREAD: usize = 16;
const MAX_ROWS_PER_TASK: usize = 1536;
/// Tiles shrink to this, if there would be fewer of them than threads.
const MIN_TILE_ROWS: usize = 12;

/// Some rows, and their place in the result and in each term's `keep`.
struct Destination<'a> {
    rows: Range<usize>,
    out: &'a mut [f32],
    kept: Vec<Option<&'a mut [f32]>>,
}

impl<'a> Destination<'a> {
    fn split(self, step: usize) -> Vec<Self> {
        let Self { rows, out, kept } = self;
        let count = rows.len().max(1);
        let cut = |values: &'a mut [f32]| values.chunks_mut((values.len() / count * step).max(1));
        let mut kept: Vec<_> = kept.into_iter().map(|it| cut(it.unwrap_or_default())).collect();
        let part =
            |(rows, out)| Self { rows, out, kept: kept.iter_mut().map(Iterator::next).collect() };
        pieces(rows, step).zip(cut(out)).map(part).collect()
    }
}

/// No row's result depends on how the rows are cut.
pub(super) fn forward(cpu: &Cpu, operation: Combine<'_, Cpu>, out: &mut Buffer) -> Result {
    let sum = Sum::new(cpu, &operation)?;
    let Combine { rows, width, terms, activation, .. } = operation;
    let widths = sum.gathered_widths().chain(std::iter::repeat(1));
    let mut kept = Vec::new();
    for (term, width) in terms.into_iter().zip(widths) {
        kept.push(term.keep.map(|buffer| buffer.reshape(rows, width)).transpose()?);
    }
    let per_thread = rows / rayon::current_num_threads();
    let step = sum.tile_rows().min((per_thread + 1).next_multiple_of(MIN_TILE_ROWS));
    let tiles_per_task = (per_thread / TASKS_PER_THREAD).min(MAX_ROWS_PER_TASK) / step;
    let all = Destination { rows: 0..rows, out: out.reshape(rows, width)?, kept };

    let shares = all.split(step * tiles_per_task.max(1)).into_par_iter().with_max_len(1);
    cpu.in_parallel(|tasks| {
        shares.try_for_each(|share| {
            let smallest_tiles = share.rows.len().div_ceil(MIN_TILE_ROWS);
            tasks.run_joined(smallest_tiles, || compute(cpu, &sum, activation, share.split(step)))
        })
    })
}

fn compute(
    cpu: &Cpu,
    sum: &Sum<'_>,
    activation: Option<Activation<'_, Cpu>>,
    tiles: Vec<Destination<'_>>,
) -> Result {
    with_scratch(|Scratch { result, reading, .. }| {
        reading.clear();
        for Destination { rows, out, kept } in &tiles {
            sum.expect(rows.clone(), kept, reading);
            reading.ahead.expect_rows(out, out.len() / rows.len());
        }
        reading.ahead.lead_by_one_of(tiles.len());
        for Destination { rows, out, mut kept } in tiles {
            let width = out.len() / rows.len();
            let mut tile = Tile::new(result, rows.len(), width)?;
            sum.compute(cpu, rows.clone(), &mut tile, &mut kept, reading)?;
            let rows = rows.zip(tile.rows()).zip(out.chunks_exact_mut(width));
            cpu.vectorized(
                #[inline(always)]
                || {
                    for ((row, values), out) in rows {
                        reading.ahead.touch(1);
                        match activation {
                            Some(it) => activation::forward(cpu, it, row, values, out),
                            None => out.copy_from_slice(values),
                        }
                    }
                },
            );
        }
        Ok(())
    })
}
