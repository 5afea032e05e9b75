//! The gradients of biases and weights: sums over all rows of a batch, taken in chunks that the
//! shape fixes and then added up in order.

use cubecl::prelude::*;
use graphmill_kernels::{Activation, Result, WeightGradient};

use super::activation::{Activator, ActivatorOf, NONE, SinkTo, expect_nodes};
use super::product::{Factor, Heads, Multiplication, head_step};
use super::rows::Input;
use super::tiles::SLAB;
use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{unit, unit_count};
use crate::runtime::{Floats, Gpu, Grid, UNITS, Words, operand, vector_size};

/// A unit adds up at least this many rows by itself.
const LEAST_CHUNK: usize = 32;
/// The most rows whose sum one launch takes.
const MOST_CHUNKS: usize = 2048;
/// The columns that a cube adds up together, in vectors. Its units share out their rows.
const CUBE_COLUMNS: usize = 8;
const CUBE_ROWS: usize = UNITS / CUBE_COLUMNS;
/// A weight has few tiles, so its gradient's depth is split until about this many cubes have work.
const BUSY_CUBES: usize = 1024;
const LEAST_PART_DEPTH: usize = 256;

operand! {
    /// Rows to add up. The width is in vectors.
    struct Addends, AddendsIn {
        values: Array<Floats>,
        rows: usize,
        width: usize,
    }
}

/// Sums each `chunk` of rows. With an activation, it first takes them back through that, in place.
#[cube]
fn sum_chunks(
    addends: &mut Addends,
    activator: &Activator,
    outputs: &Array<Floats>,
    chunk: usize,
    sums: &mut Array<Floats>,
    count: usize,
) {
    let width = addends.width;
    for at in range_stepped(unit(), count, unit_count()) {
        let first = at / width * chunk;
        let column = at % width;
        let mut sum = Floats::new(0.0f32);
        for row in first..usize::min(first + chunk, addends.rows) {
            let mut value = addends.values[row * width + column];
            if activator.function != NONE {
                value *= activator.slope(row, column, outputs[row * width + column]);
                addends.values[row * width + column] = value;
            }
            sum += value;
        }
        sums[at] = sum;
    }
}

/// Sums all rows, with several units to a column.
#[cube]
fn sum_columns(addends: &Addends, out: &mut Array<Floats>) {
    let mut shares = SharedMemory::<Floats>::new(UNITS);
    let me = UNIT_POS_X as usize;
    let step = CUBE_COUNT_X as usize * CUBE_COLUMNS;
    for first in range_stepped(CUBE_POS_X as usize * CUBE_COLUMNS, addends.width, step) {
        let column = first + me % CUBE_COLUMNS;
        let mut sum = Floats::new(0.0f32);
        if column < addends.width {
            for row in range_stepped(me / CUBE_COLUMNS, addends.rows, CUBE_ROWS) {
                sum += addends.values[row * addends.width + column];
            }
        }
        shares[me] = sum;
        sync_cube();
        if me < CUBE_COLUMNS && column < addends.width {
            for other in 1..CUBE_ROWS {
                sum += shares[other * CUBE_COLUMNS + me];
            }
            out[column] = sum;
        }
        sync_cube();
    }
}

/// An activation, and what it gave.
struct Activated<'a> {
    activation: Activation<'a, Gpu>,
    outputs: &'a Words,
}

/// Fills each row of `sums` from as many rows of `values` as share them out evenly.
fn launch_chunks(
    gpu: &Gpu,
    values: &Matrix,
    through: Option<Activated<'_>>,
    sums: &Matrix,
) -> Result {
    let vector = vector_size(&[values.width()]);
    let width = values.width() / vector;
    let count = sums.rows() * width;
    let arguments = (
        AddendsIn { values: gpu.whole(values)?.write(), rows: values.rows(), width },
        ActivatorOf::new(gpu, through.as_ref().map(|it| it.activation)),
        gpu.optional(through.map(|it| it.outputs)),
        values.rows().div_ceil(sums.rows()),
        gpu.whole(sums)?.write(),
        count,
    );
    gpu.launch(sum_chunks::expand, Grid::units(count).vectors_of(vector), arguments);
    Ok(())
}

/// At most [`MOST_CHUNKS`] rows that add up to the same as `values`.
fn chunk_sums(gpu: &Gpu, values: &Matrix, through: Option<Activated<'_>>) -> Result<Matrix> {
    let chunks = values.rows().div_ceil(LEAST_CHUNK).clamp(1, MOST_CHUNKS);
    let sums = gpu.scratch(chunks, values.width())?;
    launch_chunks(gpu, values, through, &sums).map(|()| sums)
}

/// Adds up all rows of `values` into the one row `out`.
pub fn sum_rows(gpu: &Gpu, values: &Matrix, out: &Words) -> Result {
    let rows = values.rows();
    if rows <= LEAST_CHUNK {
        return launch_chunks(gpu, values, None, &Matrix::over(out.clone(), 1, values.width()));
    }
    if rows > MOST_CHUNKS {
        return sum_rows(gpu, &chunk_sums(gpu, values, None)?, out);
    }
    let vector = vector_size(&[values.width()]);
    let width = values.width() / vector;
    let addends = AddendsIn { values: gpu.whole(values)?.read(), rows, width };
    let grid = Grid::cubes(width.div_ceil(CUBE_COLUMNS)).vectors_of(vector);
    gpu.launch(sum_columns::expand, grid, (addends, out.write()));
    Ok(())
}

/// Turns `gradient` into that of the sum before the activation, whose rows add up to the bias's.
pub fn through_activation(
    gpu: &Gpu,
    gradient: &mut Matrix,
    activation: Option<(Activation<'_, Gpu>, &Matrix)>,
    bias: Option<&mut Matrix>,
) -> Result {
    let rows = gradient.rows();
    let width = gradient.width();
    let mut addends = gradient.shared();
    if let Some((activation, outputs)) = activation {
        expect("combine_backward", "outputs", outputs.rows() * outputs.width(), rows * width)?;
        expect_nodes(Some(activation), rows)?;
        let through = Activated { activation, outputs: gpu.whole(outputs)? };
        addends = chunk_sums(gpu, gradient, Some(through))?;
    }
    bias.map_or(Ok(()), |bias| sum_rows(gpu, &addends, &gpu.reshape(bias, 1, width)?))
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
    if multiplication.suits_cublas(gpu) {
        return multiplication.run_on_cublas(gpu, gpu.whole(out)?, inputs, false);
    }
    let most_parts =
        (BUSY_CUBES / multiplication.tiles().max(1)).min(gpu.buffer_words() / size.max(1));
    let part_depth = depth.div_ceil(most_parts.max(1)).max(LEAST_PART_DEPTH).next_multiple_of(SLAB);
    let (parts, out) = (depth.div_ceil(part_depth), gpu.whole(out)?);
    let partial = if parts == 1 { out.clone() } else { gpu.words(parts * size)? };
    multiplication.run(gpu, part_depth, |vector| SinkTo::plain(gpu, &partial, inputs / vector));
    if parts == 1 { Ok(()) } else { sum_rows(gpu, &Matrix::over(partial, parts, size), out) }
}
