//! GAT's attention coefficients and their gradients, with a few numbers per edge and never a row.

use std::ops::Range;

use rayon::prelude::*;

use super::buffer::Buffer;
use super::edges::{Edges, Lists};
use super::math::{add, add_weighted, dot, exp_negative};
use super::matmul::head_columns;
use super::rows::{ROWS_AHEAD, Reader};
use super::tiles::{ReadScratch, task_rows, with_scratch};
use super::{Cpu, expect};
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
            add_weighted(sums, [weight.row(head * each + column)], [value]);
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
            add_weighted(sums, [gradient], [vector.values()[row]]);
            *out = dot(weight.row(row), gradient);
        }
    }
    Ok(())
}

/// Runs `work` in parallel on ranges of destinations and the `heads` values of each of their edges.
fn for_each_range(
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
    let tasks = tasks.into_par_iter().with_max_len(1);
    tasks.for_each(|(rows, values)| {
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

    cpu.scratch.with(|per_edge| {
        for_each_range(
            lists,
            heads,
            per_edge.reshape(attention.rows(), heads)?,
            |rows, out, scratch| {
                cpu.vectorized(
                    #[inline(always)]
                    || logit_gradients(&operands, &values, rows, out, scratch),
                );
            },
        );
        let (per_edge, edge_ids) =
            (per_edge.values(), by_source.edge_ids.as_deref().unwrap_or_default());
        let step = task_rows(2 * heads);
        let tiles = out.reshape(edges.sources, 2 * heads)?.par_chunks_mut(step * 2 * heads);
        tiles.enumerate().for_each(|(number, tile)| {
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
    })
}

/// For the edges into `rows`, the gradient of each head's sum of two scores.
#[inline(always)]
fn logit_gradients(
    operands: &AttentionGradient<'_, Cpu>,
    values: &Reader<'_>,
    rows: Range<usize>,
    out: &mut [f32],
    scratch: &mut ReadScratch,
) {
    let &AttentionGradient { edges, scores, scale, attention, gradient, .. } = operands;
    let (lists, heads) = (&edges.by_destination, attention.width());
    let each = values.width.max(gradient.width()) / heads;
    let all = lists.entries(rows.clone());
    let table_rows = values.resolve(&lists.inputs[all.clone()], &mut scratch.table_rows);
    scratch.decoded.resize(values.width + heads, 0.0);
    let (means, decoded) = scratch.decoded.split_at_mut(heads);
    let (scores, attention) = (scores.values(), attention.values());

    for row in rows {
        let (entries, gradient) = (lists.entries(row..row + 1), gradient.row(row));
        means.fill(0.0);
        for edge in entries.clone() {
            let at = edge - all.start;
            values.prefetch(table_rows.get(at + ROWS_AHEAD));
            graphmill_sample::prefetch(scores, lists.inputs[edge] as usize * 2 * heads);
            let value = values.read(table_rows[at], decoded);
            for head in 0..heads {
                let slope = dot(
                    &value[head_columns(value.len(), each, head)],
                    &gradient[head_columns(gradient.len(), each, head)],
                );
                out[at * heads + head] = slope;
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
