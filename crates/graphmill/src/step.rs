//! The arithmetic of one batch: forward, backward, the sum over ranks, and the update.

use graphmill_kernels::{Block, Device};
use graphmill_models::{Batch, Noise, Role};
use graphmill_sample::{Key, Purpose};

use crate::inputs::Loaded;
use crate::results::timed;
use crate::shards::Loans;
use crate::trainer::Trainer;
use crate::{Profile, Result};

/// What a batch has fetched ahead.
pub(crate) struct Fetched<D: Device> {
    pub features: Vec<Option<Loaded<D>>>,
    /// Its input nodes, if it has yet to borrow their embeddings.
    pub nodes: Vec<Vec<u32>>,
}

impl<D: Device> Trainer<'_, D> {
    fn complete(&self, blocks: Vec<Block<D>>, fetched: Fetched<D>) -> Result<(Batch<D>, Loans)> {
        let mut batch = Batch { blocks, features: fetched.features };
        let loans = Loans::take(&self.setup.problem, &self.model, &fetched.nodes, &mut batch)?;
        Ok((batch, loans))
    }

    /// On rank 0, the logits of all ranks' seed nodes.
    fn gathered(&self, logits: &[f32]) -> Vec<f32> {
        self.setup.problem.context.ranks().all().gather(logits).concat()
    }

    /// The logits of a batch of validation, [`gathered`](Self::gathered).
    pub fn forward(&mut self, blocks: Vec<Block<D>>, fetched: Fetched<D>) -> Result<Vec<f32>> {
        let problem = &self.setup.problem;
        let logits = problem.context.compute(|| -> Result<_> {
            let (batch, _) = self.complete(blocks, fetched)?;
            let logits = self.workspace.forward(problem.device, &self.model, &batch, None)?;
            Ok(problem.device.download(logits)?)
        })?;
        problem.check_output(&logits)?;
        Ok(self.gathered(&logits))
    }

    /// Returns the [`gathered`](Self::gathered) logits and the summed loss of all ranks. The weights
    /// stay as they were if that is not finite. `weight` is that of the global batch.
    pub fn step(
        &mut self,
        number: u64,
        (blocks, fetched): (Vec<Block<D>>, Fetched<D>),
        (targets, weight): (&D::Buffer, f64),
        profile: &mut Profile,
    ) -> Result<(Vec<f32>, f64)> {
        let (setup, problem) = (self.setup, &self.setup.problem);
        let (context, device, settings) = (problem.context, problem.device, setup.settings());
        let key = Key::new(Purpose::Dropout, settings.seed).with(number);
        let noise = Noise { dropout: settings.dropout as f32, key };
        let (batch, loans, logits, losses) = context.compute(|| -> Result<_> {
            let (batch, loans) = self.complete(blocks, fetched)?;
            let Self { model, workspace, .. } = self;
            let (logits, losses) = timed(&mut profile.forward, || -> Result<_> {
                let logits =
                    device.download(workspace.forward(device, model, &batch, Some(noise))?)?;
                let scale = weight.recip() as f32;
                let losses =
                    workspace.loss(device, model, setup.objective.loss(), targets, scale)?;
                Ok((logits, device.download(losses)?))
            })?;
            timed(&mut profile.backward, || workspace.backward(device, model, &batch, noise))?;
            Ok((batch, loans, logits, losses))
        })?;

        // Ranks wait for each other here, off the pool, whose threads can sample meanwhile.
        let loss = context.ranks().total(losses.into_iter().map(f64::from).sum());
        if !loss.is_finite() {
            let (step, epoch) = (number + 1, number / setup.steps_per_epoch() + 1);
            let what = if loss.is_nan() { "NaN" } else { "infinite" };
            return Err(problem
                .diverged(&format!("the loss turned {what} at step {step}, in epoch {epoch}")));
        }
        let logits = self.gathered(&logits);
        context.compute(|| {
            let own_rows = self.sum_gradients(loans)?;
            let (rows, gradients) =
                (own_rows.as_ref().unwrap_or(&batch.blocks[0].nodes), self.workspace.gradients());
            timed(&mut profile.update, || {
                self.adam.step(device, &mut self.model, rows, gradients, number)
            })?;
            Ok((logits, loss))
        })
    }

    /// If there are several ranks, adds up their gradients, and returns the embeddings' rows to update.
    fn sum_gradients(&mut self, loans: Loans) -> Result<Option<Vec<D::Index>>> {
        let Self { setup, model, workspace, summands, .. } = self;
        let Some(owners) = setup.problem.owners() else { return Ok(None) };
        let (device, gradients) = (setup.problem.device, workspace.gradients());
        let (mut spans, mut end) = (Vec::new(), 0);
        for (id, it) in model.parameters().iter().enumerate().filter(|it| it.1.role == Role::Dense)
        {
            spans.push((id, it.width(), end..end + it.size()));
            end += it.size();
        }
        summands.resize(end, 0.0);
        for (id, _, span) in spans.clone() {
            device.download_into(&gradients[id], &mut summands[span])?;
        }
        owners.ranks.sum(summands);
        for (id, width, span) in spans {
            device.upload(&summands[span], width, &mut gradients[id])?;
        }
        loans.repay(&setup.problem, owners, model, gradients).map(Some)
    }
}
