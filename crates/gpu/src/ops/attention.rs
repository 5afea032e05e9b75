//! GAT's attention coefficients and their gradients, with a few numbers per edge and never a row.

use cubecl::prelude::*;
use graphmill_kernels::{Attended, Result, Rows};

use super::edges::{Edges, Lists};
use super::product::head_step;
use super::rows::{Input, Reader};
use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{lane, lane_count, plane, plane_count};
use crate::runtime::{Floats, Gpu, Wide, Words, operand, vector_size};

const NEGATIVE_SLOPE: f32 = 0.2;
const LOWEST: f32 = -3e38;

operand! {
    /// Edges by destination, and the scores at their ends. A subgroup takes one destination and
    /// head, with a lane per edge.
    struct Scored, ScoredEdges {
        offsets: Array<u32>,
        sources: Array<u32>,
        rows: usize,
        scores: Array<f32>,
        heads: usize,
        scale: f32,
    }
}

impl ScoredEdges {
    fn new(lists: &Lists, scores: &Words, heads: usize, scale: f32) -> Self {
        let (offsets, sources) = (lists.offsets.read(), lists.inputs.read());
        Self { offsets, sources, rows: lists.rows(), scores: scores.read(), heads, scale }
    }
}

#[cube]
impl Scored {
    fn sum(&self, edge: usize, row: usize, head: usize) -> f32 {
        self.scores[self.sources[edge] as usize * 2 * self.heads + head]
            + self.scores[(2 * row + 1) * self.heads + head]
    }
}

#[cube]
fn leak(sum: f32) -> f32 {
    select(sum > 0.0, 1.0f32, NEGATIVE_SLOPE)
}

#[cube]
fn softmax(edges: &Scored, out: &mut Array<f32>) {
    for task in range_stepped(plane(), edges.rows * edges.heads, plane_count()) {
        let row = task / edges.heads;
        let head = task % edges.heads;
        let first = edges.offsets[row] as usize + lane();
        let end = edges.offsets[row + 1] as usize;
        let mut my_largest = LOWEST.runtime();
        for edge in range_stepped(first, end, lane_count()) {
            let sum = edges.sum(edge, row, head);
            let logit = sum * leak(sum);
            out[edge * edges.heads + head] = logit;
            my_largest = f32::max(my_largest, logit);
        }
        let largest = plane_max(my_largest);
        let mut my_total = 0.0f32;
        for edge in range_stepped(first, end, lane_count()) {
            my_total += f32::exp(out[edge * edges.heads + head] - largest);
        }
        let factor = edges.scale / plane_sum(my_total);
        for edge in range_stepped(first, end, lane_count()) {
            let at = edge * edges.heads + head;
            out[at] = f32::exp(out[at] - largest) * factor;
        }
    }
}

operand! {
    /// The gradient of the weighted sums, and how the heads lie in it. Widths are in vectors.
    struct Upstream, UpstreamOf {
        gradient: Array<Floats>,
        width: usize,
        heads: usize,
        each: usize,
        head_step: usize,
        /// The same step in the values that were summed.
        value_head_step: usize,
    }
}

/// Each coefficient's gradient: a subgroup per edge, with its lanes along the columns.
#[cube]
fn coefficient_gradients(
    values: &Reader,
    upstream: &Upstream,
    sources: &Array<u32>,
    destinations: &Array<u32>,
    edges: usize,
    out: &mut Array<f32>,
) {
    for edge in range_stepped(plane(), edges, plane_count()) {
        let source = values.table_row(sources[edge] as usize);
        let first = destinations[edge] as usize * upstream.width;
        for head in 0..upstream.heads {
            let mut sum = 0.0f32;
            for column in range_stepped(lane(), upstream.each, lane_count()) {
                let products = values.read(source, head * upstream.value_head_step + column)
                    * upstream.gradient[first + head * upstream.head_step + column];
                #[unroll]
                for place in 0..Wide::value() {
                    sum += products[place];
                }
            }
            let total = plane_sum(sum);
            if lane() == 0 {
                out[edge * upstream.heads + head] = total;
            }
        }
    }
}

/// Turns those, in place, into the gradients of each edge's sum of two scores.
#[cube]
fn through_softmax(edges: &Scored, attention: &Array<f32>, slopes: &mut Array<f32>) {
    for task in range_stepped(plane(), edges.rows * edges.heads, plane_count()) {
        let row = task / edges.heads;
        let head = task % edges.heads;
        let first = edges.offsets[row] as usize + lane();
        let end = edges.offsets[row + 1] as usize;
        let mut my_sum = 0.0f32;
        for edge in range_stepped(first, end, lane_count()) {
            my_sum += attention[edge * edges.heads + head] * slopes[edge * edges.heads + head];
        }
        let mean = plane_sum(my_sum) / edges.scale;
        for edge in range_stepped(first, end, lane_count()) {
            let at = edge * edges.heads + head;
            slopes[at] = leak(edges.sum(edge, row, head)) * attention[at] * (slopes[at] - mean);
        }
    }
}

/// Adds up each node's edges, as a source and as a destination.
#[cube]
fn sum_slopes(
    edges: &Scored,
    source_offsets: &Array<u32>,
    edge_ids: &Array<u32>,
    sources: usize,
    slopes: &Array<f32>,
    out: &mut Array<f32>,
) {
    for node in range_stepped(plane(), usize::max(sources, edges.rows), plane_count()) {
        let first_out = source_offsets[usize::min(node, sources)] as usize + lane();
        let end_out = source_offsets[usize::min(node + 1, sources)] as usize;
        let first_in = edges.offsets[usize::min(node, edges.rows)] as usize + lane();
        let end_in = edges.offsets[usize::min(node + 1, edges.rows)] as usize;
        for head in 0..edges.heads {
            let mut my_out = 0.0f32;
            for entry in range_stepped(first_out, end_out, lane_count()) {
                my_out += slopes[edge_ids[entry] as usize * edges.heads + head];
            }
            let mut my_in = 0.0f32;
            for edge in range_stepped(first_in, end_in, lane_count()) {
                my_in += slopes[edge * edges.heads + head];
            }
            let as_source = plane_sum(my_out);
            let as_destination = plane_sum(my_in);
            if lane() == 0 {
                out[2 * node * edges.heads + head] = as_source;
                out[(2 * node + 1) * edges.heads + head] = as_destination;
            }
        }
    }
}

pub fn forward(
    gpu: &Gpu,
    edges: &Edges,
    scores: Rows<'_, Gpu>,
    scale: f32,
    out: &mut Matrix,
) -> Result {
    let (lists, scores) = (&edges.by_destination, Input::new(gpu, scores, usize::MAX)?);
    let heads = scores.width / 2;
    expect("edge_softmax", "rows of scores", scores.rows, edges.scored_rows())?;
    let out = gpu.reshape(out, lists.inputs.len(), heads)?;
    let scored = ScoredEdges::new(lists, &scores.dense(gpu, scores.rows)?, heads, scale);
    gpu.launch(softmax::expand, gpu.planes(lists.rows() * heads), (scored, out.write()));
    Ok(())
}

pub fn backward(
    gpu: &Gpu,
    attended: Attended<'_, Gpu>,
    gradient: &Matrix,
    out: &mut Matrix,
) -> Result {
    const OPERATION: &str = "edge_softmax_backward";
    let Attended { edges, scores, scale, attention, values } = attended;
    let (lists, heads) = (&edges.by_destination, attention.width().max(1));
    let (values, count) = (Input::new(gpu, values, usize::MAX)?, lists.inputs.len());
    expect(OPERATION, "rows of values", values.rows, edges.sources)?;
    expect(OPERATION, "gradient rows", gradient.rows(), lists.rows())?;
    expect(OPERATION, "rows of attention", attention.rows(), count)?;
    expect(OPERATION, "scores", scores.rows() * scores.width(), edges.scored_rows() * 2 * heads)?;

    let each = values.width.max(gradient.width()) / heads;
    let vector = vector_size(&[each]);
    let upstream = UpstreamOf {
        gradient: gpu.whole(gradient)?.read(),
        width: gradient.width() / vector,
        heads,
        each: each / vector,
        head_step: head_step("gradient columns", gradient.width(), each, heads)? / vector,
        value_head_step: head_step("value columns", values.width, each, heads)? / vector,
    };
    let (slopes, destinations) = (gpu.words(count * heads)?, gpu.rows_of(&lists.offsets, count)?);
    let (reader, sources) = (values.reader(gpu, vector), lists.inputs.read());
    let arguments = (reader, upstream, sources, destinations.read(), count, slopes.write());
    gpu.launch(coefficient_gradients::expand, gpu.planes(count).vectors_of(vector), arguments);

    let scores = gpu.whole(scores)?;
    let scored = || ScoredEdges::new(lists, scores, heads, scale);
    let arguments = (scored(), gpu.whole(attention)?.read(), slopes.write());
    gpu.launch(through_softmax::expand, gpu.planes(lists.rows() * heads), arguments);

    let by_source = edges.by_source(gpu)?;
    let out = gpu.reshape(out, edges.scored_rows(), 2 * heads)?;
    let (offsets, edge_ids) = (by_source.offsets.read(), gpu.optional(by_source.edge_ids.as_ref()));
    let arguments = (scored(), offsets, edge_ids, edges.sources, slopes.read(), out.write());
    gpu.launch(sum_slopes::expand, gpu.planes(edges.scored_rows()), arguments);
    Ok(())
}
