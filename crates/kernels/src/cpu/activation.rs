//! The non-linearity and dropout, on rows that are still in cache.

use graphmill_sample::Key;

use super::Cpu;
use super::math::exp_negative;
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

    /// What a column is multiplied by.
    #[inline(always)]
    fn factor(self, column: usize) -> f32 {
        if self.key.column(column as u32) >= self.threshold { self.scale } else { 0.0 }
    }
}

/// Writes `function(values)`, with dropout if there is a `mask`.
#[inline(always)]
fn map(values: &[f32], out: &mut [f32], mask: Option<Mask>, function: impl Fn(f32) -> f32) {
    let pairs = out.iter_mut().zip(values).enumerate();
    match mask {
        Some(mask) => {
            pairs.for_each(|(at, (out, &value))| *out = function(value) * mask.factor(at))
        }
        None => pairs.for_each(|(_, (out, &value))| *out = function(value)),
    }
}

/// Activates row number `row`.
#[inline(always)]
pub(super) fn forward(activation: Activation<'_, Cpu>, row: usize, sums: &[f32], out: &mut [f32]) {
    let mask = Mask::of(activation, row);
    match activation.function {
        Function::Relu => map(sums, out, mask, |sum| if sum < 0.0 { 0.0 } else { sum }),
        Function::Elu => map(
            sums,
            out,
            mask,
            #[inline(always)]
            |sum| {
                let below = exp_negative(sum) - 1.0;
                if sum < 0.0 { below } else { sum }
            },
        ),
    }
}

/// Takes one row's gradient back through the activation. The slope follows from the `output`, so
/// neither the input nor the mask is stored.
#[inline(always)]
pub(super) fn backward(
    activation: Activation<'_, Cpu>,
    row: usize,
    output: &[f32],
    gradient: &mut [f32],
) {
    let mask = Mask::of(activation, row);
    let scale = mask.map_or(1.0, |mask| mask.scale);
    let pairs = gradient.iter_mut().zip(output);
    let unscale = 1.0 / scale;
    let elu_slope = |output: f32| if output > 0.0 { 1.0 } else { output * unscale + 1.0 };
    match (activation.function, mask) {
        (Function::Relu, _) => pairs
            .for_each(|(gradient, &output)| *gradient *= if output > 0.0 { scale } else { 0.0 }),
        (Function::Elu, None) => {
            pairs.for_each(|(gradient, &output)| *gradient *= elu_slope(output))
        }
        (Function::Elu, Some(mask)) => {
            for (at, (gradient, &output)) in pairs.enumerate() {
                *gradient *= elu_slope(output) * mask.factor(at);
            }
        }
    }
}
