//! Which classes a model gets right, and which it mistakes for each other.

use std::cmp::Reverse;

use super::labels::ClassLabels;
use super::metrics::argmax;
use super::thresholds::Thresholds;
use crate::task::record::TaskRecord;

/// The confusion matrix puts the classes beyond the largest so many together.
const MATRIX_CLASSES: usize = 20;

/// Nodes that are in a class, that are predicted to be, and both.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClassTally {
    pub actual: u64,
    pub predicted: u64,
    pub right: u64,
}

/// The predictions for some labelled nodes, by class.
pub(crate) struct ByClass<'a> {
    pub classes: Vec<ClassTally>,
    /// The classes with a row and a column of their own, ascending.
    pub matrix_classes: Vec<usize>,
    /// `[actual][predicted]`, with a last row and column for the other classes if there are any.
    pub matrix: Vec<Vec<u64>>,
    /// Of two classes, how the positive one is found at each threshold.
    pub thresholds: Option<Thresholds>,
    record: &'a TaskRecord,
    labels: ClassLabels<'a>,
}

/// The `most` classes with the most nodes, in ascending order.
pub(crate) fn largest(classes: &[ClassTally], most: usize) -> Vec<usize> {
    let mut chosen: Vec<usize> = (0..classes.len()).collect();
    chosen.sort_by_key(|&class| Reverse(classes[class].actual));
    chosen.truncate(most);
    chosen.sort_unstable();
    chosen
}

impl<'a> ByClass<'a> {
    /// With nothing predicted yet for `nodes`.
    pub fn new(record: &'a TaskRecord, labels: ClassLabels<'a>, nodes: &[u32]) -> Self {
        let mut classes = vec![ClassTally::default(); record.classes];
        // Knowing the largest classes beforehand keeps the matrix small, however many there are.
        if let ClassLabels::Classes(actual) = labels {
            for &node in nodes.iter().filter(|&&node| labels.is_known(node)) {
                classes[actual[node as usize] as usize].actual += 1;
            }
        }
        let matrix_classes = largest(&classes, MATRIX_CLASSES);
        let side = record.classes.min(MATRIX_CLASSES + 1);
        let thresholds = record.positive_class.map(Thresholds::new);
        Self {
            classes,
            matrix_classes,
            matrix: vec![vec![0; side]; side],
            thresholds,
            record,
            labels,
        }
    }

    /// Counts the prediction for one of those nodes, which has a label.
    pub fn add(&mut self, node: u32, logits: &[f32]) {
        match self.labels {
            ClassLabels::Classes(classes) => {
                let actual = classes[node as usize] as usize;
                let predicted = argmax(logits);
                self.classes[predicted].predicted += 1;
                self.classes[predicted].right += u64::from(predicted == actual);
                let [row, column] = [actual, predicted]
                    .map(|it| self.matrix_classes.binary_search(&it).unwrap_or(MATRIX_CLASSES));
                self.matrix[row][column] += 1;
                if let Some(thresholds) = &mut self.thresholds {
                    thresholds.add(&self.record.calibrated(logits), actual);
                }
            }
            ClassLabels::Flags { values, width } => {
                let flags = &values[node as usize * width..][..width];
                for ((tally, &logit), &flag) in self.classes.iter_mut().zip(logits).zip(flags) {
                    tally.actual += u64::from(flag > 0);
                    tally.predicted += u64::from(logit > 0.0 && flag >= 0);
                    tally.right += u64::from(logit > 0.0 && flag > 0);
                }
            }
        }
    }
}
