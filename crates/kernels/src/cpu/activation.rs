//! The non-linearity and dropout, on rows that are still in cache.

use graphmill_base::Key;

use super::Cpu;
use super::math::exp_minus_one;
use crate::{Activation, Function};

/// The dropout of one row.
#[derive(Clone, Copy)]
struct Mask {
    key: Key,
    threshold: u32,
    scale: f32,
}

impl Mask {
    #[inline(always)]
    fn of(activation: Activation<'_, Cpu>, row: usize) -> Option<Self> {
        activation.dropout.map(|dropout| Self {
            key: dropout.key.with(dropout.nodes[row].into()),
            threshold: (f64::from(dropout.probability) * 2_f64.powi(32)) as u32,
            scale: 1.0 / (1.0 - dropout.probability),
        })
    }

    #[inline(always)]
    fn keeps(self, column: usize) -> bool {
        self.key.column(column as u32) >= self.threshold
    }
}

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
    let (mask, pairs) = (Mask::of(activation, row), out.iter_mut().zip(sums));
    let relu = |sum: f32| if sum < 0.0 { 0.0 } else { sum };
    match (activation.function, mask) {
        (Function::Relu, None) => pairs.for_each(|(out, &sum)| *out = relu(sum)),
        (Function::Relu, Some(mask)) => {
            for (column, (out, &sum)) in pairs.enumerate() {
                *out = relu(sum) * if mask.keeps(column) { mask.scale } else { 0.0 };
            }
        }
        (Function::Elu, _) if cpu.has_mul_add() => elu(sums, out, mask, f32::mul_add),
        (Function::Elu, _) => elu(sums, out, mask, |a, b, c| a * b + c),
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

/// Takes one row's gradient back through the activation. The slope follows from the `output`, so
/// neither the input nor the mask is stored.
#[inline(always)]
pub(super) fn backward(activation: Activation<'_, Cpu>, output: &[f32], gradient: &mut [f32]) {
    let scale = activation.dropout.map_or(1.0, |it| 1.0 / (1.0 - it.probability));
    let pairs = gradient.iter_mut().zip(output);
    match activation.function {
        Function::Relu => pairs
            .for_each(|(gradient, &output)| *gradient *= if output > 0.0 { scale } else { 0.0 }),
        Function::Elu => {
            let drops = activation.dropout.is_some();
            for (gradient, &output) in pairs {
                let slope = scale + if output > 0.0 { 0.0 } else { output };
                *gradient *=
                    if drops && output.to_bits() == DROPPED.to_bits() { 0.0 } else { slope };
            }
        }
    }
}
