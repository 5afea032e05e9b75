//! What the rows of a prediction hold, whichever kind of file they go to.

use graphmill_dataset::{Dataset, Split};

use super::options::{ON_LINKS, Prediction};
use super::subjects::Subjects;
use crate::run::RunRecord;
use crate::task::{TaskRecord, Verdict};
use crate::{Error, Result};

/// Writes the model's outputs, a row of [`Layout::width`] values per node.
pub(super) trait RowWriter {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result;
    fn finish(self: Box<Self>) -> Result;
}

pub(super) struct Layout<'a> {
    pub task: &'a TaskRecord,
    pub dataset: &'a Dataset,
    pub subjects: Subjects<'a>,
    pub prediction: Prediction,
    /// How many layers are run, and the width of the last of them.
    pub layers: usize,
    pub width: usize,
    splits: Vec<(Split, &'a [u32])>,
}

impl<'a> Layout<'a> {
    pub fn new(
        record: &'a RunRecord,
        dataset: &'a Dataset,
        subjects: Subjects<'a>,
        prediction: Prediction,
        width: usize,
    ) -> Result<Self> {
        Ok(Self {
            task: record.task().ok_or_else(|| Error::usage(ON_LINKS))?,
            dataset,
            subjects,
            prediction,
            layers: prediction.layers(record)?,
            width,
            splits: Vec::new(),
        })
    }

    /// The same, for a table with the column `split`.
    pub fn with_splits(mut self) -> Result<Self> {
        self.splits = self.subjects.splits()?;
        Ok(self)
    }

    pub fn is_multilabel(&self) -> bool {
        self.task.is_multilabel()
    }

    /// Whether a table has a class in `prediction`, and its `confidence`.
    pub fn has_labels(&self) -> bool {
        self.prediction != Prediction::Embeddings && !self.has_amounts()
    }

    /// Whether it has a regression's predictions in their place.
    pub fn has_amounts(&self) -> bool {
        self.prediction != Prediction::Embeddings && self.task.is_regression()
    }

    /// The names of those columns.
    pub fn amount_columns(&self) -> Vec<String> {
        let name = |target| format!("prediction_{}", self.task.class_name(target));
        match self.width {
            _ if !self.has_amounts() => Vec::new(),
            1 => vec!["prediction".into()],
            targets => (0..targets).map(name).collect(),
        }
    }

    /// What they hold for one node, in the labels' own units.
    pub fn amounts(&self, output: &[f32]) -> impl Iterator<Item = f64> {
        let scales = if self.has_amounts() { &self.task.scales[..] } else { &[] };
        scales.iter().zip(output).map(|(scale, &output)| scale.amount(output))
    }

    /// Whether a table has columns after `split`.
    pub fn has_values(&self) -> bool {
        self.prediction != Prediction::Labels
    }

    /// The names of the columns that follow `split`.
    pub fn value_columns(&self) -> Vec<String> {
        let columns = 0..self.width;
        match self.prediction {
            Prediction::Labels => Vec::new(),
            Prediction::Probabilities => {
                columns.map(|it| format!("p_{}", self.task.class_name(it))).collect()
            }
            Prediction::Embeddings => columns.map(|it| format!("e_{it}")).collect(),
        }
    }

    pub fn split_of(&self, node: u32) -> Option<Split> {
        self.splits.iter().find(|(_, nodes)| nodes.binary_search(&node).is_ok()).map(|it| it.0)
    }

    pub fn interpret(&self, output: &[f32], verdict: &mut Verdict) {
        if self.has_labels() {
            verdict.read_logits(self.task, output);
        } else if self.has_values() {
            verdict.values.clear();
            verdict.values.extend_from_slice(output);
        }
    }

    /// The user's label; several are joined by semicolons.
    pub fn label(&self, verdict: &Verdict) -> String {
        verdict
            .classes
            .iter()
            .map(|&class| self.task.class_name(class))
            .collect::<Vec<_>>()
            .join(";")
    }
}
