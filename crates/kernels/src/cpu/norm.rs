//! Layer normalisation of each node's row, fused with the activation after it.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::math::{dot, sum_pairs};
use super::reduce::{Total, reduce_rows};
use super::tasks::task_rows;
use super::{Cpu, activation, expect};
use crate::{Activation, Result};

const EPSILON: f32 = 1e-5;

/// A row's mean, and one over its standard deviation.
#[inline(always)]
fn moments(row: &[f32]) -> (f32, f32) {
    let mean = sum_pairs(row, row, |value, _| value) / row.len() as f32;
    let variance = sum_pairs(row, row, |a, b| (a - mean) * (b - mean)) / row.len() as f32;
    (mean, 1.0 / (variance + EPSILON).sqrt())
}

pub(super) fn forward(
    cpu: &Cpu,
    input: &Buffer,
    [weight, bias]: [&Buffer; 2],
    activation: Activation<'_, Cpu>,
    out: &mut Buffer,
) -> Result {
    let (width, step) = (input.width(), task_rows(input.width()));
    expect("layer_norm", "weight columns", weight.width(), width)?;
    cpu.for_each(out.reshape(input.rows(), width)?.par_chunks_mut(step * width), |number, tile| {
        cpu.vectorized(
            #[inline(always)]
            || {
                let mut normalized = vec![0.0; width];
                for (row, out) in (number * step..).zip(tile.chunks_exact_mut(width)) {
                    let (mean, inverse) = moments(input.row(row));
                    let affine = weight.values().iter().zip(bias.values());
                    for ((out, value), (weight, bias)) in
                        normalized.iter_mut().zip(input.row(row)).zip(affine)
                    {
                        *out = (value - mean) * inverse * weight + bias;
                    }
                    activation::forward(cpu, activation, row, &normalized, out);
                }
            },
        );
    });
    Ok(())
}

pub(super) fn backward(
    cpu: &Cpu,
    gradient: &mut Buffer,
    (activation, output): (Activation<'_, Cpu>, &Buffer),
    input: &Buffer,
    weight: &Buffer,
    affine_gradients: [&mut Buffer; 2],
) -> Result {
    let width = gradient.width();
    expect("layer_norm_backward", "input rows", input.rows(), gradient.rows())?;
    let mut totals = Vec::new();
    for out in affine_gradients {
        out.reshape(1, width)?;
        totals.push(Total { out, is_transposed: false });
    }
    reduce_rows(cpu, gradient, totals, |rows, gradient, sums| {
        let [weight_sums, bias_sums] = sums else { unreachable!("there are two totals") };
        let (weight_sums, bias_sums) =
            (&mut weight_sums.values[..width], &mut bias_sums.values[..width]);
        let (weight, mut normalized) = (&weight.values()[..width], vec![0.0; width]);
        cpu.vectorized(
            #[inline(always)]
            || {
                for (row, gradient) in rows.zip(gradient.chunks_exact_mut(width)) {
                    activation::backward(activation, row, output.row(row), gradient);
                    let values = &input.row(row)[..width];
                    let (mean, inverse) = moments(values);
                    for column in 0..width {
                        normalized[column] = (values[column] - mean) * inverse;
                        weight_sums[column] += gradient[column] * normalized[column];
                        bias_sums[column] += gradient[column];
                        gradient[column] *= weight[column];
                    }
                    let offset = sum_pairs(gradient, gradient, |value, _| value) / width as f32;
                    let along = dot(gradient, &normalized) / width as f32;
                    for (gradient, normalized) in gradient.iter_mut().zip(&normalized) {
                        *gradient = inverse * (*gradient - offset - along * normalized);
                    }
                }
            },
        );
        Ok(())
    })
}
