//! The non-linearity and dropout, on rows that are still in cache.

use super::Cpu;
use super::mask::Mask;
use super::math::{Normal, exp_minus_one};
use crate::{Activation, Function};

/// ELU can give zero for a value that is kept, but never this, which so marks those that are not.
const DROPPED: f32 = -0.0;

/// Activates row number `row`.
#[inline(always)]
pub(super) fn forward(
    cpu: &Cpu,
    activation: Activation<'_, Cpu>,
    row: usize,
    sums: &[f32],
    out: &mut [f32],
) {
    let mask = Mask::of(activation.dropout, row);
    let pairs = out.iter_mut().zip(sums);
    let relu = |sum: f32| if sum < 0.0 { 0.0 } else { sum };
    match (activation.function, mask) {
        (Function::Relu, None) => pairs.for_each(|(out, &sum)| *out = relu(sum)),
        (Function::Relu, Some(mask)) => {
            for (column, (out, &sum)) in pairs.enumerate() {
                *out = relu(sum) * mask.factor(column);
            }
        }
        (Function::Elu, _) if cpu.has_mul_add() => elu(sums, out, mask, f32::mul_add),
        (Function::Elu, _) => elu(sums, out, mask, |a, b, c| a * b + c),
        (Function::Identity, _) => then_drop(sums, out, mask, |sum| sum),
        (Function::LeakyRelu, _) => {
            then_drop(sums, out, mask, |sum| if sum < 0.0 { Function::LEAK * sum } else { sum });
        }
        (Function::Gelu, _) => then_drop(
            sums,
            out,
            mask,
            #[inline(always)]
            |sum| sum * Normal::at(sum).below,
        ),
    }
}

#[inline(always)]
fn then_drop(sums: &[f32], out: &mut [f32], mask: Option<Mask>, function: impl Fn(f32) -> f32) {
    for (out, &sum) in out.iter_mut().zip(sums) {
        *out = function(sum);
    }
    if let Some(mask) = mask {
        mask.apply(out);
    }
}

#[inline(always)]
fn elu(
    sums: &[f32],
    out: &mut [f32],
    mask: Option<Mask>,
    mul_add: impl Fn(f32, f32, f32) -> f32 + Copy,
) {
    for (out, &sum) in out.iter_mut().zip(sums) {
        let below = exp_minus_one(sum, mul_add);
        *out = if sum < 0.0 { below } else { sum };
    }
    let Some(mask) = mask else { return };
    for (column, out) in out.iter_mut().enumerate() {
        // Adding zero turns a negative zero into a positive one.
        let kept = mul_add(*out, mask.scale, 0.0);
        *out = if mask.keeps(column) { kept } else { DROPPED };
    }
}

/// Takes the gradient of row number `row` back through the activation. `kept` is its result, or
/// its input if the function needs that. The mask is not stored: it shows in the results of ReLU
/// and ELU, and is drawn again for the others.
#[inline(always)]
pub(super) fn backward(
    activation: Activation<'_, Cpu>,
    row: usize,
    kept: &[f32],
    gradient: &mut [f32],
) {
    let scale = activation.dropout.map_or(1.0, |it| 1.0 / (1.0 - it.probability));
    let pairs = gradient.iter_mut().zip(kept);
    match activation.function {
        Function::Relu => {
            for (gradient, &output) in pairs {
                *gradient *= if output > 0.0 { scale } else { 0.0 };
            }
            return;
        }
        Function::Elu => {
            let drops = activation.dropout.is_some();
            for (gradient, &output) in pairs {
                let slope = scale + if output > 0.0 { 0.0 } else { output };
                *gradient *=
                    if drops && output.to_bits() == DROPPED.to_bits() { 0.0 } else { slope };
            }
            return;
        }
        Function::Identity => {}
        Function::LeakyRelu => {
            for (gradient, &output) in pairs {
                *gradient *= if output > 0.0 { 1.0 } else { Function::LEAK };
            }
        }
        Function::Gelu => {
            for (gradient, &input) in pairs {
                let normal = Normal::at(input);
                *gradient *= normal.below + input * normal.density;
            }
        }
    }
    if let Some(mask) = Mask::of(activation.dropout, row) {
        mask.apply(gradient);
    }
}
