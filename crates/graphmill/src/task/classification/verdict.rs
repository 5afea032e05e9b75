//! A model's logits for one node, read as classes and probabilities.

use super::metrics::argmax;
use crate::task::record::TaskRecord;

/// One node's output, interpreted.
#[derive(Default)]
pub(crate) struct Verdict {
    /// One class, or any number in a multi-label task.
    pub classes: Vec<usize>,
    /// That class's probability; in a multi-label task, that of the least certain decision.
    pub confidence: f32,
    /// The probabilities, or the embedding.
    pub values: Vec<f32>,
}

impl Verdict {
    /// Replaces this by what `logits` say, under the task of `record`.
    pub fn read_logits(&mut self, record: &TaskRecord, logits: &[f32]) {
        self.classes.clear();
        self.values.clear();
        if record.is_multilabel() {
            self.decide_each_label(logits);
        } else {
            self.choose_one_class(logits);
        }
    }

    fn decide_each_label(&mut self, logits: &[f32]) {
        let sigmoid = |&logit: &f32| (1.0 / (1.0 + f64::from(-logit).exp())) as f32;
        self.values.extend(logits.iter().map(sigmoid));
        self.classes.extend((0..logits.len()).filter(|&label| logits[label] > 0.0));
        let certainties = self.values.iter().map(|&it| it.max(1.0 - it));
        self.confidence = certainties.fold(1.0, f32::min);
    }

    fn choose_one_class(&mut self, logits: &[f32]) {
        let top = argmax(logits);
        // The softmax, with the largest logit taken off so that no power overflows.
        self.values.extend(logits.iter().map(|logit| (logit - logits[top]).exp()));
        let total: f64 = self.values.iter().copied().map(f64::from).sum();
        for power in &mut self.values {
            *power = (f64::from(*power) / total) as f32;
        }
        self.classes.push(top);
        self.confidence = self.values[top];
    }
}
