//! The largest value among a node's neighbours, column by column, and its gradient.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::edges::{Edges, Lists};
use super::rows::{ROWS_AHEAD, Reader};
use super::tasks::task_rows;
use super::{Cpu, expect};
use crate::{Maxima, Result, Rows};

/// Runs `work` in parallel on each row of `matrix`, with its number and a row to read into.
fn for_each_row(
    cpu: &Cpu,
    matrix: &mut Buffer,
    work: impl Fn(usize, &mut [f32], &mut Room) + Sync,
) {
    let width = matrix.width();
    let step = task_rows(width);
    cpu.for_each(matrix.values_mut().par_chunks_mut(step * width), |number, tile| {
        let mut room = Room { decoded: vec![0.0; width], ties: vec![0.0; width] };
        cpu.vectorized(
            #[inline(always)]
            || {
                for (row, values) in (number * step..).zip(tile.chunks_exact_mut(width)) {
                    work(row, values, &mut room);
                }
            },
        );
    });
}

/// A task's working rows.
struct Room {
    decoded: Vec<f32>,
    ties: Vec<f32>,
}

/// Shows `visit` the input row of each source of `destination`.
#[inline(always)]
fn for_each_source(
    lists: &Lists,
    input: &Reader<'_>,
    destination: usize,
    decoded: &mut [f32],
    mut visit: impl FnMut(&[f32]),
) {
    for entry in lists.entries(destination..destination + 1) {
        let later = lists.inputs.get(entry + ROWS_AHEAD).map(|&row| input.table_row(row as usize));
        input.prefetch(later.as_ref());
        visit(input.read_row(lists.inputs[entry] as usize, decoded));
    }
}

pub(super) fn forward(cpu: &Cpu, edges: &Edges, input: Rows<'_, Cpu>, out: &mut Buffer) -> Result {
    let lists = &edges.by_destination;
    let input = Reader::new(input);
    expect("edge_max", "input rows", input.rows, edges.sources)?;
    out.reshape(lists.rows(), input.width)?;
    for_each_row(
        cpu,
        out,
        #[inline(always)]
        |row, largest, room| {
            let is_alone = lists.entries(row..row + 1).is_empty();
            largest.fill(if is_alone { 0.0 } else { f32::NEG_INFINITY });
            for_each_source(lists, &input, row, &mut room.decoded, |values| {
                for (largest, &value) in largest.iter_mut().zip(values) {
                    *largest = if value > *largest || value.is_nan() { value } else { *largest };
                }
            });
        },
    );
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    maxima: Maxima<'_, Cpu>,
    gradient: &mut Buffer,
    out: &mut Buffer,
) -> Result {
    let Maxima { edges, input, values: maxima } = maxima;
    let lists = &edges.by_destination;
    let input = Reader::new(input);
    expect("edge_max_backward", "input rows", input.rows, edges.sources)?;
    for matrix in [maxima, &*gradient] {
        expect("edge_max_backward", "rows", matrix.rows(), lists.rows())?;
        expect("edge_max_backward", "columns", matrix.width(), input.width)?;
    }

    // First each destination's gradient becomes the share of one source that has the maximum.
    for_each_row(
        cpu,
        gradient,
        #[inline(always)]
        |row, gradient, Room { decoded, ties }| {
            ties.fill(0.0);
            for_each_source(lists, &input, row, decoded, |values| {
                for ((ties, value), largest) in ties.iter_mut().zip(values).zip(maxima.row(row)) {
                    *ties += f32::from(value == largest);
                }
            });
            gradient.iter_mut().zip(&*ties).for_each(|(share, ties)| *share /= ties.max(1.0));
        },
    );

    // Then each source collects its shares, in the order of its destinations.
    let by_source = edges.by_source()?;
    let shares = &*gradient;
    out.reshape(edges.sources, input.width)?;
    for_each_row(
        cpu,
        out,
        #[inline(always)]
        |source, sums, room| {
            sums.fill(0.0);
            let values = input.read_row(source, &mut room.decoded);
            for &row in &by_source.inputs[by_source.entries(source..source + 1)] {
                let of_row = maxima.row(row as usize).iter().zip(shares.row(row as usize));
                for ((sum, value), (largest, &share)) in sums.iter_mut().zip(values).zip(of_row) {
                    *sum += if value == largest { share } else { 0.0 };
                }
            }
        },
    );
    Ok(())
}
