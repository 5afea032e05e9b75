//! GAT's attention coefficients and their gradients, with a few numbers per edge and never a row.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::buffer::Buffer;
use super::edges::{Edges, Lists};
use super::math::{add, add_scaled, dot, exp_negative};
use super::matrix::head_columns;
use super::rows::{ROWS_AHEAD, Reader};
use super::tasks::{ReadScratch, task_rows, with_scratch};
use super::{Cpu, expect, vectors};
use crate::{AttentionGradient, Result, Rows};

const NEGATIVE_SLOPE: f32 = 0.2;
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
fn for_each_range(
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
    expect("edge_softmax", "rows of scores", scores.rows, edges.sources)?;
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

pub(super) fn softmax_backward(
    cpu: &Cpu,
    operands: AttentionGradient<'_, Cpu>,
    out: &mut Buffer,
) -> Result {
    let AttentionGradient { edges, attention, .. } = operands;
    let (lists, by_source, heads) = (&edges.by_destination, edges.by_source()?, attention.width());
    let values = Reader::new(operands.values);
    expect("edge_softmax_backward", "rows of values", values.rows, edges.sources)?;
    expect("edge_softmax_backward", "gradient rows", operands.gradient.rows(), lists.rows())?;

    let mut per_edge = cpu.pool.lend(attention.rows(), heads)?;
    for_each_range(cpu, lists, heads, per_edge.values_mut(), |rows, out, scratch| {
        cpu.run(LogitGradients { operands: &operands, values: &values, rows, out, scratch })
    });
    let (per_edge, edge_ids) =
        (per_edge.values(), by_source.edge_ids.as_deref().unwrap_or_default());
    let step = task_rows(2 * heads);
    let tiles = out.reshape(edges.sources, 2 * heads)?.par_chunks_mut(step * 2 * heads);
    cpu.for_each(tiles, |number, tile| {
        tile.fill(0.0);
        for (node, row) in (number * step..).zip(tile.chunks_exact_mut(2 * heads)) {
            let (as_source, as_destination) = row.split_at_mut(heads);
            for &edge in &edge_ids[by_source.entries(node..node + 1)] {
                add(as_source, &per_edge[edge as usize * heads..]);
            }
            if node < lists.rows() {
                lists
                    .entries(node..node + 1)
                    .for_each(|edge| add(as_destination, &per_edge[edge * heads..]));
            }
        }
    });
    Ok(())
}

/// For the edges into `rows`, the gradient of each head's sum of two scores.
struct LogitGradients<'a> {
    operands: &'a AttentionGradient<'a, Cpu>,
    values: &'a Reader<'a>,
    rows: Range<usize>,
    out: &'a mut [f32],
    scratch: &'a mut ReadScratch,
}

impl WithSimd for LogitGradients<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { operands, values, rows, out, scratch } = self;
        let &AttentionGradient { edges, scores, scale, attention, gradient, .. } = operands;
        let (lists, heads) = (&edges.by_destination, attention.width());
        let each = values.width.max(gradient.width()) / heads;
        let (all, mut means) = (lists.entries(rows.clone()), vec![0.0; heads]);
        let (scores, attention) = (scores.values(), attention.values());
        scratch.clear();
        for row in rows.clone() {
            scratch.ahead.expect_rows(gradient.row(row), gradient.width());
            values.expect(lists.inputs[lists.entries(row..row + 1)].iter().copied(), scratch);
        }

        for row in rows {
            let (entries, gradient) = (lists.entries(row..row + 1), gradient.row(row));
            means.fill(0.0);
            scratch.ahead.touch(1);
            for edge in entries.clone() {
                graphmill_sample::prefetch(scores, lists.inputs[edge] as usize * 2 * heads);
                let mut start = [0];
                let value = &values.next_rows(scratch, &mut start)[start[0]..][..values.width];
                for head in 0..heads {
                    let slope = vectors::dot(
                        simd,
                        &value[head_columns(value.len(), each, head)],
                        &gradient[head_columns(gradient.len(), each, head)],
                    );
                    out[(edge - all.start) * heads + head] = slope;
                    means[head] += attention[edge * heads + head] * slope;
                }
            }
            let own = &scores[(2 * row + 1) * heads..][..heads];
            for edge in entries {
                let source = &scores[lists.inputs[edge] as usize * 2 * heads..][..heads];
                for head in 0..heads {
                    let leak = if source[head] + own[head] > 0.0 { 1.0 } else { NEGATIVE_SLOPE };
                    let slope = &mut out[(edge - all.start) * heads + head];
                    *slope = leak * attention[edge * heads + head] * (*slope - means[head] / scale);
                }
            }
        }
    }
}
