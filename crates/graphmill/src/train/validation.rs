//! The validation score of a model in training, exact or from sampled neighbours.

use graphmill_base::{Key, Purpose};
use graphmill_batches::{Epochs, Schedule};
use graphmill_dataset::Split;
use graphmill_kernels::{Block, Device};
use graphmill_models::Batch;
use graphmill_sample::{Draw, Seeds};

use super::loans::Loans;
use super::plan::TrainingPlan;
use super::trainer::Trainer;
use crate::Result;
use crate::batch::{BatchFeatures, BatchLoader, BatchSource, ReadyBatch, Resident, fetch};
use crate::config::Eval;
use crate::infer::Evaluation;
use crate::run::ModelState;

/// How a run is validated.
pub(crate) enum Validation<'a, D: Device> {
    /// With every neighbour, a layer at a time.
    Exact(Evaluation<'a, D>),
    /// In batches with the fan-outs of training, and with the same sample each time.
    Sampled,
}

impl<'a, D: Device> Validation<'a, D> {
    /// `None` if the run is never validated.
    pub fn of(plan: &'a TrainingPlan<'a, D>) -> Result<Option<Self>> {
        Ok(match plan.settings().eval {
            Some(Eval::Exact) => Some(Self::Exact(plan.evaluation(&[Split::Valid])?)),
            Some(Eval::Sampled) => Some(Self::Sampled),
            None => None,
        })
    }

    /// The score of the trainer's model, on every rank, unless the labels do not define one.
    pub fn score(&self, trainer: &mut Trainer<'_, D>) -> Result<Option<f64>> {
        match self {
            Self::Exact(evaluation) => {
                Ok(evaluation.scores(&trainer.state.model, "validating")?[0])
            }
            Self::Sampled => sampled_score(trainer),
        }
    }
}

struct ValidationBatches<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    resident: Option<&'a dyn Resident<D>>,
    schedule: Schedule,
}

impl<D: Device> BatchSource<D> for ValidationBatches<'_, D> {
    type Rows = BatchFeatures<D>;

    fn seeds(&self, number: u64) -> Seeds {
        self.plan.task.seeds(self.schedule.own(number))
    }

    /// One step for all batches: a node's sample then does not depend on the batch size.
    fn draw(&self, _: u64) -> Draw {
        Draw { key: Key::new(Purpose::Validate, self.plan.settings().seed), step: 0 }
    }

    fn fetch(&self, _: u64, first: &Block<D>) -> Result<Self::Rows> {
        fetch(&self.plan.bound, self.resident, first, None)
    }
}

fn sampled_score<D: Device>(trainer: &mut Trainer<'_, D>) -> Result<Option<f64>> {
    let Trainer { plan, state: ModelState { model, .. }, workspace, resident, .. } = trainer;
    let TrainingPlan { context, device, ref bound, .. } = **plan;
    let pass = Epochs {
        examples: plan.task.examples(Split::Valid)?,
        batching: context.ranks().batching(plan.settings().batch_size, false),
        shuffle: false,
        ..plan.epochs()
    };
    let batches =
        ValidationBatches { plan, resident: resident.as_deref(), schedule: pass.schedule(0) };
    let count = batches.schedule.batches();
    let sampler = plan.sampler();
    let loader = BatchLoader::new(bound, &*sampler, model, None).with_resident(batches.resident);
    let mut scorer = plan.scorer();
    loader.for_each(0..count, &batches, |ReadyBatch { number, blocks, rows, .. }| {
        let own_outputs = context.compute(|| -> Result<_> {
            let mut batch = Batch { blocks, features: rows };
            // Without gradients, there is nothing to repay.
            Loans::take(bound, model, &mut batch)?;
            Ok(device.download(workspace.forward(device, model, &batch, None)?)?)
        })?;
        bound.check_output(&own_outputs)?;
        let outputs = context.ranks().all().gather(&own_outputs).concat();
        scorer.add(batches.schedule.global(number), &outputs);
        context.advance("validating", number + 1, count, None)?;
        context.check_stop_together()
    })?;
    context.ranks().asking_first(|| Ok(context.compute(|| scorer.score())))
}
