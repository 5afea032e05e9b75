//! What training and evaluation ask of a task.

use graphmill_dataset::{Dataset, Split};
use graphmill_kernels::Loss;

use super::record::TaskRecord;
use super::scorer::Scorer;
use crate::Result;
use crate::config::{Metric, Settings, TaskDefaults};
use crate::data::Meaning;

/// The examples of a data set, and what a model's output for them is measured against.
///
/// An example is named by a number. That is its place among the stored labels.
pub(crate) trait Task: Send + Sync {
    /// Which seed nodes each example is sampled from.
    fn meaning(&self) -> &Meaning<'_>;

    /// The data set that has its labels.
    fn dataset(&self) -> &Dataset;

    /// The output that answers with `means` of some labels: the share of each class, or the mean of
    /// each target.
    fn output_of_means(&self, means: &[f64]) -> Vec<f32>;

    /// The examples of `split`, in ascending order. This checks them, so it reads them all.
    fn examples(&self, split: Split) -> Result<&[u32]>;

    /// Whether `example` has a label. Those of the test split are often hidden.
    fn is_labelled(&self, example: u32) -> bool;

    /// How many values the model puts out for one example.
    fn output_width(&self) -> usize;

    /// What training under `settings` minimises.
    fn objective(&self, settings: &Settings) -> Result<Box<dyn Objective + '_>>;

    /// A scorer of `metric` that has seen nothing yet. The metric must be one of
    /// [`TaskRecord::metrics`].
    fn scorer(&self, metric: Metric) -> Box<dyn Scorer + '_>;

    /// The one answer for all examples that the training labels suggest under `metric`.
    fn trivial(&self, metric: Metric) -> Result<Trivial>;
}

/// A predictor that looks at nothing, and that any model must beat.
pub(crate) struct Trivial {
    /// What it answers, in words.
    pub answer: &'static str,
    /// The same, as a model's output.
    pub output: Vec<f32>,
}

/// What training minimises: a weighted mean of the examples' losses.
pub(crate) trait Objective: Send + Sync {
    /// The loss that the device computes.
    fn loss(&self) -> Loss;

    /// A row of targets for each of `examples`, as [`Loss`] defines them.
    fn targets(&self, examples: &[u32]) -> Vec<f32>;

    /// The sum of the weights of `examples`, by which their summed loss is divided.
    fn weight(&self, examples: &[u32]) -> f64;
}

/// What a task makes of its training examples, before the settings of a run are chosen.
pub(crate) struct TaskSurvey {
    pub record: TaskRecord,
    pub defaults: TaskDefaults,
    /// What the user should know about the labels.
    pub warnings: Vec<String>,
}
