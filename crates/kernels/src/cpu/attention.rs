//! GAT's attention coefficients, with a few numbers per edge and never a row.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::edges::{Edges, Lists};
use super::math::{add_scaled, dot, exp_negative};
use super::rows::{ROWS_AHEAD, Reader};
use super::tasks::{ReadScratch, with_scratch};
use super::{Cpu, expect};
use crate::{Result, Rows};

pub(super) const NEGATIVE_SLOPE: f32 = 0.2;
const DESTINATIONS_PER_TASK: usize = 256;

pub(super) fn fold(weight: &Buffer, vectors: [&Buffer; 2], out: &mut Buffer) -> Result {
    let (heads, each, inputs) = (vectors[0].rows(), vectors[0].width(), weight.width());
    expect("fold_attention", "weight rows", weight.rows(), heads * each)?;
    for (row, sums) in out.reshape(2 * heads, inputs)?.chunks_exact_mut(inputs).enumerate() {
        let (vector, head) = (vectors[row / heads], row % heads);
        sums.fill(0.0);
        for (column, &value) in vector.row(head).iter().enumerate() {
            add_scaled(sums, value, weight.row(head * each + column));
        }
    }
    Ok(())
}

pub(super) fn fold_backward(
    gradient: &Buffer,
    (weight, weight_gradient): (&Buffer, &mut Buffer),
    vectors: [(&Buffer, &mut Buffer); 2],
) -> Result {
    for (side, (vector, vector_gradient)) in vectors.into_iter().enumerate() {
        let (heads, each) = (vector.rows(), vector.width());
        expect("fold_attention_backward", "gradient rows", gradient.rows(), 2 * heads)?;
        let weight_rows = weight_gradient.values_mut().chunks_exact_mut(weight.width());
        for (row, (sums, out)) in weight_rows.zip(vector_gradient.reshape(heads, each)?).enumerate()
        {
            let gradient = gradient.row(side * heads + row / each);
            add_scaled(sums, vector.values()[row], gradient);
            *out = dot(weight.row(row), gradient);
        }
    }
    Ok(())
}

/// Runs `work` in parallel on ranges of destinations and the `heads` values of each of their edges.
pub(super) fn for_each_range(
    cpu: &Cpu,
    lists: &Lists,
    heads: usize,
    mut per_edge: &mut [f32],
    work: impl Fn(Range<usize>, &mut [f32], &mut ReadScratch) + Sync,
) {
    let mut tasks = Vec::new();
    for first in (0..lists.rows()).step_by(DESTINATIONS_PER_TASK) {
        let rows = first..lists.rows().min(first + DESTINATIONS_PER_TASK);
        let (values, later) = per_edge.split_at_mut(lists.entries(rows.clone()).len() * heads);
        tasks.push((rows, values));
        per_edge = later;
    }
    cpu.for_each(tasks.into_par_iter(), |_, (rows, values)| {
        with_scratch(|scratch| work(rows, values, &mut scratch.reading))
    });
}

pub(super) fn softmax(
    cpu: &Cpu,
    edges: &Edges,
    scores: Rows<'_, Cpu>,
    scale: f32,
    out: &mut Buffer,
) -> Result {
    let (lists, scores) = (&edges.by_destination, Reader::new(scores));
    let heads = scores.width / 2;
    expect("edge_softmax", "rows of scores", scores.rows, edges.scored_rows())?;
    for_each_range(
        cpu,
        lists,
        heads,
        out.reshape(lists.inputs.len(), heads)?,
        |rows, values, scratch| {
            let entries = lists.entries(rows.clone());
            let span = |row: usize| {
                let own = lists.entries(row..row + 1);
                (own.start - entries.start) * heads..(own.end - entries.start) * heads
            };
            let table_rows =
                scores.resolve(&lists.inputs[entries.clone()], &mut scratch.table_rows);
            scratch.decoded.resize(scores.width, 0.0);
            for (at, logits) in values.chunks_exact_mut(heads).enumerate() {
                scores.prefetch(table_rows.get(at + ROWS_AHEAD));
                logits.copy_from_slice(&scores.read(table_rows[at], &mut scratch.decoded)[..heads]);
            }
            // Between two types there are no self-loops, so a list can be empty.
            let rows = rows.filter(|&row| !span(row).is_empty());
            for row in rows.clone() {
                let own = &scores.read(scores.table_row(row), &mut scratch.decoded)[heads..];
                let logits = &mut values[span(row)];
                for (head, own) in own.iter().enumerate() {
                    let mut largest = f32::NEG_INFINITY;
                    for logit in logits[head..].iter_mut().step_by(heads) {
                        let sum = *logit + own;
                        *logit = if sum > 0.0 { sum } else { NEGATIVE_SLOPE * sum };
                        largest = largest.max(*logit);
                    }
                    logits[head..].iter_mut().step_by(heads).for_each(|logit| *logit -= largest);
                }
            }
            cpu.vectorized(
                #[inline(always)]
                || values.iter_mut().for_each(|value| *value = exp_negative(*value)),
            );
            for row in rows {
                let weights = &mut values[span(row)];
                for head in 0..heads {
                    let factor = scale / weights[head..].iter().step_by(heads).sum::<f32>();
                    weights[head..].iter_mut().step_by(heads).for_each(|weight| *weight *= factor);
                }
            }
        },
    );
    Ok(())
}
