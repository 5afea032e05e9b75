//! The batches of one epoch of training: their seed nodes, features and targets.

use std::sync::{Mutex, PoisonError};

use graphmill_batches::{Epochs, Schedule, Scout};
use graphmill_features::{Hits, Lookahead};
use graphmill_kernels::{Block, Device};
use graphmill_sample::{Draw, Sampler, Seeds};

use super::plan::TrainingPlan;
use super::step::Step;
use crate::batch::{BatchFeatures, BatchSource, InTraining, ReadyBatch, Resident, fetch};
use crate::task::Objective;
use crate::{Error, Result};

/// What a step needs beside its blocks.
pub(crate) struct TrainingRows<D: Device> {
    pub features: BatchFeatures<D>,
    /// A row for each of this rank's examples.
    pub targets: D::Buffer,
    /// Those of the cache in front of the disk, in fetching the features.
    pub hits: Hits,
}

/// A batch that is ready for a step. Its number is that of the step.
pub(crate) type TrainingBatch<D> = ReadyBatch<D, TrainingRows<D>>;

/// The batches of the steps of one epoch.
pub(crate) struct EpochBatches<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    objective: &'a dyn Objective,
    resident: Option<&'a dyn Resident<D>>,
    epochs: Epochs<'a>,
    schedule: Schedule,
    /// Only the one thread that reads the disk takes it.
    scout: Mutex<Scout<'a, Error>>,
}

impl<'a, D: Device> EpochBatches<'a, D> {
    /// For the epoch that `step` lies in.
    pub fn around(
        step: u64,
        plan: &'a TrainingPlan<'a, D>,
        objective: &'a dyn Objective,
        sampler: &'a dyn Sampler,
        resident: Option<&'a dyn Resident<D>>,
    ) -> Self {
        let epochs = plan.epochs();
        let schedule = epochs.schedule(epochs.epoch_of(step));
        Self { plan, objective, resident, epochs, schedule, scout: Mutex::new(plan.scout(sampler)) }
    }

    /// What is known of the step of `batch` before it is taken.
    pub fn step_of(&self, batch: &TrainingBatch<D>) -> Step<'_> {
        let examples = self.schedule.global(self.epochs.batch_of(batch.number));
        Step {
            number: batch.number,
            examples,
            own_examples: self.own_examples(batch.number).len(),
            weight: self.objective.weight(examples),
            input_nodes: batch.blocks[0].sources.iter().sum(),
            hits: batch.rows.hits,
            ..Step::default()
        }
    }

    fn own_examples(&self, step: u64) -> &[u32] {
        self.schedule.own(self.epochs.batch_of(step))
    }
}

impl<D: Device> BatchSource<D> for EpochBatches<'_, D> {
    type Rows = TrainingRows<D>;

    fn seeds(&self, step: u64) -> Seeds {
        self.plan
            .task
            .meaning()
            .seeds(self.schedule.share(self.epochs.batch_of(step), self.draw(step)))
    }

    fn draw(&self, step: u64) -> Draw {
        self.epochs.draw(step)
    }

    fn fetch(&self, step: u64, first: &Block<D>) -> Result<Self::Rows> {
        let bound = &self.plan.bound;
        let scout = || self.scout.lock().unwrap_or_else(PoisonError::into_inner);
        let lookahead = Lookahead {
            step,
            end: self.plan.last_step(),
            input_nodes: &mut |later| scout().input_nodes(later),
        };
        let examples = self.schedule.global(self.epochs.batch_of(step));
        let features =
            fetch(bound, self.resident, first, Some(InTraining { lookahead, examples }))?;

        let width = self.plan.task.output_width();
        let mut targets = D::Buffer::default();
        bound.device.upload(
            &self.objective.targets(self.own_examples(step)),
            width,
            &mut targets,
        )?;
        Ok(TrainingRows { features, targets, hits: bound.inputs.store.take_disk_hits() })
    }
}
