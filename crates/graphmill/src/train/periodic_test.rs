//! `--test-every`: the test score of the current model. It is only ever reported, so that the test
//! labels have no say in which model is kept.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::goal::{Goal, NodeGoal, judged};
use super::plan::TrainingPlan;
use crate::infer::Evaluation;
use crate::task::links::LinkExamples;
use crate::{Error, Result};

pub(crate) struct PeriodicTest<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    every: u32,
    tested: Tested<'a, D>,
}

enum Tested<'a, D: Device> {
    Nodes(Box<Evaluation<'a, D>>),
    Links(&'a LinkExamples<'a>),
}

impl<'a, D: Device> PeriodicTest<'a, D> {
    pub fn new(plan: &'a TrainingPlan<'a, D>, every: u32) -> Result<Self> {
        let lacks = |what| Error::usage(format!("--test-every needs {what}, and there are none"));
        let tested = match &plan.goal {
            Goal::Nodes(NodeGoal { task, .. }) => {
                if !task.examples(Split::Test)?.iter().any(|&example| task.is_labelled(example)) {
                    return Err(lacks("labelled test nodes"));
                }
                Tested::Nodes(Box::new(plan.evaluation(&**task, &[Split::Test])?))
            }
            Goal::Links(examples) if examples.links.stored.pairs(Split::Test).is_empty() => {
                return Err(lacks("test pairs"));
            }
            Goal::Links(examples) => Tested::Links(examples),
        };
        Ok(Self { plan, every, tested })
    }

    /// The exact score of `model`, if a test is due after this `epoch`.
    pub fn score_after(&self, epoch: u32, model: &Model<D>) -> Result<Option<f64>> {
        if !epoch.is_multiple_of(self.every) {
            return Ok(None);
        }
        match &self.tested {
            Tested::Nodes(evaluation) => evaluation.score(model, "testing"),
            Tested::Links(examples) => {
                let metric = self.plan.settings().metric;
                judged(&self.plan.bound, model, examples).score(metric, Split::Test, false)
            }
        }
    }
}
