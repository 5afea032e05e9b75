//! A model's outputs for the labelled examples of some splits.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::layerwise::Inference;
use super::sampled::SampledInference;
use crate::Result;
use crate::config::Metric;
use crate::data::BoundData;
use crate::runtime::Context;
use crate::task::Task;

/// Computes some splits in one pass of inference, as often as needed.
pub(crate) struct Evaluation<'a, D: Device> {
    pub(super) context: &'a Context,
    pub(super) task: &'a dyn Task,
    pub(super) metric: Metric,
    /// Each split, and its examples.
    splits: Vec<(Split, &'a [u32])>,
    way: Way<'a, D>,
    /// The memory that is left for the scores.
    reserved: u64,
}

enum Way<'a, D: Device> {
    Exact(Inference<'a, D>),
    /// For a model with views, with the labelled examples.
    Sampled(&'a BoundData<'a, D>, Vec<u32>),
}

impl<'a, D: Device> Evaluation<'a, D> {
    pub fn new(
        bound: &'a BoundData<'a, D>,
        task: &'a dyn Task,
        metric: Metric,
        splits: &[Split],
    ) -> Result<Self> {
        let splits = splits.iter().map(|&split| Ok((split, task.examples(split)?)));
        let splits = splits.collect::<Result<Vec<_>>>()?;
        let examples = splits.iter().flat_map(|(_, examples)| examples.iter().copied());
        let mut labelled: Vec<_> = examples.filter(|&example| task.is_labelled(example)).collect();
        let bytes = task.scorer(metric).bytes_for(labelled.len());
        let way = if bound.history.is_some() {
            // Examples of one time share what they see, so they go in one batch.
            labelled.sort_unstable_by_key(|&example| (task.meaning().time(example), example));
            labelled.dedup();
            Way::Sampled(bound, labelled)
        } else {
            Way::Exact(Inference::new(bound, &labelled, bound.spec.fanouts.len())?)
        };
        let mut evaluation =
            Self { context: bound.context, task, metric, splits, way, reserved: 0 };
        evaluation.reserve(bytes);
        Ok(evaluation)
    }

    /// Has inference leave that many more `bytes` for the scores, which rank 0 keeps.
    pub fn reserve(&mut self, bytes: u64) {
        if self.context.ranks().is_first() {
            self.reserved += bytes;
        }
        if let Way::Exact(inference) = &mut self.way {
            inference.reserved = self.reserved;
        }
    }

    /// All that it leaves for them.
    pub fn reserved(&self) -> u64 {
        self.reserved
    }

    /// Shows rank 0's `observe` each labelled example with its output, once for each split that has it.
    pub fn for_each(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut observe: impl FnMut(Split, u32, &[f32]) -> Result,
    ) -> Result {
        let sink = |nodes: &[u32], outputs: &[f32]| {
            for (&node, output) in nodes.iter().zip(outputs.chunks_exact(self.task.output_width()))
            {
                for &(split, examples) in &self.splits {
                    if examples.binary_search(&node).is_ok() {
                        observe(split, node, output)?;
                    }
                }
            }
            Ok(())
        };
        match &self.way {
            Way::Exact(inference) => inference.run(model, purpose, sink),
            Way::Sampled(bound, examples) => {
                let meaning = *self.task.meaning();
                SampledInference { bound, meaning, examples, layers: model.depth() }
                    .run(model, purpose, sink)
            }
        }
    }

    /// The score of all its examples together, on every rank.
    pub fn score(&self, model: &Model<D>, purpose: &str) -> Result<Option<f64>> {
        let mut scorer = self.task.scorer(self.metric);
        self.for_each(model, purpose, |_, example, output| {
            scorer.add(&[example], output);
            Ok(())
        })?;
        self.context.ranks().asking_first(|| Ok(self.context.compute(|| scorer.score())))
    }
}
