//! Exact scores of a trained model.

use std::path::Path;

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::layerwise::Inference;
use crate::config::Metric;
use crate::data::BoundData;
use crate::run::StoredRun;
use crate::runtime::{Context, Outcome, check_for_inference, on_device};
use crate::task::{Task, open_task};
use crate::{Error, Result};

/// Scores the model in `run` on the validation and test nodes of `data`, with every neighbour.
/// By default that is the data it was trained on.
pub fn evaluate(context: &Context, run: &Path, data: Option<&Path>) -> Result<Outcome> {
    check_for_inference(context)?;
    let run = StoredRun::open(context, run)?;
    on_device!(context, |device| evaluate_on(context, &device, &run, data))
}

fn evaluate_on<D: Device>(
    context: &Context,
    device: &D,
    run: &StoredRun,
    data: Option<&Path>,
) -> Result<Outcome> {
    let data = run.open_data(context, data)?;
    let bound = run.record.bind(context, device, &data.dataset)?;
    let Some(stored) = data.dataset.task() else {
        return Err(Error::in_file(
            &data.origin,
            "the graph has no labels to score against; use predict",
        ));
    };
    if let Some(difference) = run.record.task.difference(&data.dataset, stored) {
        return Err(Error::in_file(&data.origin, difference));
    }
    let task = open_task(&run.record.task, stored);
    let metric = run.record.settings.metric;
    let evaluation = Evaluation::new(&bound, &*task, metric, &[Split::Valid, Split::Test])?;
    let model = run.load_model(&bound)?;
    let purpose = format!("the metric {metric}");
    context.ranks().agree(bound.inputs.require_memory(
        bound.context,
        evaluation.inference.reserved,
        &purpose,
    ))?;
    let scores = evaluation.scores(&model, "evaluating")?;
    Ok(Outcome { metric, valid: scores[0], test: scores[1], spread: None })
}

/// Scores some splits in one pass of exact inference, as often as needed.
pub(crate) struct Evaluation<'a, D: Device> {
    context: &'a Context,
    task: &'a dyn Task,
    metric: Metric,
    /// The examples of each split.
    splits: Vec<&'a [u32]>,
    inference: Inference<'a, D>,
}

impl<'a, D: Device> Evaluation<'a, D> {
    pub fn new(
        bound: &'a BoundData<'a, D>,
        task: &'a dyn Task,
        metric: Metric,
        splits: &[Split],
    ) -> Result<Self> {
        let splits =
            splits.iter().map(|&split| task.examples(split)).collect::<Result<Vec<_>>>()?;
        let mut nodes = splits.concat();
        nodes.retain(|&node| task.is_labelled(node));
        let inference = Inference::new(bound, &nodes, bound.spec.fanouts.len())?;
        let mut evaluation = Self { context: bound.context, task, metric, splits, inference };
        evaluation.reserve_scores(nodes.len());
        Ok(evaluation)
    }

    /// Has inference leave the memory for the scores of that many more `nodes`, which rank 0 keeps.
    pub fn reserve_scores(&mut self, nodes: usize) {
        if self.context.ranks().is_first() {
            self.inference.reserved += self.task.scorer(self.metric).bytes_for(nodes);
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
        let mut scorers: Vec<_> =
            self.splits.iter().map(|_| self.task.scorer(self.metric)).collect();
        self.inference.run(model, purpose, |nodes, logits| {
            for (&node, logits) in nodes.iter().zip(logits.chunks_exact(self.task.output_width())) {
                observe(node, logits);
                for (scorer, split) in scorers.iter_mut().zip(&self.splits) {
                    if split.binary_search(&node).is_ok() {
                        scorer.add(&[node], logits);
                    }
                }
            }
            Ok(())
        })?;
        let context = self.context;
        context.ranks().asking_first(|| {
            Ok(context.compute(|| scorers.iter_mut().map(|it| it.score()).collect()))
        })
    }
}
