//! The fused backward kernel: one pass over the gradient undoes the activation and yields the
//! gradients of the bias and of every weight.

use super::buffer::Buffer;
use super::math::add;
use super::matmul::{View, add_product, head_columns, transpose};
use super::rows::Reader;
use super::tiles::{reduce_rows, tile_rows, with_scratch};
use super::{Cpu, activation, expect, sparse};
use crate::{Activation, Result, WeightGradient};

struct Plan<'a> {
    input: Reader<'a>,
    heads: usize,
    /// The shape of one head's weight.
    outputs: usize,
    inputs: usize,
}

pub(super) fn parameter_gradients(
    cpu: &Cpu,
    gradient: &mut Buffer,
    activation: Option<(Activation<'_, Cpu>, &Buffer)>,
    weights: Vec<WeightGradient<'_, Cpu>>,
    bias: Option<&mut Buffer>,
) -> Result {
    let (rows, width) = (gradient.rows(), gradient.width());
    let bias_width = if bias.is_some() { width } else { 0 };
    let (mut plans, mut outputs) = (Vec::new(), Vec::new());
    outputs.extend(bias.map(|bias| bias.reshape(1, width)).transpose()?);
    for WeightGradient { input, heads, out } in weights {
        let mut input = Reader::new(input);
        input.sparse = input.sparse.filter(|_| heads == 1);
        expect("combine_backward", "input rows", input.rows.min(rows), rows)?;
        plans.push(Plan { input, heads, outputs: out.rows() / heads, inputs: out.width() });
        outputs.push(out.values_mut());
    }
    let most =
        tile_rows(usize::MAX, plans.iter().map(|plan| plan.input.width).fold(width, usize::max));

    reduce_rows(cpu, gradient, &mut outputs, |chunk, gradient, partial| {
        let (bias, partial) = partial.split_at_mut(bias_width);
        let step = chunk.len().div_ceil(chunk.len().div_ceil(most));
        for (first, tile) in chunk.step_by(step).zip(gradient.chunks_mut(step * width)) {
            let rows = first..first + tile.len() / width;
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (row, gradient) in rows.clone().zip(tile.chunks_exact_mut(width)) {
                        if let Some((activation, output)) = activation {
                            activation::backward(activation, row, output.row(row), gradient);
                        }
                        add(bias, gradient);
                    }
                },
            );
            let mut rest = &mut *partial;
            for &Plan { ref input, heads, outputs, inputs } in &plans {
                let (sums, later) = rest.split_at_mut(heads * outputs * inputs);
                rest = later;
                if let Some(values) = input.sparse {
                    sparse::add_gradient(cpu, (input, values), rows.clone(), (tile, width), sums);
                    continue;
                }
                with_scratch(|scratch| {
                    let values = input.span(cpu, rows.clone(), &mut scratch.tile)?;
                    for (head, sums) in sums.chunks_mut(outputs * inputs).enumerate() {
                        let left = View::columns(tile, width, head_columns(width, outputs, head));
                        let right = View::columns(
                            values,
                            input.width,
                            head_columns(input.width, inputs, head),
                        );
                        add_product(sums, inputs, 0, left.transposed(), right);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    })?;
    // A sparse input adds to a line per input column, which is the weight's transpose.
    for (plan, out) in plans.iter().rev().zip(outputs.into_iter().rev()) {
        if plan.input.sparse.is_some() {
            let by_input = out.to_vec();
            transpose(&by_input, plan.outputs, out);
        }
    }
    Ok(())
}
