//! Weighted sums of rows, straight out of their table.
//!
//! A subgroup takes an output row, with its lanes side by side along the columns. So that no hub
//! holds up the rest, the entries of all lists are cut into segments of one length, and a first
//! launch sums each segment that lies within one list.

use cubecl::prelude::*;
use graphmill_kernels::{Result, Route};

use super::activation::{Sink, SinkTo};
use super::edges::Lists;
use super::rows::{Input, Reader};
use crate::error::expect;
use crate::parallel::{lane, lane_count, plane, plane_count, row_of};
use crate::runtime::{Floats, Gpu, Words, operand, vector_size};

const SEGMENT: usize = 256;

operand! {
    /// Lists, their coefficients and the layout of the heads. Widths are in vectors.
    struct Walk, WalkOver {
        offsets: Array<u32>,
        inputs: Array<u32>,
        rows: usize,
        coefficients: Array<f32>,
        is_weighted: u32,
        /// Where each entry's coefficients are, if not at the entry's own place.
        edge_ids: Array<u32>,
        has_edge_ids: u32,
        heads: usize,
        /// The columns of one head.
        each: usize,
        /// The columns of the output.
        width: usize,
    }
}

#[cube]
impl Walk {
    /// One column of the sum of the entries from `start` to `end`. The whole subgroup must call
    /// this; lanes beyond the last column only help to look up rows.
    fn sum(&self, input: &Reader, start: usize, end: usize, column: usize) -> Floats {
        let first_head = column / self.each;
        let end_head = select(self.width == self.each, self.heads, first_head + 1);
        let head_step = select(input.width == self.each, 0usize, self.each);
        let within = column % self.each;
        let mut sum = Floats::new(0.0f32);
        for first in range_stepped(start, end, lane_count()) {
            // A lane per entry, so that the look-ups of all of them wait together.
            let mine = usize::min(first + lane(), end - 1);
            let my_row = input.table_row(self.inputs[mine] as usize) as u32;
            let mut my_edge = mine as u32;
            if self.has_edge_ids != 0 {
                my_edge = self.edge_ids[mine];
            }
            for other in 0..usize::min(lane_count(), end - first) {
                let row = plane_shuffle(my_row, other as u32) as usize;
                let edge = plane_shuffle(my_edge, other as u32) as usize;
                if column < self.width {
                    for head in first_head..end_head {
                        let mut values = input.read(row, head * head_step + within);
                        if self.is_weighted != 0 {
                            values *= Floats::new(self.coefficients[edge * self.heads + head]);
                        }
                        sum += values;
                    }
                }
            }
        }
        sum
    }
}

#[cube]
fn sum_segments(walk: &Walk, input: &Reader, partial: &mut Array<Floats>, segments: usize) {
    for segment in range_stepped(plane(), segments, plane_count()) {
        let start = segment * SEGMENT;
        if start + SEGMENT <= walk.offsets[row_of(&walk.offsets, walk.rows, start) + 1] as usize {
            for first in range_stepped(0usize, walk.width, lane_count()) {
                let column = first + lane();
                let sum = walk.sum(input, start, start + SEGMENT, column);
                if column < walk.width {
                    partial[segment * walk.width + column] = sum;
                }
            }
        }
    }
}

#[cube]
fn sum_lists(walk: &Walk, input: &Reader, partial: &Array<Floats>, sink: &mut Sink) {
    for row in range_stepped(plane(), walk.rows, plane_count()) {
        let start = walk.offsets[row] as usize;
        let end = walk.offsets[row + 1] as usize;
        let first_segment = start.div_ceil(SEGMENT);
        let end_segment = end / SEGMENT;
        let is_split = first_segment < end_segment;
        for first in range_stepped(0usize, walk.width, lane_count()) {
            let column = first + lane();
            let mut sum = Floats::new(0.0f32);
            // The whole list; or what comes before its segments, and then what comes after.
            for part in 0..1 + usize::cast_from(is_split) {
                let from = select(part == 0, start, end_segment * SEGMENT);
                let to = select(is_split && part == 0, first_segment * SEGMENT, end);
                sum += walk.sum(input, from, to, column);
            }
            if column < walk.width {
                for segment in first_segment..end_segment {
                    sum += partial[segment * walk.width + column];
                }
                if walk.is_weighted == 0 && end > start {
                    sum /= Floats::new(f32::cast_from(end - start));
                }
                sink.put(row, column, sum);
            }
        }
    }
}

/// A sum over lists of input rows.
pub struct Aggregation<'a> {
    lists: &'a Lists,
    attention: Option<&'a Words>,
    pub heads: usize,
}

impl<'a> Aggregation<'a> {
    /// Checks that `input` and a result of `rows` rows fit the edges.
    pub fn new(
        gpu: &'a Gpu,
        route: Route<'a, Gpu>,
        reversed: bool,
        input: &Input,
        rows: usize,
    ) -> Result<Self> {
        let forward = &route.edges.by_destination;
        let (lists, inputs) = if reversed {
            (route.edges.by_source(gpu)?, forward.rows())
        } else {
            (forward, route.edges.sources)
        };
        expect("aggregation", "input rows", input.rows, inputs)?;
        expect("aggregation", "output rows", rows, lists.rows())?;
        let Some(attention) = route.attention else {
            return Ok(Self { lists, attention: None, heads: 1 });
        };
        expect("aggregation", "rows of attention", attention.rows(), lists.inputs.len())?;
        Ok(Self { lists, attention: Some(gpu.whole(attention)?), heads: attention.width().max(1) })
    }

    /// Puts the sums into a sink of `width` columns.
    pub fn run(
        &self,
        gpu: &Gpu,
        input: &Input,
        width: usize,
        sink: impl FnOnce(usize) -> SinkTo,
    ) -> Result {
        let Self { lists, attention, heads } = *self;
        let each = input.width.max(width) / heads;
        let vector = vector_size(&[each]);
        let coefficients = attention.or(lists.weights.as_ref());
        let edge_ids = attention.and(lists.edge_ids.as_ref());
        let walk = || WalkOver {
            offsets: lists.offsets.read(),
            inputs: lists.inputs.read(),
            rows: lists.rows(),
            coefficients: gpu.optional(coefficients),
            is_weighted: coefficients.is_some().into(),
            edge_ids: gpu.optional(edge_ids),
            has_edge_ids: edge_ids.is_some().into(),
            heads,
            each: each / vector,
            width: width / vector,
        };
        let segments = if lists.longest < SEGMENT { 0 } else { lists.inputs.len() / SEGMENT };
        let partial = (segments > 0).then(|| gpu.words(segments * width)).transpose()?;
        if let Some(partial) = &partial {
            let arguments = (walk(), input.reader(gpu, vector), partial.write(), segments);
            gpu.launch(sum_segments::expand, gpu.planes(segments).vectors_of(vector), arguments);
        }
        let partial = gpu.optional(partial.as_ref());
        let arguments = (walk(), input.reader(gpu, vector), partial, sink(vector));
        gpu.launch(sum_lists::expand, gpu.planes(lists.rows()).vectors_of(vector), arguments);
        Ok(())
    }
}
