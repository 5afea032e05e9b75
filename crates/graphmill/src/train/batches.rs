//! The batches of one epoch of training: their seed nodes, features and targets.

use std::sync::{Mutex, PoisonError};

use graphmill_features::Hits;
use graphmill_kernels::{Block, Device};
use graphmill_sample::{BlockBuilder, Sampler};

use super::plan::TrainingPlan;
use super::step::Step;
use crate::Result;
use crate::batch::{
    BatchFeatures, BatchSource, ReadyBatch, Resident, SampleRequest, Schedule, fetch,
};
use crate::task::Objective;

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
    sampler: &'a dyn Sampler,
    resident: Option<&'a dyn Resident<D>>,
    schedule: Schedule<'a, D>,
    /// Made when a cache first asks about a later step.
    scout: Mutex<Option<Scout<'a, D>>>,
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
        let schedule = plan.schedule(step / plan.steps_per_epoch());
        Self { plan, objective, sampler, resident, schedule, scout: Mutex::new(None) }
    }

    /// What is known of the step of `batch` before it is taken.
    pub fn step_of(&self, batch: &TrainingBatch<D>) -> Step<'_> {
        let examples = self.schedule.global(self.place_in_epoch(batch.number));
        Step {
            number: batch.number,
            examples,
            weight: self.objective.weight(examples),
            input_nodes: batch.blocks[0].sources.iter().sum(),
            hits: batch.rows.hits,
            ..Step::default()
        }
    }

    fn place_in_epoch(&self, step: u64) -> u64 {
        step % self.plan.steps_per_epoch()
    }

    /// The nodes of each type that a later `step` will read, unless training ends before it.
    fn foresee(&self, step: u64) -> Result<Option<Vec<Vec<u32>>>> {
        let mut scout = self.scout.lock().unwrap_or_else(PoisonError::into_inner);
        scout.get_or_insert_with(|| Scout::new(self.plan, self.sampler)).input_nodes(step)
    }
}

impl<D: Device> BatchSource<D> for EpochBatches<'_, D> {
    type Rows = TrainingRows<D>;

    fn request(&self, step: u64) -> SampleRequest<'_> {
        self.schedule.request(self.place_in_epoch(step), self.plan.draw(step))
    }

    fn fetch(&self, step: u64, first: &Block<D>) -> Result<Self::Rows> {
        let bound = &self.plan.bound;
        let mut foresee = |later| self.foresee(later);
        let features = fetch(bound, self.resident, first, Some((step, &mut foresee)))?;

        let examples = self.schedule.own(self.place_in_epoch(step));
        let width = self.plan.task.output_width();
        let mut targets = D::Buffer::default();
        bound.device.upload(&self.objective.targets(examples), width, &mut targets)?;
        Ok(TrainingRows { features, targets, hits: bound.inputs.take_hits() })
    }
}

/// Samples later steps for the cache, which keeps the rows that will be read soonest.
struct Scout<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    builder: BlockBuilder<'a>,
    /// The epoch that it last looked into, with its schedule.
    epoch: Option<(u64, Schedule<'a, D>)>,
}

impl<'a, D: Device> Scout<'a, D> {
    fn new(plan: &'a TrainingPlan<'a, D>, sampler: &'a dyn Sampler) -> Self {
        Self { plan, builder: BlockBuilder::new(&plan.bound.graph, sampler, false), epoch: None }
    }

    fn input_nodes(&mut self, step: u64) -> Result<Option<Vec<Vec<u32>>>> {
        let plan = self.plan;
        if step >= plan.last_step() {
            return Ok(None);
        }
        plan.context.check_stop()?;
        let epoch = step / plan.steps_per_epoch();
        self.epoch.take_if(|(earlier, _)| *earlier != epoch);
        let (_, schedule) = self.epoch.get_or_insert_with(|| (epoch, plan.schedule(epoch)));
        let batch = step % plan.steps_per_epoch();
        let mut blocks = schedule.sample(&mut self.builder, batch, plan.draw(step))?;
        Ok(Some(blocks.swap_remove(0).nodes))
    }
}
