//! `--test-every`: the test score of the current model. It is only ever reported, so that the test
//! labels have no say in which model is kept.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::plan::TrainingPlan;
use crate::infer::Evaluation;
use crate::{Error, Result};

pub(crate) struct PeriodicTest<'a, D: Device> {
    every: u32,
    evaluation: Evaluation<'a, D>,
}

impl<'a, D: Device> PeriodicTest<'a, D> {
    pub fn new(plan: &'a TrainingPlan<'a, D>, every: u32) -> Result<Self> {
        let examples = plan.task.examples(Split::Test)?;
        if !examples.iter().any(|&example| plan.task.is_labelled(example)) {
            return Err(Error::usage("--test-every needs labelled test nodes, and there are none"));
        }
        Ok(Self { every, evaluation: plan.evaluation(&[Split::Test])? })
    }

    /// The exact score of `model`, if a test is due after this `epoch`.
    pub fn score_after(&self, epoch: u32, model: &Model<D>) -> Result<Option<f64>> {
        if !epoch.is_multiple_of(self.every) {
            return Ok(None);
        }
        self.evaluation.score(model, "testing")
    }
}
