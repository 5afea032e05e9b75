//! Products of two matrices, value by value.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::tasks::task_rows;
use super::{Cpu, expect};
use crate::{Multiplication, Result};

pub(super) fn compute(
    cpu: &Cpu,
    multiplication: Multiplication,
    [left, right]: [&Buffer; 2],
    out: &mut Buffer,
) -> Result {
    let (rows, width) = (left.rows(), left.width());
    expect("multiply_values", "rows", right.rows(), rows)?;
    expect("multiply_values", "columns", right.width(), width)?;
    if multiplication != Multiplication::Real {
        expect("multiply_values", "unpaired columns", width % 2, 0)?;
    }
    let step = task_rows(width);
    cpu.for_each(out.reshape(rows, width)?.par_chunks_mut(step * width), |number, tile| {
        cpu.vectorized(
            #[inline(always)]
            || {
                for (row, out) in (number * step..).zip(tile.chunks_exact_mut(width)) {
                    let factors = [left.row(row), right.row(row)];
                    match multiplication {
                        Multiplication::Real => real(factors, out),
                        Multiplication::Complex => complex(factors, 1.0, out),
                        Multiplication::Conjugate => complex(factors, -1.0, out),
                    }
                }
            },
        );
    });
    Ok(())
}

#[inline(always)]
fn real([left, right]: [&[f32]; 2], out: &mut [f32]) {
    for ((out, left), right) in out.iter_mut().zip(left).zip(right) {
        *out = left * right;
    }
}

/// The imaginary parts of `right` are taken with this `sign`.
#[inline(always)]
fn complex([left, right]: [&[f32]; 2], sign: f32, out: &mut [f32]) {
    let half = out.len() / 2;
    let (real_parts, imaginary_parts) = out.split_at_mut(half);
    let [left, right] = [left, right].map(|row| row[..half].iter().zip(&row[half..]));
    let parts = real_parts.iter_mut().zip(imaginary_parts);
    for (((real, imaginary), (a, b)), (c, d)) in parts.zip(left).zip(right) {
        let d = sign * d;
        *real = a * c - b * d;
        *imaginary = a * d + b * c;
    }
}
