//! Adam's update, for whole parameters and for chosen rows of an embedding table.

use cubecl::prelude::*;
use graphmill_kernels::{AdamState, AdamStep, Result};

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
        shrink: f32,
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
impl State {
    fn update(&mut self, at: usize, step: &Step, gradient: Floats) {
        let value = self.values[at];
        let slope = gradient + Floats::new(step.weight_decay) * value;
        let mean_change = Floats::new(step.mean_rate) * (slope - self.means[at]);
        let square_change = Floats::new(step.square_rate) * (slope * slope - self.squares[at]);
        let mean = flush(self.means[at] + mean_change);
        let square = flush(self.squares[at] + square_change);
        let size = Floats::sqrt(square) / Floats::new(step.correction) + Floats::new(step.epsilon);
        self.means[at] = mean;
        self.squares[at] = square;
        let shrunk = Floats::new(step.shrink) * value;
        self.values[at] = flush(shrunk - Floats::new(step.size) * mean / size);
    }
}

#[cube]
fn adam_rows(
    step: &Step,
    gradient: &Array<Floats>,
    count: usize,
    rows: &Window,
    state: &mut State,
) {
    for from in range_stepped(unit(), count, unit_count()) {
        let row = rows.row(from / state.width);
        if row < rows.rows {
            let at = row * state.width + from % state.width;
            state.update(at, step, gradient[from]);
        }
    }
}

operand! {
    /// A parameter in one buffer, taken as a single row, and its gradient.
    struct Whole, WholeIn {
        state: State,
        gradient: Array<Floats>,
    }
}

/// The arrays in a [`Whole`].
const WHOLE_ARRAYS: usize = 4;
/// Each count is a kernel to compile, and a longer one.
const MOST_TOGETHER: usize = 12;

#[cube]
fn adam(step: &Step, parameters: &mut Sequence<Whole>) {
    #[unroll]
    for number in 0..parameters.len() {
        let whole = parameters.index_mut(number);
        for at in range_stepped(unit(), whole.state.width, unit_count()) {
            let gradient = whole.gradient[at];
            whole.state.update(at, step, gradient);
        }
    }
}

impl From<AdamStep> for StepOf {
    fn from(step: AdamStep) -> Self {
        let AdamStep { step_size: size, correction, epsilon, weight_decay, shrink, rates } = step;
        let [mean_rate, square_rate] = rates;
        Self { size, correction, epsilon, weight_decay, shrink, mean_rate, square_rate }
    }
}

fn check_shapes(gradient: &Matrix, rows: usize, state: &[&mut Matrix; 3]) -> Result {
    let [values, moments @ ..] = state;
    expect("adam", "gradient rows", gradient.rows(), rows)?;
    expect("adam", "gradient columns", gradient.width(), values.width())?;
    for moment in moments {
        expect("adam", "moments", moment.rows() * moment.width(), values.rows() * values.width())?;
    }
    Ok(())
}

pub fn update(
    gpu: &Gpu,
    step: AdamStep,
    gradient: &Matrix,
    rows: Option<&Index>,
    state: [&mut Matrix; 3],
) -> Result {
    check_shapes(gradient, rows.map_or(state[0].rows(), Index::len), &state)?;
    let [values, means, squares] = state;
    let vector = vector_size(&[values.width()]);
    let width = values.width() / vector;
    let count = gradient.rows() * width;
    let gradient = gpu.whole(gradient)?;
    // Matrices of one shape are cut at the same rows.
    for ((values, means), squares) in values.pages().zip(means.pages()).zip(squares.pages()) {
        let rows = gpu.window(&values, rows.map_or(At::From(0), |it| At::Listed(&it.words)));
        let [values, means, squares] = [values, means, squares].map(|page| page.words.write());
        let state = StateIn { values, means, squares, width };
        let grid = Grid::units(count).vectors_of(vector);
        gpu.launch(adam_rows::expand, grid, (step.into(), gradient.read(), count, rows, state));
    }
    Ok(())
}

/// Updates whole parameters, as many in one launch as the device takes.
pub fn update_all(gpu: &Gpu, step: AdamStep, parameters: Vec<AdamState<'_, Gpu>>) -> Result {
    // Every array is padded to whole vectors, and what lies in the padding is never used.
    const VECTOR: usize = 4;
    let mut wholes = Vec::with_capacity(parameters.len());
    for AdamState { gradient, parameter_and_moments: state } in parameters {
        check_shapes(gradient, state[0].rows(), &state)?;
        let [values, means, squares] = state;
        let state = StateIn {
            values: gpu.whole(values)?.write(),
            means: gpu.whole(means)?.write(),
            squares: gpu.whole(squares)?.write(),
            width: (values.rows() * values.width()).div_ceil(VECTOR),
        };
        wholes.push(WholeIn { state, gradient: gpu.whole(gradient)?.read() });
    }
    let together = (gpu.limits().arrays / WHOLE_ARRAYS).min(MOST_TOGETHER);
    while !wholes.is_empty() {
        let group: Vec<_> = wholes.drain(..together.min(wholes.len())).collect();
        let longest = group.iter().map(|whole| whole.state.width).max().unwrap_or(0);
        gpu.launch(adam::expand, Grid::units(longest).vectors_of(VECTOR), (step.into(), group));
    }
    Ok(())
}
