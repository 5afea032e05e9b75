//! What happens to a sum on its way to memory: the bias, the non-linearity and dropout.

use cubecl::prelude::*;
use graphmill_kernels::{Activation, Function, Result};

use crate::error::expect;
use crate::parallel::random::{Key, KeyHalves};
use crate::runtime::{Bits, Floats, Gpu, Wide, Words, operand};

/// No activation at all, so no dropout either.
pub const NONE: u32 = 0;
const RELU: u32 = 1;
const ELU: u32 = 2;
const LEAKY_RELU: u32 = 3;
const GELU: u32 = 4;
const IDENTITY: u32 = 5;

const LEAK: f32 = Function::LEAK;

operand! {
    /// An [`Activation`] in a kernel.
    struct Activator, ActivatorOf {
        function: u32,
        nodes: Array<u32>,
        key: Key,
        /// Zero without dropout.
        threshold: u32,
        scale: f32,
    }
}

impl ActivatorOf {
    pub fn new(gpu: &Gpu, activation: Option<Activation<'_, Gpu>>) -> Self {
        let dropout = activation.and_then(|it| it.dropout);
        let probability = dropout.map_or(0.0, |it| it.probability);
        Self {
            function: activation.map_or(NONE, |it| match it.function {
                Function::Identity => IDENTITY,
                Function::Relu => RELU,
                Function::Elu => ELU,
                Function::LeakyRelu => LEAKY_RELU,
                Function::Gelu => GELU,
            }),
            nodes: gpu.optional(dropout.map(|it| &it.nodes.words)),
            key: dropout.map_or(KeyHalves { low: 0, high: 0 }, |it| it.key.into()),
            threshold: (f64::from(probability) * 2_f64.powi(32)) as u32,
            scale: 1.0 / (1.0 - probability),
        }
    }
}

/// Checks that dropout has a node for each of `rows` rows.
pub fn expect_nodes(activation: Option<Activation<'_, Gpu>>, rows: usize) -> Result {
    let nodes = activation.and_then(|it| it.dropout).map_or(rows, |it| it.nodes.len());
    expect("dropout", "nodes", nodes.min(rows), rows)
}

/// By its bits: Metal compiles with fast math, which lets a comparison lose a NaN.
#[cube]
fn if_negative(input: Floats, then: Floats, otherwise: Floats) -> Floats {
    let beyond_minus_zero = Bits::reinterpret(input) - Bits::new(0x8000_0001u32);
    select_many(beyond_minus_zero.less_than(Bits::new(0x7f80_0000u32)), then, otherwise)
}

#[cube]
fn normal_density(x: Floats) -> Floats {
    Floats::new(0.3989423f32) * Floats::exp(Floats::new(-0.5f32) * x * x)
}

/// The probability of a normal value below `x`, by the CPU's formula.
#[cube]
fn normal_below(x: Floats) -> Floats {
    let one = Floats::new(1.0f32);
    let t = one / (one + Floats::new(0.2316419f32) * Floats::abs(x));
    let mut series = Floats::new(1.3302745f32) * t - Floats::new(1.8212559f32);
    series = series * t + Floats::new(1.7814779f32);
    series = series * t - Floats::new(0.35656378f32);
    series = series * t + Floats::new(0.31938154f32);
    let tail = normal_density(x) * t * series;
    if_negative(x, tail, one - tail)
}

#[cube]
impl Activator {
    /// What dropout multiplies by.
    fn mask(&self, row: usize, column: usize) -> Floats {
        let mut mask = Floats::new(self.scale);
        if self.threshold != 0 {
            let key = self.key.with(self.nodes[row]);
            let size = Wide::value();
            #[unroll]
            for place in 0..size {
                let is_kept = key.column((column * size + place) as u32) >= self.threshold;
                mask[place] = select(is_kept, self.scale, 0.0f32);
            }
        }
        mask
    }

    pub fn forward(&self, row: usize, column: usize, input: Floats) -> Floats {
        let mut output = input;
        if self.function != NONE {
            if self.function == RELU {
                output = if_negative(input, Floats::new(0.0f32), input);
            } else if self.function == ELU {
                output = if_negative(input, Floats::exp(input) - Floats::new(1.0f32), input);
            } else if self.function == LEAKY_RELU {
                output = if_negative(input, Floats::new(LEAK) * input, input);
            } else if self.function == GELU {
                output = input * normal_below(input);
            }
            output *= self.mask(row, column);
        }
        output
    }

    /// `kept` is the result, or the input if the function needs that. The mask is drawn again.
    pub fn slope(&self, row: usize, column: usize, kept: Floats) -> Floats {
        let zero = Floats::new(0.0f32);
        let one = Floats::new(1.0f32);
        let scale = Floats::new(self.scale);
        let is_above = kept.greater_than(zero);
        let mut slope = one;
        if self.function == RELU {
            slope = select_many(is_above, scale, zero);
        } else {
            if self.function == ELU {
                slope = select_many(is_above, one, kept / scale + one);
            } else if self.function == LEAKY_RELU {
                slope = select_many(is_above, one, Floats::new(LEAK));
            } else if self.function == GELU {
                slope = normal_below(kept) + kept * normal_density(kept);
            }
            slope *= self.mask(row, column);
        }
        slope
    }
}

operand! {
    /// Where a kernel puts its rows. The last term of a sum also finishes it, which saves a pass.
    struct Sink, SinkTo {
        values: Array<Floats>,
        /// In vectors.
        width: usize,
        /// In this many of the first rows, what is there already is added.
        filled_rows: usize,
        bias: Array<Floats>,
        has_bias: u32,
        activator: Activator,
    }
}

impl SinkTo {
    /// Only stores.
    pub fn plain(gpu: &Gpu, values: &Words, width: usize) -> Self {
        let (bias, activator) = (gpu.optional(None), ActivatorOf::new(gpu, None));
        Self { values: values.write(), width, filled_rows: 0, bias, has_bias: 0, activator }
    }
}

#[cube]
impl Sink {
    pub fn put(&mut self, row: usize, column: usize, term: Floats) {
        let at = row * self.width + column;
        let mut sum = term;
        if row < self.filled_rows {
            sum += self.values[at];
        }
        if self.has_bias != 0 {
            sum += self.bias[column];
        }
        self.values[at] = self.activator.forward(row, column, sum);
    }
}
