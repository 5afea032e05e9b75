//! Predictions as values in memory.

use super::rows::{Layout, RowWriter};
use crate::Result;
use crate::task::Verdict;

/// What a model says of one node. The fields are the columns that [`predict`](crate::predict()) writes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The node's label; in a multi-label task, its labels joined by semicolons. An embedding
    /// has none, and neither has a regression.
    pub prediction: Option<String>,
    /// The probability of that label; in a multi-label task, that of the least certain decision.
    pub confidence: Option<f32>,
    /// A regression's prediction for each of its targets, in their own units.
    pub amounts: Vec<f64>,
    /// The probability of each class, or the embedding, if that was asked for.
    /// [`Predictor::value_names`](crate::Predictor::value_names) names them.
    pub values: Vec<f32>,
}

pub(super) struct Writer<'a> {
    pub layout: &'a Layout<'a>,
    pub answers: &'a mut Vec<Answer>,
}

impl RowWriter for Writer<'_> {
    fn write(&mut self, _: &[u32], outputs: &[f32]) -> Result {
        let layout = self.layout;
        let mut verdict = Verdict::default();
        for output in outputs.chunks_exact(layout.width) {
            layout.interpret(output, &mut verdict);
            self.answers.push(Answer {
                prediction: layout.has_labels().then(|| layout.label(&verdict)),
                confidence: layout.has_labels().then_some(verdict.confidence),
                amounts: layout.amounts(output).collect(),
                values: if layout.has_values() { verdict.values.clone() } else { Vec::new() },
            });
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result {
        Ok(())
    }
}
