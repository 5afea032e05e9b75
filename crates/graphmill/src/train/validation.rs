//! The validation score and loss of a model in training, exact or from sampled neighbours.

use graphmill_base::{Key, Purpose};
use graphmill_batches::{Epochs, ExampleList, Schedule};
use graphmill_dataset::Split;
use graphmill_kernels::{Block, Device};
use graphmill_models::Batch;
use graphmill_sample::{Draw, Seeds};

use super::goal::{Goal, NodeGoal, judged};
use super::plan::TrainingPlan;
use super::trainer::Trainer;
use super::validation_tally::{Validated, ValidationTally};
use crate::Result;
use crate::batch::Loans;
use crate::batch::{BatchFeatures, BatchLoader, BatchSource, ReadyBatch, Resident, fetch};
use crate::config::Eval;
use crate::infer::Evaluation;
use crate::run::ModelState;
use crate::task::links::LinkExamples;
use crate::task::{Objective, Task};

/// How a run is validated.
pub(crate) enum Validation<'a, D: Device> {
    Nodes {
        task: &'a dyn Task,
        objective: Box<dyn Objective + 'a>,
        /// As in the final test. Without it, validation goes in batches with the
        /// fan-outs of training, and with the same sample each time.
        exact: Option<Box<Evaluation<'a, D>>>,
    },
    /// Always with every neighbour. What is sampled there is the pairs.
    Links { examples: &'a LinkExamples<'a>, is_sampled: bool },
}

impl<'a, D: Device> Validation<'a, D> {
    /// `None` if the run is never validated.
    pub fn of(plan: &'a TrainingPlan<'a, D>) -> Result<Option<Self>> {
        let Some(eval) = plan.settings().eval else { return Ok(None) };
        let is_sampled = eval == Eval::Sampled;
        Ok(Some(match &plan.goal {
            Goal::Nodes(NodeGoal { task, .. }) => {
                let is_as_in_the_test = !is_sampled || plan.bound.history.is_some();
                let exact = is_as_in_the_test.then(|| plan.evaluation(&**task, &[Split::Valid]));
                let exact = exact.transpose()?.map(Box::new);
                Self::Nodes { task: &**task, objective: task.objective(plan.settings())?, exact }
            }
            Goal::Links(examples) => Self::Links { examples, is_sampled },
        }))
    }

    /// What the trainer's model gets, on every rank.
    pub fn run(&self, trainer: &mut Trainer<'_, D>) -> Result<Validated> {
        let plan = trainer.plan;
        match self {
            Self::Nodes { task, objective, exact } => {
                let mut tally = ValidationTally::new(plan.context, &**objective, plan.scorer());
                if let Some(evaluation) = exact {
                    let add = |_, example, output: &[f32]| tally.add(example, output);
                    evaluation.for_each(&trainer.state.model, "validating", add)?;
                } else {
                    tally_sampled(trainer, *task, &mut tally)?;
                }
                plan.context.ranks().asking_first(|| tally.finish())
            }
            Self::Links { examples, is_sampled } => {
                let judged = judged(&plan.bound, &trainer.state.model, examples);
                let score = judged.score(plan.settings().metric, Split::Valid, *is_sampled)?;
                Ok(Validated { score, loss: None })
            }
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
        self.plan.goal.meaning().seeds(self.schedule.share(number, self.draw(number)))
    }

    /// One step for all batches: a node's sample then does not depend on the batch size.
    fn draw(&self, _: u64) -> Draw {
        Draw { key: Key::new(Purpose::Validate, self.plan.settings().seed), step: 0 }
    }

    fn fetch(&self, _: u64, first: &Block<D>) -> Result<Self::Rows> {
        fetch(&self.plan.bound, self.resident, first, None)
    }
}

fn tally_sampled<D: Device>(
    trainer: &mut Trainer<'_, D>,
    task: &dyn Task,
    tally: &mut ValidationTally<'_>,
) -> Result {
    let Trainer { plan, state: ModelState { model, .. }, workspace, resident, .. } = trainer;
    let TrainingPlan { context, device, ref bound, .. } = **plan;
    let pass = Epochs {
        examples: ExampleList::Listed(task.examples(Split::Valid)?),
        batching: context.ranks().batching(plan.settings().batch_size, false),
        shuffle: false,
        ..plan.epochs()
    };
    let batches =
        ValidationBatches { plan, resident: resident.as_deref(), schedule: pass.schedule(0) };
    let count = batches.schedule.batches();
    let sampler = plan.sampler();
    let loader = BatchLoader::new(bound, &*sampler, model, None).with_resident(batches.resident);
    loader.for_each(0..count, &batches, |ReadyBatch { number, blocks, rows, .. }| {
        let own_outputs = context.compute(|| -> Result<_> {
            let mut batch = Batch { blocks, features: rows };
            // Without gradients, there is nothing to repay.
            Loans::take(bound, model, &mut batch)?;
            Ok(device.download(workspace.forward(device, model, &batch, None)?)?)
        })?;
        bound.check_output(&own_outputs)?;
        let outputs = context.ranks().all().gather(&own_outputs).concat();
        let rows = outputs.chunks_exact(task.output_width());
        for (&example, output) in batches.schedule.global(number).iter().zip(rows) {
            tally.add(example, output)?;
        }
        context.advance("validating", number + 1, count, None)?;
        context.check_stop_together()
    })?;
    Ok(())
}
