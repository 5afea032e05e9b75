//! Regression on nodes as a [`Task`].

use graphmill_dataset::{Dataset, Split, Task as StoredTask};
use graphmill_kernels::Loss;

use super::errors::ErrorScorer;
use super::labels::Amounts;
use super::objective::MeanError;
use crate::config::{ClassWeights, Metric, Settings, TaskDefaults};
use crate::data::Meaning;
use crate::data::TargetScale;
use crate::task::interface::{Objective, Task, TaskSurvey, Trivial};
use crate::task::record::TaskRecord;
use crate::task::scorer::{Scorer, mean};
use crate::{Error, Result};

/// The nodes of a data set whose labels are amounts.
pub(crate) struct Regression<'a> {
    stored: &'a StoredTask,
    meaning: Meaning<'a>,
    dataset: &'a Dataset,
    amounts: Amounts<'a>,
    /// The model's, which a newer graph does not change.
    scales: Vec<TargetScale>,
}

/// The mean and the standard deviation of `labels`, or why nothing can be learned from them.
fn scale_of(labels: impl Iterator<Item = f64> + Clone) -> Result<TargetScale, String> {
    let first = labels.clone().next().ok_or("no training node has a label")?;
    // Taking one label off all makes the deviation of equal ones exactly zero.
    let shifted = labels.map(move |label| label - first);
    let shift = mean(shifted.clone()).unwrap_or(0.0);
    let variance = mean(shifted.map(|label| (label - shift).powi(2))).unwrap_or(0.0);
    if !variance.is_normal() {
        return Err(format!("all training nodes have the label {first}"));
    }
    Ok(TargetScale { mean: first + shift, deviation: variance.sqrt() })
}

/// Of two in the middle, the lower. It takes no more memory than the order of an epoch did.
fn median(outputs: impl Iterator<Item = f32>, most: usize) -> Option<f32> {
    let mut all = Vec::with_capacity(most);
    all.extend(outputs);
    let middle = all.len().checked_sub(1)? / 2;
    Some(*all.select_nth_unstable_by(middle, f32::total_cmp).1)
}

impl<'a> Regression<'a> {
    pub fn new(
        record: &TaskRecord,
        dataset: &'a Dataset,
        stored: &'a StoredTask,
        amounts: Amounts<'a>,
    ) -> Self {
        Self {
            stored,
            dataset,
            meaning: Meaning::of_task(dataset, stored),
            amounts,
            scales: record.scales.clone(),
        }
    }

    /// Takes the scale of each target from the training nodes.
    pub fn survey(
        dataset: &Dataset,
        stored: &StoredTask,
        amounts: Amounts<'_>,
    ) -> Result<TaskSurvey> {
        let train = stored.split(Split::Train)?;
        let mut record = TaskRecord::of(dataset, stored);
        for target in 0..amounts.width {
            let scale = scale_of(amounts.of_target(target, train)).map_err(|problem| {
                let name = record.class_name(target);
                let which =
                    if amounts.width > 1 { format!(" for {name:?}") } else { String::new() };
                Error::in_file(
                    dataset.path(),
                    format!("{problem}{which}, so there is nothing to learn"),
                )
            })?;
            record.scales.push(scale);
        }
        let metric = if dataset.has_history() { Metric::Mae } else { Metric::R2 };
        let defaults = TaskDefaults { metric, class_weights: ClassWeights::None };
        Ok(TaskSurvey { record, defaults, warnings: Vec::new() })
    }
}

impl Task for Regression<'_> {
    fn meaning(&self) -> &Meaning<'_> {
        &self.meaning
    }

    fn dataset(&self) -> &Dataset {
        self.dataset
    }

    fn output_of_means(&self, means: &[f64]) -> Vec<f32> {
        means.iter().zip(&self.scales).map(|(&mean, scale)| scale.output(mean)).collect()
    }

    fn examples(&self, split: Split) -> Result<&[u32]> {
        Ok(self.stored.split(split)?)
    }

    fn is_labelled(&self, node: u32) -> bool {
        self.stored.labels().is_known(node)
    }

    fn output_width(&self) -> usize {
        self.amounts.width
    }

    fn objective(&self, settings: &Settings) -> Result<Box<dyn Objective + '_>> {
        let loss = if settings.metric == Metric::Mae { Loss::Absolute } else { Loss::Squared };
        Ok(Box::new(MeanError { amounts: self.amounts, scales: &self.scales, loss }))
    }

    fn scorer(&self, metric: Metric) -> Box<dyn Scorer + '_> {
        Box::new(ErrorScorer::new(metric, self.amounts, &self.scales))
    }

    /// The median has the least absolute error, and the mean the least squared one.
    fn trivial(&self, metric: Metric) -> Result<Trivial> {
        let train = self.stored.split(Split::Train)?;
        let takes_median = metric == Metric::Mae;
        let output_for = |(target, scale): (usize, &TargetScale)| {
            let labels = self.amounts.of_target(target, train);
            let output = match takes_median {
                true => median(labels.map(|label| scale.output(label)), train.len()),
                false => mean(labels).map(|mean| scale.output(mean)),
            };
            output.unwrap_or(0.0)
        };
        Ok(Trivial {
            answer: if takes_median { "the median" } else { "the mean" },
            output: self.scales.iter().enumerate().map(output_for).collect(),
        })
    }
}
