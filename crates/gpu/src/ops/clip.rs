//! Clipping gradients by their joint norm, which never visits the host.

use cubecl::prelude::*;
use graphmill_kernels::Result;

use super::backward::sum_rows;
use crate::matrix::Matrix;
use crate::parallel::{lane, lane_count, plane, plane_count, unit, unit_count};
use crate::runtime::{Gpu, Grid};

/// A subgroup adds up the squares of this many values.
const PIECE: usize = 2048;
/// Added to the norm, as on the CPU.
const EPSILON: f32 = 1e-6;

/// Puts the sum of each piece's squares into `sums`, from `first` on.
#[cube]
fn sum_squares(values: &Array<f32>, count: usize, sums: &mut Array<f32>, first: usize) {
    for piece in range_stepped(plane(), count.div_ceil(PIECE), plane_count()) {
        let end = usize::min((piece + 1) * PIECE, count);
        let mut my_sum = 0.0f32;
        for at in range_stepped(piece * PIECE + lane(), end, lane_count()) {
            my_sum += values[at] * values[at];
        }
        let sum = plane_sum(my_sum);
        if lane() == 0 {
            sums[first + piece] = sum;
        }
    }
}

#[cube]
fn scale_to_norm(values: &mut Array<f32>, count: usize, squared_norm: &Array<f32>, limit: f32) {
    let factor = limit / (f32::sqrt(squared_norm[0]) + EPSILON);
    if factor < 1.0 {
        for at in range_stepped(unit(), count, unit_count()) {
            values[at] *= factor;
        }
    }
}

fn size(matrix: &Matrix) -> usize {
    matrix.rows() * matrix.width()
}

pub fn to_norm(gpu: &Gpu, gradients: Vec<&mut Matrix>, limit: f32) -> Result {
    let pieces = gradients.iter().map(|gradient| size(gradient).div_ceil(PIECE)).sum();
    if pieces == 0 {
        return Ok(());
    }
    let sums = gpu.words(pieces)?;
    let mut first = 0;
    for gradient in &gradients {
        let count = size(gradient);
        let arguments = (gpu.whole(gradient)?.read(), count, sums.write(), first);
        gpu.launch(sum_squares::expand, gpu.planes(count.div_ceil(PIECE)), arguments);
        first += count.div_ceil(PIECE);
    }
    let squared_norm = gpu.words(1)?;
    sum_rows(gpu, &Matrix::over(sums, pieces, 1), &squared_norm)?;

    for gradient in gradients {
        let count = size(gradient);
        let arguments = (gpu.whole(gradient)?.write(), count, squared_norm.read(), limit);
        gpu.launch(scale_to_norm::expand, Grid::units(count), arguments);
    }
    Ok(())
}
