//! Products of two matrices, value by value.

use cubecl::prelude::*;
use graphmill_kernels::{Multiplication, Result};

use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{unit, unit_count};
use crate::runtime::{Gpu, Grid};

#[cube]
fn multiply_real(left: &Array<f32>, right: &Array<f32>, count: usize, out: &mut Array<f32>) {
    for at in range_stepped(unit(), count, unit_count()) {
        out[at] = left[at] * right[at];
    }
}

/// There are `count` complex numbers, `half` in each row. The imaginary parts of `right` are taken
/// with this `sign`.
#[cube]
fn multiply_complex(
    left: &Array<f32>,
    right: &Array<f32>,
    count: usize,
    half: usize,
    sign: f32,
    out: &mut Array<f32>,
) {
    for number in range_stepped(unit(), count, unit_count()) {
        let real = number + number / half * half;
        let imaginary = real + half;
        let signed = sign * right[imaginary];
        out[real] = left[real] * right[real] - left[imaginary] * signed;
        out[imaginary] = left[real] * signed + left[imaginary] * right[real];
    }
}

pub fn compute(
    gpu: &Gpu,
    multiplication: Multiplication,
    [left, right]: [&Matrix; 2],
    out: &mut Matrix,
) -> Result {
    let (rows, width) = (left.rows(), left.width());
    expect("multiply_values", "rows", right.rows(), rows)?;
    expect("multiply_values", "columns", right.width(), width)?;
    let left = gpu.whole(left)?.read();
    let right = gpu.whole(right)?.read();
    let out = gpu.reshape(out, rows, width)?.write();
    if multiplication == Multiplication::Real {
        let count = rows * width;
        gpu.launch(multiply_real::expand, Grid::units(count), (left, right, count, out));
        return Ok(());
    }
    expect("multiply_values", "unpaired columns", width % 2, 0)?;
    let half = width / 2;
    let sign: f32 = if multiplication == Multiplication::Conjugate { -1.0 } else { 1.0 };
    let arguments = (left, right, rows * half, half, sign, out);
    gpu.launch(multiply_complex::expand, Grid::units(rows * half), arguments);
    Ok(())
}
