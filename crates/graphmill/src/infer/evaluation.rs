//! A model's exact outputs for the labelled examples of some splits.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::layerwise::Inference;
use crate::Result;
use crate::config::Metric;
use crate::data::BoundData;
use crate::runtime::Context;
use crate::task::Task;

/// Computes some splits in one pass of exact inference, as often as needed.
pub(crate) struct Evaluation<'a, D: Device> {
    pub(super) context: &'a Context,
    pub(super) task: &'a dyn Task,
    pub(super) metric: Metric,
    /// Each split, and its examples.
    splits: Vec<(Split, &'a [u32])>,
    inference: Inference<'a, D>,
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
        let nodes: Vec<_> = examples.filter(|&node| task.is_labelled(node)).collect();
        let inference = Inference::new(bound, &nodes, bound.spec.fanouts.len())?;
        let mut evaluation = Self { context: bound.context, task, metric, splits, inference };
        evaluation.reserve(task.scorer(metric).bytes_for(nodes.len()));
        Ok(evaluation)
    }

    /// Has inference leave that many more `bytes` for the scores, which rank 0 keeps.
    pub fn reserve(&mut self, bytes: u64) {
        if self.context.ranks().is_first() {
            self.inference.reserved += bytes;
        }
    }

    /// All that it leaves for them.
    pub fn reserved(&self) -> u64 {
        self.inference.reserved
    }

    /// Shows rank 0's `observe` each labelled example with its output, once for each split that has it.
    pub fn for_each(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut observe: impl FnMut(Split, u32, &[f32]) -> Result,
    ) -> Result {
        self.inference.run(model, purpose, |nodes, outputs| {
            for (&node, output) in nodes.iter().zip(outputs.chunks_exact(self.task.output_width()))
            {
                for &(split, examples) in &self.splits {
                    if examples.binary_search(&node).is_ok() {
                        observe(split, node, output)?;
                    }
                }
            }
            Ok(())
        })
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
