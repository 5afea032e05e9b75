//! Adam's update, for whole parameters and for chosen rows of an embedding table.

use cubecl::prelude::*;
use graphmill_kernels::{AdamStep, Result};

use super::Index;
use crate::error::expect;
use crate::matrix::{At, Matrix, Window};
use crate::parallel::{unit, unit_count};
use crate::runtime::{Floats, Gpu, Grid, operand, vector_size};

/// Where the CPU cuts values off, to keep clear of subnormals. A checkpoint may move there.
const NEGLIGIBLE: f32 = 1e-30;

operand! {
    /// An [`AdamStep`] in a kernel.
    struct Step, StepOf {
        size: f32,
        correction: f32,
        epsilon: f32,
        weight_decay: f32,
        mean_rate: f32,
        square_rate: f32,
    }
}

operand! {
    /// One page of a parameter and of its moments. The width is in vectors.
    struct State, StateIn {
        values: Array<Floats>,
        means: Array<Floats>,
        squares: Array<Floats>,
        width: usize,
    }
}

#[cube]
fn flush(value: Floats) -> Floats {
    select_many(Floats::abs(value).less_than(Floats::new(NEGLIGIBLE)), Floats::new(0.0f32), value)
}

#[cube]
fn adam(step: &Step, gradient: &Array<Floats>, count: usize, rows: &Window, state: &mut State) {
    for from in range_stepped(unit(), count, unit_count()) {
        let row = rows.row(from / state.width);
        if row < rows.rows {
            let at = row * state.width + from % state.width;
            let value = state.values[at];
            let slope = gradient[from] + Floats::new(step.weight_decay) * value;
            let mean_change = Floats::new(step.mean_rate) * (slope - state.means[at]);
            let square_change = Floats::new(step.square_rate) * (slope * slope - state.squares[at]);
            let mean = flush(state.means[at] + mean_change);
            let square = flush(state.squares[at] + square_change);
            let size =
                Floats::sqrt(square) / Floats::new(step.correction) + Floats::new(step.epsilon);
            state.means[at] = mean;
            state.squares[at] = square;
            state.values[at] = flush(value - Floats::new(step.size) * mean / size);
        }
    }
}

pub fn update(
    gpu: &Gpu,
    step: AdamStep,
    gradient: &Matrix,
    rows: Option<&Index>,
    [values, means, squares]: [&mut Matrix; 3],
) -> Result {
    let AdamStep { step_size: size, correction, epsilon, weight_decay, rates } = step;
    let [mean_rate, square_rate] = rates;
    let (width, vector) = (values.width(), vector_size(&[values.width()]));
    expect("adam", "gradient rows", gradient.rows(), rows.map_or(values.rows(), Index::len))?;
    expect("adam", "gradient columns", gradient.width(), width)?;
    for moment in [&means, &squares] {
        expect("adam", "moments", moment.rows() * moment.width(), values.rows() * width)?;
    }
    let (count, gradient) = (gradient.rows() * width / vector, gpu.whole(gradient)?);
    // Matrices of one shape are cut at the same rows.
    for ((values, means), squares) in values.pages().zip(means.pages()).zip(squares.pages()) {
        let step = StepOf { size, correction, epsilon, weight_decay, mean_rate, square_rate };
        let rows = gpu.window(&values, rows.map_or(At::From(0), |it| At::Listed(&it.words)));
        let [values, means, squares] = [values, means, squares].map(|page| page.words.write());
        let state = StateIn { values, means, squares, width: width / vector };
        let grid = Grid::units(count).vectors_of(vector);
        gpu.launch(adam::expand, grid, (step, gradient.read(), count, rows, state));
    }
    Ok(())
}
