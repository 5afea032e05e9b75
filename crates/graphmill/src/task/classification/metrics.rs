//! Scores, accumulated batch by batch. They agree with scikit-learn's.

use graphmill_dataset::Labels;
use rayon::prelude::*;

use crate::config::Metric;

/// The scores grow by this fraction at a time. Doubling would ask for twice the memory they need.
const GROWTH_DIVISOR: usize = 8;

/// Accumulates one metric over rows of logits. Nodes and labels that are unknown do not count.
#[derive(Clone, Debug)]
pub(crate) struct Scorer {
    metric: Metric,
    classes: usize,
    /// Of two classes, the one that the ranking metrics look for.
    positive: Option<usize>,
    /// All that has been seen, as one array that a checkpoint can hold. For accuracy: right, and
    /// all. For F1: per class, right and wrong. For the ranking metrics: a [`ranked`] per score.
    pub words: Vec<u64>,
}

/// Sorts by class, then by score; the last bit is the truth.
fn ranked(class: usize, score: f32, is_true: bool) -> u64 {
    // Adding zero turns -0 into 0, with which it ties.
    let bits = (score + 0.0).to_bits();
    let ordered = if bits >> 31 == 1 { !bits } else { bits | 1 << 31 };
    (class as u64) << 33 | u64::from(ordered) << 1 | u64::from(is_true)
}

/// The first of the largest.
pub(crate) fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

/// The number of the band that holds `degree`, of the bands 0, 1, 2 to 3, 4 to 7, and so on.
pub(crate) fn degree_band(degree: u64) -> usize {
    (u64::BITS - degree.leading_zeros()) as usize
}

/// The log-odds of each class against all others, which ranks as its probability does but does not
/// round to a tie near 1.
fn log_odds(logits: &[f32]) -> impl Iterator<Item = f32> {
    let top = argmax(logits);
    let power = move |logit: &f32| f64::from(logit - logits[top]).exp();
    let lower = logits[..top].iter().chain(&logits[top + 1..]);
    let rest: f64 = lower.clone().map(power).sum();
    let runner_up = lower.copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter().enumerate().map(move |(class, logit)| {
        let others = if class == top { rest } else { 1.0 + (rest - power(logit)) };
        // Where the others underflow, the lead over the next is the whole of it.
        let margin = logits[top] - runner_up;
        if others > 0.0 { (f64::from(logit - logits[top]) - others.ln()) as f32 } else { margin }
    })
}

pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn mean(scores: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = scores.fold((0.0, 0), |(sum, count), score| (sum + score, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

impl Scorer {
    pub fn new(metric: Metric, classes: usize, positive: Option<usize>) -> Self {
        let words = match metric {
            Metric::Accuracy => 2,
            Metric::MacroF1 => 2 * classes,
            Metric::RocAuc | Metric::AveragePrecision => 0,
        };
        Self { metric, classes, positive, words: vec![0; words] }
    }

    /// Goes on from stored [`words`](Self::words), unless they cannot be this scorer's.
    pub fn continued(self, words: Vec<u64>) -> Option<Self> {
        (self.words.is_empty() || self.words.len() == words.len()).then_some(Self { words, ..self })
    }

    /// How many scores it keeps of each node: the ranking metrics keep them all, the others none.
    fn scores_per_node(&self) -> usize {
        match self.metric {
            Metric::Accuracy | Metric::MacroF1 => 0,
            Metric::RocAuc | Metric::AveragePrecision if self.positive.is_some() => 1,
            Metric::RocAuc | Metric::AveragePrecision => self.classes,
        }
    }

    /// The most memory that scoring that many `nodes` takes.
    pub fn bytes_for(&self, nodes: usize) -> u64 {
        let scores = nodes * self.scores_per_node();
        ((scores + scores / GROWTH_DIVISOR) * size_of::<u64>()) as u64
    }

    fn make_room_for_a_node(&mut self) {
        let more = self.scores_per_node();
        if self.words.len() + more > self.words.capacity() {
            self.words.reserve_exact(more.max(self.words.len() / GROWTH_DIVISOR));
        }
    }

    /// Adds a row of `logits` for each of `nodes`.
    pub fn add(&mut self, nodes: &[u32], logits: &[f32], labels: Labels<'_>) {
        for (&node, logits) in nodes.iter().zip(logits.chunks_exact(self.classes)) {
            if !labels.is_known(node) {
                continue;
            }
            self.make_room_for_a_node();
            match labels {
                Labels::Classes(classes) => self.add_class(logits, classes[node as usize] as usize),
                Labels::Flags { values, width } => {
                    self.add_flags(logits, &values[node as usize * width..][..width]);
                }
            }
        }
    }

    fn count(&mut self, is_right: bool) {
        self.words[0] += u64::from(is_right);
        self.words[1] += 1;
    }

    fn add_class(&mut self, logits: &[f32], truth: usize) {
        let predicted = argmax(logits);
        match (self.metric, self.positive) {
            (Metric::Accuracy, _) => self.count(predicted == truth),
            (Metric::MacroF1, _) if predicted == truth => self.words[2 * truth] += 1,
            (Metric::MacroF1, _) => {
                [predicted, truth].iter().for_each(|it| self.words[2 * it + 1] += 1)
            }
            (_, positive) => {
                let scores = log_odds(logits)
                    .enumerate()
                    .filter(|it| positive.is_none_or(|class| class == it.0));
                self.words
                    .extend(scores.map(|(class, score)| ranked(class, score, class == truth)));
            }
        }
    }

    fn add_flags(&mut self, logits: &[f32], flags: &[i8]) {
        let entries = logits.iter().zip(flags).enumerate().filter(|(_, (_, flag))| **flag >= 0);
        let mut known = entries.map(|(class, (&logit, &flag))| (class, logit, flag > 0));
        match self.metric {
            Metric::Accuracy => self.count(known.all(|(_, logit, truth)| (logit > 0.0) == truth)),
            Metric::MacroF1 => {
                for (class, logit, truth) in known.filter(|&(_, logit, truth)| logit > 0.0 || truth)
                {
                    self.words[2 * class + usize::from((logit > 0.0) != truth)] += 1;
                }
            }
            _ => self.words.extend(known.map(|(class, logit, truth)| ranked(class, logit, truth))),
        }
    }

    /// The score, unless nothing that was seen defines it. A mean over classes leaves out those
    /// for which the score is not defined.
    pub fn score(&mut self) -> Option<f64> {
        let area = match self.metric {
            Metric::Accuracy => return ratio(self.words[0], self.words[1]),
            Metric::MacroF1 => {
                let classes = self.words.chunks_exact(2);
                return mean(classes.filter_map(|it| ratio(2 * it[0], 2 * it[0] + it[1])));
            }
            Metric::RocAuc => roc_auc,
            Metric::AveragePrecision => average_precision,
        };
        self.words.par_sort_unstable();
        mean(self.words.chunk_by(|a, b| a >> 33 == b >> 33).filter_map(area))
    }
}

/// For each distinct score, from the highest down, its true and its false entries.
fn thresholds(sorted: &[u64]) -> impl Iterator<Item = (f64, f64)> {
    sorted.chunk_by(|a, b| a >> 1 == b >> 1).rev().map(|ties| {
        let negatives = ties.partition_point(|word| word & 1 == 0);
        ((ties.len() - negatives) as f64, negatives as f64)
    })
}

fn roc_auc(sorted: &[u64]) -> Option<f64> {
    let (mut area, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for (true_here, false_here) in thresholds(sorted) {
        area += false_here * (positives + true_here / 2.0);
        (positives, negatives) = (positives + true_here, negatives + false_here);
    }
    (positives * negatives > 0.0).then(|| area / (positives * negatives))
}

fn average_precision(sorted: &[u64]) -> Option<f64> {
    let (mut area, mut positives, mut flagged) = (0.0, 0.0, 0.0);
    for (true_here, false_here) in thresholds(sorted) {
        (positives, flagged) = (positives + true_here, flagged + true_here + false_here);
        area += true_here * positives / flagged;
    }
    (positives > 0.0).then(|| area / positives)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric::{Accuracy, AveragePrecision, MacroF1, RocAuc};

    /// With ties, within rows and between them.
    const LOGITS: [f32; 24] = [
        2., 0., 1., 0., 1., 1., -1., 3., 0., 2., 0., 1., 0., 0., 0.5, 1., 2., -2., 0.5, -1., 0.,
        -2., -1., -0.5,
    ];

    fn score(
        metric: Metric,
        classes: usize,
        positive: Option<usize>,
        labels: Labels<'_>,
    ) -> Option<f64> {
        let mut scorer = Scorer::new(metric, classes, positive);
        for (node, logits) in (0..).zip(LOGITS.chunks(classes)) {
            scorer.add(&[node], logits, labels);
        }
        scorer.score()
    }

    /// The expected values are those of scikit-learn 1.9.
    fn check(classes: usize, positive: Option<usize>, labels: Labels<'_>, expected: [f64; 4]) {
        for (metric, expected) in
            [Accuracy, MacroF1, RocAuc, AveragePrecision].into_iter().zip(expected)
        {
            let found = score(metric, classes, positive, labels).unwrap();
            assert!((found - expected).abs() < 1e-6, "{metric}: {found}, expected {expected}");
        }
    }

    #[test]
    fn several_classes() {
        check(
            3,
            None,
            Labels::Classes(&[0, 2, 1, 1, 2, 0, 0, 1]),
            [0.5, 0.5, 0.722_222, 0.599_074],
        );
    }

    #[test]
    fn two_classes_with_either_as_the_positive() {
        let labels = Labels::Classes(&[0, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 1]);
        check(2, Some(1), labels, [0.666_667, 0.657_143, 0.657_143, 0.650_952]);
        check(2, Some(0), labels, [0.666_667, 0.657_143, 0.657_143, 0.700_093]);
    }

    #[test]
    fn several_labels() {
        let values = &[1, 0, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1];
        check(3, None, Labels::Flags { values, width: 3 }, [0.25, 0.666_667, 0.697_917, 0.714_286]);
    }

    #[test]
    fn a_ranking_metric_never_takes_more_memory_than_it_announced() {
        let labels = Labels::Classes(&[1]);
        for positive in [None, Some(1)] {
            let mut scorer = Scorer::new(RocAuc, 24, positive);
            for nodes in 1..2000 {
                scorer.add(&[0], &LOGITS, labels);
                let taken = (scorer.words.capacity() * size_of::<u64>()) as u64;
                assert!(taken <= scorer.bytes_for(nodes), "{nodes} nodes take {taken} bytes");
            }
        }
    }

    #[test]
    fn unknown_labels_do_not_count_and_undefined_scores_are_absent() {
        let some = Labels::Classes(&[0, -1, -1, 1, -1, -1, -1, -1]);
        assert_eq!(score(Accuracy, 3, None, some), Some(0.5));
        assert_eq!(score(Accuracy, 3, None, Labels::Classes(&[-1; 8])), None);
        assert_eq!(score(RocAuc, 2, Some(1), Labels::Classes(&[0; 12])), None);
    }
}
