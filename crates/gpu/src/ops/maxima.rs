//! The largest value among a node's neighbours, and its gradient. A unit takes one vector of columns
//! of one row, and walks that row's list.

use cubecl::prelude::*;
use graphmill_kernels::{Maxima, Result, Rows};

use super::edges::{Edges, Lists};
use super::rows::{Input, Reader};
use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{unit, unit_count};
use crate::runtime::{Bits, Floats, Gpu, Grid, operand, vector_size};

operand! {
    /// A list of rows for each row of a result. The width is in vectors.
    struct Listed, ListedIn {
        offsets: Array<u32>,
        rows: Array<u32>,
        width: usize,
        /// The vectors in the whole result.
        count: usize,
    }
}

impl ListedIn {
    fn new(lists: &Lists, width: usize) -> Self {
        let count = lists.rows() * width;
        Self { offsets: lists.offsets.read(), rows: lists.inputs.read(), width, count }
    }
}

#[cube]
fn take_maxima(lists: &Listed, input: &Reader, maxima: &mut Array<Floats>) {
    for at in range_stepped(unit(), lists.count, unit_count()) {
        let start = lists.offsets[at / lists.width] as usize;
        let end = lists.offsets[at / lists.width + 1] as usize;
        let mut largest = Floats::new(0.0f32);
        for entry in start..end {
            let values = input.read(input.table_row(lists.rows[entry] as usize), at % lists.width);
            if entry == start {
                largest = values;
            }
            largest = select_many(values.greater_than(largest), values, largest);
            // By its bits, since fast math lets a comparison lose a NaN.
            let magnitude = Bits::reinterpret(values) & Bits::new(0x7fff_ffffu32);
            let is_nan = magnitude.greater_than(Bits::new(0x7f80_0000u32));
            largest = select_many(is_nan, values, largest);
        }
        maxima[at] = largest;
    }
}

/// Turns each destination's gradient into the share of one source that has the maximum.
#[cube]
fn share_among_ties(
    lists: &Listed,
    input: &Reader,
    maxima: &Array<Floats>,
    gradient: &mut Array<Floats>,
) {
    let zero = Floats::new(0.0f32);
    let one = Floats::new(1.0f32);
    for at in range_stepped(unit(), lists.count, unit_count()) {
        let start = lists.offsets[at / lists.width] as usize;
        let end = lists.offsets[at / lists.width + 1] as usize;
        let mut ties = Floats::new(0.0f32);
        for entry in start..end {
            let values = input.read(input.table_row(lists.rows[entry] as usize), at % lists.width);
            ties += select_many(values.equal(maxima[at]), one, zero);
        }
        gradient[at] /= select_many(ties.greater_than(one), ties, one);
    }
}

/// Each source adds up its shares. Here the lists are those of its destinations.
#[cube]
fn collect_shares(
    lists: &Listed,
    input: &Reader,
    maxima: &Array<Floats>,
    shares: &Array<Floats>,
    out: &mut Array<Floats>,
) {
    for at in range_stepped(unit(), lists.count, unit_count()) {
        let source = at / lists.width;
        let column = at % lists.width;
        let values = input.read(input.table_row(source), column);
        let mut sum = Floats::new(0.0f32);
        for entry in lists.offsets[source] as usize..lists.offsets[source + 1] as usize {
            let there = lists.rows[entry] as usize * lists.width + column;
            sum += select_many(values.equal(maxima[there]), shares[there], Floats::new(0.0f32));
        }
        out[at] = sum;
    }
}

pub fn forward(gpu: &Gpu, edges: &Edges, input: Rows<'_, Gpu>, out: &mut Matrix) -> Result {
    let input = Input::new(gpu, input, usize::MAX)?;
    expect("edge_max", "input rows", input.rows, edges.sources)?;
    let vector = vector_size(&[input.width]);
    let lists = ListedIn::new(&edges.by_destination, input.width / vector);
    let out = gpu.reshape(out, edges.by_destination.rows(), input.width)?;
    let grid = Grid::units(lists.count).vectors_of(vector);
    gpu.launch(take_maxima::expand, grid, (lists, input.reader(gpu, vector), out.write()));
    Ok(())
}

pub fn backward(
    gpu: &Gpu,
    maxima: Maxima<'_, Gpu>,
    gradient: &mut Matrix,
    out: &mut Matrix,
) -> Result {
    let Maxima { edges, input, values: maxima } = maxima;
    let input = Input::new(gpu, input, usize::MAX)?;
    expect("edge_max_backward", "input rows", input.rows, edges.sources)?;
    for matrix in [maxima, &*gradient] {
        expect("edge_max_backward", "rows", matrix.rows(), edges.by_destination.rows())?;
        expect("edge_max_backward", "columns", matrix.width(), input.width)?;
    }
    let vector = vector_size(&[input.width]);
    let reader = || input.reader(gpu, vector);
    let maxima = gpu.whole(maxima)?;
    let gradient = gpu.whole(gradient)?;

    let lists = ListedIn::new(&edges.by_destination, input.width / vector);
    let grid = Grid::units(lists.count).vectors_of(vector);
    gpu.launch(share_among_ties::expand, grid, (lists, reader(), maxima.read(), gradient.write()));

    let lists = ListedIn::new(edges.by_source(gpu)?, input.width / vector);
    let out = gpu.reshape(out, edges.sources, input.width)?;
    let grid = Grid::units(lists.count).vectors_of(vector);
    let arguments = (lists, reader(), maxima.read(), gradient.read(), out.write());
    gpu.launch(collect_shares::expand, grid, arguments);
    Ok(())
}
