//! The metrics that rank all scores of a class: the areas under the ROC and the precision-recall curve.

use rayon::prelude::*;

/// The entries grow by this fraction at a time. Doubling would ask for twice the memory they need.
const GROWTH_DIVISOR: usize = 8;
/// An entry holds, from its highest bit down, the class, 32 bits of score and one of truth.
const CLASS_SHIFT: u32 = 33;

/// An area under a curve, from the sorted entries of one class.
pub(crate) type Area = fn(&[u64]) -> Option<f64>;

/// Every score that has been seen, each packed into a word that sorts by class and then by score.
/// Checkpoints store these words as they are.
#[derive(Default)]
pub(crate) struct Ranking {
    pub entries: Vec<u64>,
}

impl Ranking {
    /// The most memory that so many `scores` take.
    pub fn bytes_for(scores: usize) -> u64 {
        ((scores + scores / GROWTH_DIVISOR) * size_of::<u64>()) as u64
    }

    /// Makes room for `more` scores, within what [`bytes_for`](Self::bytes_for) announces.
    pub fn reserve(&mut self, more: usize) {
        if self.entries.len() + more > self.entries.capacity() {
            self.entries.reserve_exact(more.max(self.entries.len() / GROWTH_DIVISOR));
        }
    }

    /// Adds a node's `score` for `class`, and whether the node is truly in that class.
    pub fn add(&mut self, class: usize, score: f32, is_true: bool) {
        // Adding zero turns -0 into 0, with which it ties.
        let bits = (score + 0.0).to_bits();
        // This makes the order of the bits that of the numbers, negative ones included.
        let ordered = if bits >> 31 == 1 { !bits } else { bits | 1 << 31 };
        self.entries
            .push((class as u64) << CLASS_SHIFT | u64::from(ordered) << 1 | u64::from(is_true));
    }

    /// The `area` of each class for which it is defined.
    pub fn areas(&mut self, area: Area) -> impl Iterator<Item = f64> {
        self.entries.par_sort_unstable();
        self.entries.chunk_by(|a, b| a >> CLASS_SHIFT == b >> CLASS_SHIFT).filter_map(area)
    }
}

/// For each distinct score, from the highest down, its true and its false entries.
fn thresholds(sorted: &[u64]) -> impl Iterator<Item = (f64, f64)> {
    sorted.chunk_by(|a, b| a >> 1 == b >> 1).rev().map(|ties| {
        let negatives = ties.partition_point(|word| word & 1 == 0);
        ((ties.len() - negatives) as f64, negatives as f64)
    })
}

pub(crate) fn roc_auc(sorted: &[u64]) -> Option<f64> {
    let mut area = 0.0;
    let mut positives = 0.0;
    let mut negatives = 0.0;
    for (true_here, false_here) in thresholds(sorted) {
        area += false_here * (positives + true_here / 2.0);
        positives += true_here;
        negatives += false_here;
    }
    (positives * negatives > 0.0).then(|| area / (positives * negatives))
}

pub(crate) fn average_precision(sorted: &[u64]) -> Option<f64> {
    let mut area = 0.0;
    let mut positives = 0.0;
    let mut flagged = 0.0;
    for (true_here, false_here) in thresholds(sorted) {
        positives += true_here;
        flagged += true_here + false_here;
        area += true_here * positives / flagged;
    }
    (positives > 0.0).then(|| area / positives)
}
