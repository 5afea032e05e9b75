//! Adam as `torch.optim.Adam` or `AdamW` has it, and for embeddings as `torch.optim.SparseAdam`.

use graphmill_kernels::{AdamState, AdamStep, Device, Result};

use crate::{Model, Role, Schedule};

const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// How the optimiser steps. The clipping does not touch learned embeddings.
#[derive(Clone, Copy, Debug, Default)]
pub struct AdamSettings {
    /// The full rate.
    pub learning_rate: f64,
    /// The share of it at each step.
    pub schedule: Schedule,
    /// An L2 term in the gradient, biases included.
    pub weight_decay: f64,
    /// Whether the decay shrinks the weights directly instead, as in AdamW.
    pub is_decoupled: bool,
    /// Whether it also acts on the rows of learned embeddings that a batch has read.
    pub decays_embeddings: bool,
    /// The largest norm that all gradients together may have.
    pub clip_norm: Option<f32>,
}

/// The optimiser's state.
pub struct Adam<D: Device> {
    settings: AdamSettings,
    /// Per parameter, the running means of the gradient and of its square.
    pub moments: Vec<[D::Buffer; 2]>,
}

impl<D: Device> Adam<D> {
    /// Before its first step.
    pub fn new(device: &D, model: &Model<D>, settings: AdamSettings) -> Result<Self> {
        let zeros = |it: &crate::Parameter| device.zeros(it.rows(), it.width());
        let moments = model
            .parameters
            .iter()
            .map(|it| Ok([zeros(it)?, zeros(it)?]))
            .collect::<Result<_>>()?;
        Ok(Self { settings, moments })
    }

    /// Takes step number `step`, counted from 0, with `gradients`. An embedding's has a row
    /// for each of its node type's `rows`.
    pub fn step(
        &mut self,
        device: &D,
        model: &mut Model<D>,
        rows: &[D::Index],
        gradients: &mut [D::Buffer],
        step: u64,
    ) -> Result {
        let AdamSettings { weight_decay, is_decoupled, schedule, .. } = self.settings;
        if let Some(limit) = self.settings.clip_norm {
            let all = model.parameters.iter().zip(&mut *gradients);
            let dense = all.filter(|(parameter, _)| parameter.role == Role::Dense);
            device.clip(dense.map(|(_, gradient)| gradient).collect(), limit)?;
        }

        let rate = self.settings.learning_rate * schedule.share(step);
        let [first, second] = BETAS.map(|beta| 1.0 - beta.powf(step as f64 + 1.0));
        let dense = AdamStep {
            step_size: (rate / first) as f32,
            correction: second.sqrt() as f32,
            epsilon: EPSILON as f32,
            weight_decay: if is_decoupled { 0.0 } else { weight_decay as f32 },
            shrink: if is_decoupled { (1.0 - rate * weight_decay) as f32 } else { 1.0 },
            rates: BETAS.map(|beta| (1.0 - beta) as f32),
        };
        // SparseAdam adds epsilon before it corrects the second moment, not after.
        let epsilon = (EPSILON / second.sqrt()) as f32;
        let mut sparse = AdamStep { epsilon, ..dense };
        if !self.settings.decays_embeddings {
            sparse = AdamStep { weight_decay: 0.0, shrink: 1.0, ..sparse };
        }
        let state = model.values.iter_mut().zip(&mut self.moments);
        let mut whole = Vec::new();
        for ((parameter, gradient), (value, [mean, square])) in
            model.parameters.iter().zip(&*gradients).zip(state)
        {
            let parameter_and_moments = [value, mean, square];
            match parameter.role {
                Role::Dense => whole.push(AdamState { gradient, parameter_and_moments }),
                Role::Embedding(node_type) => {
                    device.adam(sparse, gradient, Some(&rows[node_type]), parameter_and_moments)?;
                }
                Role::Unused => {}
            }
        }
        device.adam_for_all(dense, whole)
    }
}
