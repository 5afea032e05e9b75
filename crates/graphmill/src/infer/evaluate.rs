//! Exact scores of a trained model.

use std::path::Path;

use graphmill_dataset::{Split, Task};
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::layerwise::Inference;
use crate::data::Problem;
use crate::run::{Record, StoredRun};
use crate::runtime::{Context, Outcome, check_for_inference, on_device};
use crate::{Error, Result};

/// Scores the model in `run` on the validation and test nodes of `data`, with every neighbour.
/// By default that is the data it was trained on.
pub fn evaluate(context: &Context, run: &Path, data: Option<&Path>) -> Result<Outcome> {
    check_for_inference(context)?;
    let run = StoredRun::open(context, run)?;
    on_device!(context, |device| evaluate_on(context, device, &run, data))
}

fn evaluate_on<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    data: Option<&Path>,
) -> Result<Outcome> {
    let data = run.open_data(context, data)?;
    let problem = Problem::new(context, device, &data.dataset, &run.record)?;
    let Some(task) = data.dataset.task() else {
        return Err(Error::in_file(
            &data.origin,
            "the graph has no labels to score against; use predict",
        ));
    };
    run.record.check_labels(&data, task)?;
    let splits = [Split::Valid, Split::Test];
    let evaluation = Evaluation::new(&problem, &run.record, task, &splits)?;
    let model = run.load_model(&problem)?;
    let purpose = format!("the metric {}", run.record.settings.metric);
    context.ranks().agree(problem.require_memory(evaluation.inference.reserved, &purpose))?;
    let scores = evaluation.scores(&model, "evaluating")?;
    Ok(Outcome {
        metric: run.record.settings.metric,
        valid: scores[0],
        test: scores[1],
        spread: None,
    })
}

/// Scores some splits in one pass of exact inference, as often as needed.
pub(crate) struct Evaluation<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    record: &'a Record,
    task: &'a Task,
    splits: Vec<&'a [u32]>,
    inference: Inference<'a, D>,
}

impl<'a, D: Device> Evaluation<'a, D> {
    pub fn new(
        problem: &'a Problem<'a, D>,
        record: &'a Record,
        task: &'a Task,
        splits: &[Split],
    ) -> Result<Self> {
        let splits =
            splits.iter().map(|&split| task.split(split)).collect::<Result<Vec<_>, _>>()?;
        let (labels, mut nodes) = (task.labels(), splits.concat());
        nodes.retain(|&node| labels.is_known(node));
        let inference = Inference::new(problem, &nodes, problem.spec.fanouts.len())?;
        let mut evaluation = Self { problem, record, task, splits, inference };
        evaluation.reserve_scores(nodes.len());
        Ok(evaluation)
    }

    /// Has inference leave the memory for the scores of that many more `nodes`, which rank 0 keeps.
    pub fn reserve_scores(&mut self, nodes: usize) {
        if self.problem.context.ranks().is_first() {
            self.inference.reserved += self.record.scorer().bytes_for(nodes);
        }
    }

    /// A score per split.
    pub fn scores(&self, model: &Model<D>, purpose: &str) -> Result<Vec<Option<f64>>> {
        self.scores_with(model, purpose, |_, _| {})
    }

    /// As [`scores`](Self::scores), and shows rank 0's `observe` each labelled node with its logits.
    pub fn scores_with(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut observe: impl FnMut(u32, &[f32]),
    ) -> Result<Vec<Option<f64>>> {
        let mut scorers = vec![self.record.scorer(); self.splits.len()];
        self.inference.run(model, purpose, |nodes, logits| {
            for (&node, logits) in nodes.iter().zip(logits.chunks_exact(self.record.task.classes)) {
                observe(node, logits);
                for (scorer, split) in scorers.iter_mut().zip(&self.splits) {
                    if split.binary_search(&node).is_ok() {
                        scorer.add(&[node], logits, self.task.labels());
                    }
                }
            }
            Ok(())
        })?;
        let context = self.problem.context;
        context.ranks().asking_first(|| {
            Ok(context.compute(|| scorers.iter_mut().map(|it| it.score()).collect()))
        })
    }
}
