//! The gradients of biases and weights: sums over all rows of a batch, taken in chunks that the
//! shape fixes and then added up in order.

use cubecl::prelude::*;
use graphmill_kernels::{Activation, Result, WeightGradient};

use super::activation::{Activator, ActivatorOf, IDENTITY, SinkTo, expect_nodes};
use super::product::{Factor, Heads, Multiplication, head_step};
use super::rows::Input;
use super::tiles::SLAB;
use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{unit, unit_count};
use crate::runtime::{Floats, Gpu, Grid, Words, vector_size};

/// The rows that one unit adds up.
const CHUNK: usize = 32;
/// A weight has few tiles, so its gradient's depth is split until about this many cubes have work.
const BUSY_CUBES: usize = 1024;
const LEAST_PART_DEPTH: usize = 256;

fn chunks(rows: usize) -> usize {
    rows.div_ceil(CHUNK).max(1)
}

/// Sums each chunk of rows. With an activation, it first takes them back through that, in place.
#[cube]
fn sum_chunks(
    values: &mut Array<Floats>,
    activator: &Activator,
    outputs: &Array<Floats>,
    sums: &mut Array<Floats>,
    rows: usize,
    width: usize,
    count: usize,
) {
    for at in range_stepped(unit(), count, unit_count()) {
        let first = at / width * CHUNK;
        let column = at % width;
        let mut sum = Floats::new(0.0f32);
        for row in first..usize::min(first + CHUNK, rows) {
            let mut value = values[row * width + column];
            if activator.function != IDENTITY {
                value *= activator.slope(row, column, outputs[row * width + column]);
                values[row * width + column] = value;
            }
            sum += value;
        }
        sums[at] = sum;
    }
}

fn launch_chunks(
    gpu: &Gpu,
    (values, [rows, width]): (&Words, [usize; 2]),
    activation: Option<(Activation<'_, Gpu>, &Words)>,
    sums: &Words,
) {
    let vector = vector_size(&[width]);
    let (activation, outputs) = activation.unzip();
    let (activator, outputs) = (ActivatorOf::new(gpu, activation), gpu.optional(outputs));
    let (width, count) = (width / vector, chunks(rows) * width / vector);
    let arguments = (values.write(), activator, outputs, sums.write(), rows, width, count);
    gpu.launch(sum_chunks::expand, Grid::units(count).vectors_of(vector), arguments);
}

/// Adds up all rows of `values` into the one row `out`.
pub fn sum_rows(gpu: &Gpu, values: &Words, [rows, width]: [usize; 2], out: &Words) -> Result {
    if chunks(rows) == 1 {
        launch_chunks(gpu, (values, [rows, width]), None, out);
        return Ok(());
    }
    let sums = gpu.words(chunks(rows) * width)?;
    launch_chunks(gpu, (values, [rows, width]), None, &sums);
    sum_rows(gpu, &sums, [chunks(rows), width], out)
}

/// Turns `gradient` into that of the sum before the activation, whose rows add up to the bias's.
pub fn through_activation(
    gpu: &Gpu,
    gradient: &mut Matrix,
    activation: Option<(Activation<'_, Gpu>, &Matrix)>,
    bias: Option<&mut Matrix>,
) -> Result {
    let (mut values, mut rows, width) = (gpu.whole(gradient)?, gradient.rows(), gradient.width());
    let sums;
    if let Some((activation, outputs)) = activation {
        expect("combine_backward", "outputs", outputs.rows() * outputs.width(), rows * width)?;
        expect_nodes(Some(activation), rows)?;
        sums = gpu.words(chunks(rows) * width)?;
        launch_chunks(gpu, (values, [rows, width]), Some((activation, gpu.whole(outputs)?)), &sums);
        (values, rows) = (&sums, chunks(rows));
    }
    bias.map_or(Ok(()), |bias| sum_rows(gpu, values, [rows, width], &gpu.reshape(bias, 1, width)?))
}

pub fn weight_gradient(gpu: &Gpu, gradient: &Matrix, request: WeightGradient<'_, Gpu>) -> Result {
    let (WeightGradient { input, heads, out }, depth) = (request, gradient.rows());
    if depth == 0 {
        gpu.fill(gpu.whole(out)?, 0);
        return Ok(());
    }
    let input = Input::new(gpu, input, depth)?;
    expect("combine_backward", "input rows", input.rows.min(depth), depth)?;
    expect("combine_backward", "heads", heads, heads.max(1))?;
    let (outputs, inputs, size) = (out.rows() / heads, out.width(), out.rows() * out.width());
    let by_column = |what, values, stride, lines| {
        let head_step = head_step(what, stride, lines, heads);
        head_step.map(|head_step| Factor { values, stride, head_step, lines, by_line: false })
    };
    let dense = input.dense(gpu, depth)?;
    let multiplication = Multiplication {
        left: by_column("gradient columns", gpu.whole(gradient)?, gradient.width(), outputs)?,
        right: by_column("input columns", &dense, input.width, inputs)?,
        rows: outputs,
        depth,
        heads,
        layout: Heads::Stacked,
    };
    let most_parts =
        (BUSY_CUBES / multiplication.tiles().max(1)).min(gpu.buffer_words() / size.max(1));
    let part_depth = depth.div_ceil(most_parts.max(1)).max(LEAST_PART_DEPTH).next_multiple_of(SLAB);
    let (parts, out) = (depth.div_ceil(part_depth), gpu.whole(out)?);
    let partial = if parts == 1 { out.clone() } else { gpu.words(parts * size)? };
    multiplication.run(gpu, part_depth, |vector| SinkTo::plain(gpu, &partial, inputs / vector));
    if parts == 1 { Ok(()) } else { sum_rows(gpu, &partial, [parts, size], out) }
}
