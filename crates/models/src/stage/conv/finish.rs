//! What turns one destination type's sum into its result: the normalisation, the activation and dropout.

use graphmill_kernels::{Activation, Combine, Device, Result, WeightGradient};

use crate::stage::{Operands, ParameterId, own};

/// How the gradient of a result arrives: as a sum from the later stage, or else in its place.
pub(super) struct Incoming<'a, D: Device> {
    pub gradient: Option<Combine<'a, D>>,
    pub activation: Option<Activation<'a, D>>,
}

/// The gradients that the backward pass fills in.
pub(super) struct Wanted<'a, D: Device> {
    pub weights: Vec<WeightGradient<'a, D>>,
    pub bias: Option<&'a mut D::Buffer>,
    /// Those of the normalisation's weight and bias.
    pub affine: Option<[&'a mut D::Buffer; 2]>,
}

#[derive(Default)]
pub(super) struct Finish<B> {
    pub norm: Option<[ParameterId; 2]>,
    before_norm: B,
    /// Kept in training, if the slope of the activation cannot be told from its result.
    before_activation: B,
    /// Room for the result's gradient, where that cannot be computed in its place.
    spare: B,
}

impl<B: Default> Finish<B> {
    pub fn new(norm: Option<[ParameterId; 2]>) -> Self {
        Self { norm, ..Self::default() }
    }

    /// Computes `sum`, with the normalisation before its activation.
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        mut sum: Combine<'_, D>,
        is_training: bool,
        result: &mut B,
    ) -> Result {
        let Operands { device, weights, .. } = *operands;
        let Combine { rows, width, .. } = sum;
        let postponed = sum.activation.take_if(|it| is_training && it.function.needs_input());
        let out = if postponed.is_some() { &mut self.before_activation } else { &mut *result };
        match self.norm {
            Some(affine) => {
                let activation = sum.activation.take().unwrap_or(Activation::NONE);
                device.combine(sum, &mut self.before_norm)?;
                let affine = affine.map(|id| &weights[id]);
                device.layer_norm(&self.before_norm, affine, activation, out)?;
            }
            None => device.combine(sum, out)?,
        }
        if postponed.is_some() {
            let kept = Combine::sum(rows, width, vec![own(&self.before_activation)]);
            device.combine(Combine { activation: postponed, ..kept }, result)?;
        }
        Ok(())
    }

    /// Replaces `result` by the gradient of the sum, and fills in what is `wanted` in the same pass.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        incoming: Incoming<'_, D>,
        result: &mut B,
        wanted: Wanted<'_, D>,
    ) -> Result {
        let device = operands.device;
        let Wanted { weights, bias, affine } = wanted;
        let (gradient, activation) = match (incoming.gradient, incoming.activation) {
            (None, _) => return device.combine_backward(result, None, weights, bias),
            (Some(gradient), None) => {
                device.combine(gradient, result)?;
                return device.combine_backward(result, None, weights, bias);
            }
            (Some(gradient), Some(activation)) => (gradient, activation),
        };
        if activation.function.needs_input() {
            std::mem::swap(result, &mut self.before_activation);
        }
        let Some(([weight, _], affine)) = self.norm.zip(affine) else {
            let buffers = [result, &mut self.spare];
            return device.chain_backward(gradient, activation, buffers, weights, bias);
        };
        device.combine(gradient, &mut self.spare)?;
        device.layer_norm_backward(
            &mut self.spare,
            (activation, result),
            &self.before_norm,
            &operands.weights[weight],
            affine,
        )?;
        std::mem::swap(result, &mut self.spare);
        device.combine_backward(result, None, weights, bias)
    }
}
