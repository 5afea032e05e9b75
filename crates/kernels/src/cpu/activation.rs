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

    #[inline(always)]
    fn apply(self, values: &mut [f32]) {
        for (column, value) in values.iter_mut().enumerate() {
            *value *=
                if self.key.column(column as u32) >= self.threshold { self.scale } else { 0.0 };
        }
    }
}

/// Activates row number `row`, in place.
#[inline(always)]
pub(super) fn forward(activation: Activation<'_, Cpu>, row: usize, values: &mut [f32]) {
    match activation.function {
        Function::Relu => {
            for value in values.iter_mut() {
                *value = if *value < 0.0 { 0.0 } else { *value };
            }
        }
        Function::Elu => {
            for value in values.iter_mut() {
                let below = exp_negative(*value) - 1.0;
                *value = if *value < 0.0 { below } else { *value };
            }
        }
    }
    if let Some(mask) = Mask::of(activation, row) {
        mask.apply(values);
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
    match activation.function {
        Function::Relu => {
            for (gradient, &output) in gradient.iter_mut().zip(output) {
                *gradient *= if output > 0.0 { scale } else { 0.0 };
            }
        }
        Function::Elu => {
            let unscale = 1.0 / scale;
            for (gradient, &output) in gradient.iter_mut().zip(output) {
                *gradient *= if output > 0.0 { 1.0 } else { output * unscale + 1.0 };
            }
            if let Some(mask) = mask {
                mask.apply(gradient);
            }
        }
    }
}
