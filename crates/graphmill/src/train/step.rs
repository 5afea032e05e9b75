//! The arithmetic of one batch: forward, backward, the sum over ranks, and the update.

use graphmill_kernels::{Block, Device};
use graphmill_models::{Batch, Noise, Role};
use graphmill_sample::{Key, Purpose};

use super::trainer::{Step, Trainer};
use super::unread::Results;
use crate::Result;
use crate::data::{Loaded, Loans};
use crate::runtime::{Profile, timed};

/// The features of a batch, per node type.
type Fetched<D> = Vec<Option<Loaded<D>>>;

impl<'a, D: Device> Trainer<'a, D> {
    fn complete(&self, blocks: Vec<Block<D>>, fetched: Fetched<D>) -> Result<(Batch<D>, Loans)> {
        let mut batch = Batch { blocks, features: fetched };
        let loans = Loans::take(&self.setup.problem, &self.model, &mut batch)?;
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

    /// Queues a step, and the copy of its results. `weight` is that of the global batch.
    pub fn step(
        &mut self,
        number: u64,
        (blocks, fetched): (Vec<Block<D>>, Fetched<D>),
        (targets, weight): (&D::Buffer, f64),
        profile: &mut Profile,
    ) -> Result<Results<'a>> {
        let (setup, problem) = (self.setup, &self.setup.problem);
        let (context, device, settings) = (problem.context, problem.device, setup.settings());
        let key = Key::new(Purpose::Dropout, settings.seed).with(number);
        let (noise, scale) =
            (Noise { dropout: settings.dropout as f32, key }, weight.recip() as f32);
        let (batch, loans) = context.compute(|| -> Result<_> {
            let (batch, loans) = self.complete(blocks, fetched)?;
            let Self { model, workspace, .. } = self;
            timed(&mut profile.forward, || {
                workspace.forward(device, model, &batch, Some(noise))?;
                workspace.loss(device, model, setup.objective.loss(), targets, scale).map(drop)
            })?;
            timed(&mut profile.backward, || workspace.backward(device, model, &batch, noise))?;
            Ok((batch, loans))
        })?;
        // Ranks wait for each other here, off the pool, whose threads can sample meanwhile.
        context.ranks().all().any(false);
        context.compute(|| {
            let own_rows = self.sum_gradients(loans)?;
            let (rows, gradients) =
                (own_rows.as_ref().unwrap_or(&batch.blocks[0].nodes), self.workspace.gradients());
            timed(&mut profile.update, || {
                self.adam.step(device, &mut self.model, rows, gradients, number)
            })?;
            let [logits, losses] = self.workspace.take_logits_and_losses();
            Ok(Results {
                logits: device.start_download(logits)?,
                losses: device.start_download(losses)?,
            })
        })
    }

    /// Fills in `step` with the logits and the summed loss of all ranks, and refuses one that is not finite.
    pub fn read(&self, step: &mut Step<'_>, Results { logits, losses }: Results<'_>) -> Result {
        let problem = &self.setup.problem;
        let own = losses.read()?.into_iter().map(f64::from).sum();
        step.loss = problem.context.ranks().total(own);
        if !step.loss.is_finite() {
            let (number, epoch) = (step.number + 1, step.number / self.setup.steps_per_epoch() + 1);
            let what = if step.loss.is_nan() { "NaN" } else { "infinite" };
            return Err(problem
                .diverged(&format!("the loss turned {what} at step {number}, in epoch {epoch}")));
        }
        step.logits = self.gathered(&logits.read()?);
        Ok(())
    }

    /// If there are several ranks, adds up their gradients, and returns the embeddings' rows to update.
    fn sum_gradients(&mut self, loans: Loans) -> Result<Option<Vec<D::Index>>> {
        let Self { setup, model, workspace, summands, resident, .. } = self;
        let Some(owners) = setup.problem.owners() else { return Ok(None) };
        let (device, gradients) = (setup.problem.device, workspace.gradients());
        let dense =
            model.parameters().iter().zip(&mut *gradients).filter(|it| it.0.role == Role::Dense);
        let (shapes, mut dense): (Vec<_>, Vec<_>) = dense.unzip();
        if !resident.as_ref().map_or(Ok(false), |it| it.sum(&mut dense))? {
            summands.resize(shapes.iter().map(|it| it.size()).sum(), 0.0);
            let mut rest = summands.as_mut_slice();
            for (shape, gradient) in shapes.iter().zip(&dense) {
                device.download_into(
                    gradient,
                    rest.split_off_mut(..shape.size()).expect("they add up"),
                )?;
            }
            owners.ranks.sum(summands);
            let mut rest = summands.as_slice();
            for (shape, gradient) in shapes.iter().zip(dense) {
                device.upload(
                    rest.split_off(..shape.size()).expect("they add up"),
                    shape.width(),
                    gradient,
                )?;
            }
        }
        loans.repay(&setup.problem, owners, model, gradients).map(Some)
    }
}
