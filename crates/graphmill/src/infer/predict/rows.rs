//! What the rows of a prediction hold, whichever kind of file they go to.

use graphmill_dataset::{Dataset, NodeType, Split, TaskKind};

use super::Prediction;
use crate::Result;
use crate::run::Record;
use crate::task::argmax;

/// Writes the model's outputs, a row of [`Layout::width`] values per node.
pub(super) trait RowWriter {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result;
    fn finish(self: Box<Self>) -> Result;
}

pub(super) struct Layout<'a> {
    pub record: &'a Record,
    pub nodes: &'a NodeType,
    pub prediction: Prediction,
    pub width: usize,
    splits: Vec<(Split, &'a [u32])>,
}

/// One node's output, interpreted.
#[derive(Default)]
pub(super) struct Verdict {
    /// One class, or any number in a multi-label task.
    pub classes: Vec<usize>,
    /// That class's probability; in a multi-label task, that of the least certain decision.
    pub confidence: f32,
    /// The probabilities, or the embedding.
    pub values: Vec<f32>,
}

impl<'a> Layout<'a> {
    pub fn new(
        record: &'a Record,
        dataset: &'a Dataset,
        target: usize,
        prediction: Prediction,
        width: usize,
    ) -> Result<Self> {
        let mut splits = Vec::new();
        if let Some(task) = dataset.task().filter(|task| task.node_type == target) {
            for split in Split::ALL {
                splits.push((split, task.split(split)?));
            }
        }
        Ok(Self { record, nodes: &dataset.node_types()[target], prediction, width, splits })
    }

    pub fn is_multilabel(&self) -> bool {
        self.record.task.kind == TaskKind::Multilabel
    }

    /// Whether a table has the columns `prediction` and `confidence`.
    pub fn has_labels(&self) -> bool {
        self.prediction != Prediction::Embeddings
    }

    /// The names of the columns that follow `split`.
    pub fn value_columns(&self) -> Vec<String> {
        let columns = 0..self.width;
        match self.prediction {
            Prediction::Labels => Vec::new(),
            Prediction::Probabilities => {
                columns.map(|it| format!("p_{}", self.record.class_name(it))).collect()
            }
            Prediction::Embeddings => columns.map(|it| format!("e_{it}")).collect(),
        }
    }

    pub fn split_of(&self, node: u32) -> Option<Split> {
        self.splits.iter().find(|(_, nodes)| nodes.binary_search(&node).is_ok()).map(|it| it.0)
    }

    pub fn interpret(&self, output: &[f32], verdict: &mut Verdict) {
        let Verdict { classes, confidence, values } = verdict;
        classes.clear();
        values.clear();
        if !self.has_labels() {
            values.extend_from_slice(output);
        } else if self.is_multilabel() {
            values
                .extend(output.iter().map(|&logit| (1.0 / (1.0 + f64::from(-logit).exp())) as f32));
            classes.extend((0..output.len()).filter(|&class| output[class] > 0.0));
            *confidence = values.iter().map(|&it| it.max(1.0 - it)).fold(1.0, f32::min);
        } else {
            let top = argmax(output);
            values.extend(output.iter().map(|logit| (logit - output[top]).exp()));
            let total: f64 = values.iter().copied().map(f64::from).sum();
            values.iter_mut().for_each(|power| *power = (f64::from(*power) / total) as f32);
            classes.push(top);
            *confidence = values[top];
        }
    }

    /// The user's label; several are joined by semicolons.
    pub fn label(&self, verdict: &Verdict) -> String {
        verdict
            .classes
            .iter()
            .map(|&class| self.record.class_name(class))
            .collect::<Vec<_>>()
            .join(";")
    }
}
