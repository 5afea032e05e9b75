//! GAT's attention vectors, folded into its weight.

use cubecl::prelude::*;
use graphmill_kernels::Result;

use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{lane, lane_count, plane, plane_count, unit, unit_count};
use crate::runtime::{Gpu, Grid, operand};

operand! {
    /// A `[heads * each, inputs]` weight, and the `[heads, each]` vector of one side.
    struct Fold, FoldOf {
        weight: Array<f32>,
        vector: Array<f32>,
        heads: usize,
        each: usize,
        inputs: usize,
        /// Where this side starts in the folded matrix.
        first: usize,
    }
}

impl FoldOf {
    fn new(gpu: &Gpu, weight: &Matrix, vector: &Matrix, side: usize) -> Result<Self> {
        let (heads, each, inputs) = (vector.rows(), vector.width(), weight.width());
        expect("fold_attention", "weight rows", weight.rows(), heads * each)?;
        let (weight, vector) = (gpu.whole(weight)?.read(), gpu.whole(vector)?.read());
        Ok(Self { weight, vector, heads, each, inputs, first: side * heads * inputs })
    }
}

#[cube]
fn fold_side(fold: &Fold, out: &mut Array<f32>) {
    for at in range_stepped(unit(), fold.heads * fold.inputs, unit_count()) {
        let first_row = at / fold.inputs * fold.each;
        let mut sum = 0.0f32;
        for row in first_row..first_row + fold.each {
            sum += fold.vector[row] * fold.weight[row * fold.inputs + at % fold.inputs];
        }
        out[fold.first + at] = sum;
    }
}

#[cube]
fn unfold_side(
    fold: &Fold,
    gradient: &Array<f32>,
    of_weight: &mut Array<f32>,
    of_vector: &mut Array<f32>,
) {
    for row in range_stepped(plane(), fold.heads * fold.each, plane_count()) {
        let mut sum = 0.0f32;
        for column in range_stepped(lane(), fold.inputs, lane_count()) {
            let slope = gradient[fold.first + row / fold.each * fold.inputs + column];
            of_weight[row * fold.inputs + column] += slope * fold.vector[row];
            sum += slope * fold.weight[row * fold.inputs + column];
        }
        let total = plane_sum(sum);
        if lane() == 0 {
            of_vector[row] = total;
        }
    }
}

pub fn forward(gpu: &Gpu, weight: &Matrix, vectors: [&Matrix; 2], out: &mut Matrix) -> Result {
    let out = gpu.reshape(out, 2 * vectors[0].rows(), weight.width())?;
    for (side, vector) in vectors.into_iter().enumerate() {
        let fold = FoldOf::new(gpu, weight, vector, side)?;
        gpu.launch(fold_side::expand, Grid::units(out.len() / 2), (fold, out.write()));
    }
    Ok(())
}

pub fn backward(
    gpu: &Gpu,
    gradient: &Matrix,
    (weight, of_weight): (&Matrix, &mut Matrix),
    vectors: [(&Matrix, &mut Matrix); 2],
) -> Result {
    for (side, (vector, of_vector)) in vectors.into_iter().enumerate() {
        expect("fold_attention_backward", "gradient rows", gradient.rows(), 2 * vector.rows())?;
        let arguments = (
            FoldOf::new(gpu, weight, vector, side)?,
            gpu.whole(gradient)?.read(),
            gpu.whole(of_weight)?.write(),
            gpu.reshape(of_vector, vector.rows(), vector.width())?.write(),
        );
        gpu.launch(unfold_side::expand, gpu.planes(weight.rows()), arguments);
    }
    Ok(())
}
