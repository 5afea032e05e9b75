//! The fused forward kernel. Each tile of output rows is gathered, multiplied and activated in one
//! go, so only its final values travel to memory.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::matrix::Tile;
use super::sum::Sum;
use super::tasks::{Scratch, pieces, with_scratch};
use super::{Cpu, activation};
use crate::{Combine, Result};

/// Only a task's first tile cannot be read ahead, so tasks are as long as leaves each thread a few.
const TASKS_PER_THREAD: usize = 16;
const MAX_ROWS_PER_TASK: usize = 1536;

/// The rows of a tile, and their place in the result and in each term's `keep`.
type Destination<'a> = (Range<usize>, &'a mut [f32], Vec<Option<&'a mut [f32]>>);

/// No row's result depends on how the rows are cut.
pub(super) fn forward(cpu: &Cpu, operation: Combine<'_, Cpu>, out: &mut Buffer) -> Result {
    let sum = Sum::new(cpu, &operation)?;
    let Combine { rows, width, terms, activation, .. } = operation;
    let step = sum.tile_rows();
    let mut kept = Vec::new();
    for (term, width) in terms.into_iter().zip(sum.gathered_widths().chain(std::iter::repeat(1))) {
        let values = term.keep.map(|buffer| buffer.reshape(rows, width)).transpose()?;
        kept.push(values.unwrap_or_default().chunks_mut(step * width));
    }
    let mut tiles: Vec<_> = pieces(0..rows, step)
        .zip(out.reshape(rows, width)?.chunks_mut(step * width))
        .map(|(rows, out)| (rows, out, kept.iter_mut().map(Iterator::next).collect::<Vec<_>>()))
        .collect();

    let tasks = TASKS_PER_THREAD * rayon::current_num_threads();
    let per_task = (tiles.len() / tasks).clamp(1, MAX_ROWS_PER_TASK / step);
    let compute = |tiles: &mut [Destination<'_>]| {
        with_scratch(|Scratch { result, reading, .. }| {
            reading.clear();
            for (rows, out, kept) in &*tiles {
                sum.expect(rows.clone(), kept, reading);
                reading.ahead.expect_rows(out, width);
            }
            reading.ahead.lead_by_one_of(tiles.len());
            for (rows, out, kept) in tiles {
                let mut tile = Tile::new(result, rows.len(), width)?;
                sum.compute(cpu, rows.clone(), &mut tile, kept, reading)?;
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
    };
    cpu.in_parallel(|tasks| {
        let joined = tiles.par_chunks_mut(per_task).with_max_len(1);
        joined.try_for_each(|tiles| tasks.run_joined(tiles.len(), || compute(tiles)))
    })
}
