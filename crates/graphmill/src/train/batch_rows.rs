//! The batches of one epoch of training: their seed nodes, features and targets.

use std::sync::{Mutex, PoisonError};

use graphmill_batches::{Epochs, Schedule, Scout, Share};
use graphmill_features::{Hits, Lookahead};
use graphmill_kernels::{Block, Device};
use graphmill_sample::{Draw, Sampler, Seeds};

use super::goal::{Targets, Teacher};
use super::plan::TrainingPlan;
use super::step::Step;
use crate::batch::{BatchFeatures, BatchSource, InTraining, ReadyBatch, Resident, fetch};
use crate::{Error, Result};

/// What a step needs beside its blocks.
pub(crate) struct TrainingRows<D: Device> {
    pub features: BatchFeatures<D>,
    pub targets: Targets<D>,
    /// Those of the cache in front of the disk, in fetching the features.
    pub hits: Hits,
}

/// A batch that is ready for a step. Its number is that of the step.
pub(crate) type TrainingBatch<D> = ReadyBatch<D, TrainingRows<D>>;

/// The batches of the steps of one epoch.
pub(crate) struct EpochBatches<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    teacher: &'a Teacher<'a>,
    resident: Option<&'a dyn Resident<D>>,
    epochs: Epochs<'a>,
    schedule: &'a Schedule,
    /// Only the one thread that reads the disk takes it.
    scout: Mutex<Scout<'a, Error>>,
}

impl<'a, D: Device> EpochBatches<'a, D> {
    /// For the epoch that has this `schedule`.
    pub fn new(
        schedule: &'a Schedule,
        plan: &'a TrainingPlan<'a, D>,
        teacher: &'a Teacher<'a>,
        sampler: &'a dyn Sampler,
        resident: Option<&'a dyn Resident<D>>,
    ) -> Self {
        let epochs = plan.epochs();
        Self { plan, teacher, resident, epochs, schedule, scout: Mutex::new(plan.scout(sampler)) }
    }

    /// What is known of the step of `batch` before it is taken.
    pub fn step_of(&self, batch: &TrainingBatch<D>) -> Step<'_> {
        let Share { all: examples, own, .. } = self.share(batch.number);
        Step {
            number: batch.number,
            examples,
            own_examples: own.len(),
            weight: self.teacher.weight(examples),
            input_nodes: batch.blocks[0].sources.iter().sum(),
            hits: batch.rows.hits,
            ..Step::default()
        }
    }

    fn share(&self, step: u64) -> Share<'_> {
        self.schedule.share(self.epochs.batch_of(step), self.epochs.draw(step))
    }
}

impl<D: Device> BatchSource<D> for EpochBatches<'_, D> {
    type Rows = TrainingRows<D>;

    fn seeds(&self, step: u64) -> Seeds {
        self.plan.goal.meaning().seeds(self.share(step))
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
        let share = self.share(step);
        let training = InTraining { lookahead, examples: share.all };
        let features = fetch(bound, self.resident, first, Some(training))?;
        let targets = self.teacher.targets(bound, share)?;
        Ok(TrainingRows { features, targets, hits: bound.inputs.store.take_disk_hits() })
    }
}
