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
    /// Replaces this by what `logits` say, under the task of `record`. A calibration changes the
    /// probabilities, and not the classes, so that these stay the ones that were scored.
    pub fn read_logits(&mut self, record: &TaskRecord, logits: &[f32]) {
        self.classes.clear();
        self.values.clear();
        let calibrated = record.calibrated(logits);
        if record.is_multilabel() {
            self.decide_each_label(logits, &calibrated);
        } else {
            self.choose_one_class(logits, &calibrated);
        }
    }

    fn decide_each_label(&mut self, logits: &[f32], calibrated: &[f32]) {
        let sigmoid = |&logit: &f32| (1.0 / (1.0 + f64::from(-logit).exp())) as f32;
        self.values.extend(calibrated.iter().map(sigmoid));
        self.classes.extend((0..logits.len()).filter(|&label| logits[label] > 0.0));
        let certainty = |(&logit, &yes): (&f32, &f32)| if logit > 0.0 { yes } else { 1.0 - yes };
        self.confidence = logits.iter().zip(&self.values).map(certainty).fold(1.0, f32::min);
    }

    fn choose_one_class(&mut self, logits: &[f32], calibrated: &[f32]) {
        // The softmax, with the largest logit taken off so that no power overflows.
        let largest = calibrated[argmax(calibrated)];
        self.values.extend(calibrated.iter().map(|logit| (logit - largest).exp()));
        let total: f64 = self.values.iter().copied().map(f64::from).sum();
        for power in &mut self.values {
            *power = (f64::from(*power) / total) as f32;
        }
        let top = argmax(logits);
        self.classes.push(top);
        self.confidence = self.values[top];
    }
}
