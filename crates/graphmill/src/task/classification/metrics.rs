//! Scores, accumulated batch by batch. They agree with scikit-learn's.

use std::borrow::Cow;

use super::labels::ClassLabels;
use super::ranking::{Area, Ranking, average_precision, roc_auc};
use crate::config::Metric;
use crate::task::scorer::{Scorer, mean};

/// The first of the largest.
pub(crate) fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, at| if values[at] > values[best] { at } else { best })
}

/// The log-odds of each class against all others, which ranks as its probability does but does not
/// round to a tie near 1.
pub(super) fn log_odds(logits: &[f32]) -> impl Iterator<Item = f32> {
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

/// What F1 needs to know of one class.
#[derive(Clone, Copy, Default)]
struct F1Counts {
    /// Nodes that are in the class, and were predicted to be.
    right: u64,
    /// Nodes that are in it and were missed, and others that were predicted to be in it.
    wrong: u64,
}

impl F1Counts {
    fn score(&self) -> Option<f64> {
        ratio(2 * self.right, 2 * self.right + self.wrong)
    }
}

/// What a metric keeps of the nodes that it has seen.
enum Tally {
    Accuracy { right: u64, all: u64 },
    MacroF1 { classes: Vec<F1Counts> },
    Ranked { ranking: Ranking, area: Area },
}

/// Accumulates one metric over rows of logits. Nodes and labels that are unknown do not count.
pub(crate) struct ClassScorer<'a> {
    labels: ClassLabels<'a>,
    classes: usize,
    /// Of two classes, the one that the ranking metrics look for.
    positive: Option<usize>,
    tally: Tally,
}

impl<'a> ClassScorer<'a> {
    pub fn new(
        metric: Metric,
        classes: usize,
        positive: Option<usize>,
        labels: ClassLabels<'a>,
    ) -> Self {
        let ranked = |area: Area| Tally::Ranked { ranking: Ranking::default(), area };
        let tally = match metric {
            Metric::Accuracy => Tally::Accuracy { right: 0, all: 0 },
            Metric::MacroF1 => Tally::MacroF1 { classes: vec![F1Counts::default(); classes] },
            Metric::RocAuc => ranked(roc_auc),
            Metric::AveragePrecision => ranked(average_precision),
            _ => {
                unreachable!("`TaskRecord::check_metric` has refused {metric}")
            }
        };
        Self { labels, classes, positive, tally }
    }

    /// How many of a node's scores a ranking metric keeps.
    fn scores_per_node(&self) -> usize {
        if self.positive.is_some() { 1 } else { self.classes }
    }

    /// Adds a node that is in the class `truth`.
    fn add_class(&mut self, logits: &[f32], truth: usize) {
        let scores_per_node = self.scores_per_node();
        let predicted = argmax(logits);
        match &mut self.tally {
            Tally::Accuracy { right, all } => {
                *right += u64::from(predicted == truth);
                *all += 1;
            }
            Tally::MacroF1 { classes } if predicted == truth => classes[truth].right += 1,
            Tally::MacroF1 { classes } => {
                classes[predicted].wrong += 1;
                classes[truth].wrong += 1;
            }
            Tally::Ranked { ranking, .. } => {
                ranking.reserve(scores_per_node);
                for (class, score) in log_odds(logits).enumerate() {
                    if self.positive.is_none_or(|positive| positive == class) {
                        ranking.add(class, score, class == truth);
                    }
                }
            }
        }
    }

    /// Adds a node with a flag per label: 1, 0, or negative where it is unknown.
    fn add_flags(&mut self, logits: &[f32], flags: &[i8]) {
        let scores_per_node = self.scores_per_node();
        let mut known = (0..flags.len()).filter(|&label| flags[label] >= 0);
        let is_true = |label: usize| flags[label] > 0;
        let is_predicted = |label: usize| logits[label] > 0.0;
        match &mut self.tally {
            Tally::Accuracy { right, all } => {
                *right += u64::from(known.all(|label| is_predicted(label) == is_true(label)));
                *all += 1;
            }
            Tally::MacroF1 { classes } => {
                for label in known {
                    classes[label].right += u64::from(is_predicted(label) && is_true(label));
                    classes[label].wrong += u64::from(is_predicted(label) != is_true(label));
                }
            }
            Tally::Ranked { ranking, .. } => {
                ranking.reserve(scores_per_node);
                for label in known {
                    ranking.add(label, logits[label], is_true(label));
                }
            }
        }
    }
}

impl Scorer for ClassScorer<'_> {
    fn add(&mut self, nodes: &[u32], logits: &[f32]) {
        for (&node, logits) in nodes.iter().zip(logits.chunks_exact(self.classes)) {
            if !self.labels.is_known(node) {
                continue;
            }
            match self.labels {
                ClassLabels::Classes(classes) => {
                    self.add_class(logits, classes[node as usize] as usize)
                }
                ClassLabels::Flags { values, width } => {
                    self.add_flags(logits, &values[node as usize * width..][..width]);
                }
            }
        }
    }

    /// A mean over classes leaves out those for which the score is not defined.
    fn score(&mut self) -> Option<f64> {
        match &mut self.tally {
            Tally::Accuracy { right, all } => ratio(*right, *all),
            Tally::MacroF1 { classes } => mean(classes.iter().filter_map(F1Counts::score)),
            Tally::Ranked { ranking, area } => mean(ranking.areas(*area)),
        }
    }

    fn is_better(&self, score: f64, other: f64) -> bool {
        score > other
    }

    fn bytes_for(&self, nodes: usize) -> u64 {
        match self.tally {
            Tally::Accuracy { .. } | Tally::MacroF1 { .. } => 0,
            Tally::Ranked { .. } => Ranking::bytes_for(nodes * self.scores_per_node()),
        }
    }

    fn to_words(&self) -> Cow<'_, [u64]> {
        match &self.tally {
            Tally::Accuracy { right, all } => vec![*right, *all].into(),
            Tally::MacroF1 { classes } => {
                classes.iter().flat_map(|it| [it.right, it.wrong]).collect()
            }
            Tally::Ranked { ranking, .. } => Cow::from(&ranking.entries),
        }
    }

    fn restore(&mut self, words: Vec<u64>) -> bool {
        match &mut self.tally {
            Tally::Accuracy { right, all } if words.len() == 2 => {
                *right = words[0];
                *all = words[1];
            }
            Tally::MacroF1 { classes } if words.len() == 2 * classes.len() => {
                for (counts, pair) in classes.iter_mut().zip(words.chunks_exact(2)) {
                    *counts = F1Counts { right: pair[0], wrong: pair[1] };
                }
            }
            Tally::Ranked { ranking, .. } => ranking.entries = words,
            Tally::Accuracy { .. } | Tally::MacroF1 { .. } => return false,
        }
        true
    }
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
        labels: ClassLabels<'_>,
    ) -> Option<f64> {
        let mut scorer = ClassScorer::new(metric, classes, positive, labels);
        for (node, logits) in (0..).zip(LOGITS.chunks(classes)) {
            scorer.add(&[node], logits);
        }
        scorer.score()
    }

    /// The expected values are those of scikit-learn 1.9.
    fn check(classes: usize, positive: Option<usize>, labels: ClassLabels<'_>, expected: [f64; 4]) {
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
            ClassLabels::Classes(&[0, 2, 1, 1, 2, 0, 0, 1]),
            [0.5, 0.5, 0.722_222, 0.599_074],
        );
    }

    #[test]
    fn two_classes_with_either_as_the_positive() {
        let labels = ClassLabels::Classes(&[0, 0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 1]);
        check(2, Some(1), labels, [0.666_667, 0.657_143, 0.657_143, 0.650_952]);
        check(2, Some(0), labels, [0.666_667, 0.657_143, 0.657_143, 0.700_093]);
    }

    #[test]
    fn several_labels() {
        let values = &[1, 0, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1];
        check(
            3,
            None,
            ClassLabels::Flags { values, width: 3 },
            [0.25, 0.666_667, 0.697_917, 0.714_286],
        );
    }

    #[test]
    fn a_ranking_metric_never_takes_more_memory_than_it_announced() {
        let labels = ClassLabels::Classes(&[1]);
        for positive in [None, Some(1)] {
            let mut scorer = ClassScorer::new(RocAuc, 24, positive, labels);
            for nodes in 1..2000 {
                scorer.add(&[0], &LOGITS);
                let Tally::Ranked { ranking, .. } = &scorer.tally else { unreachable!() };
                let taken = (ranking.entries.capacity() * size_of::<u64>()) as u64;
                assert!(taken <= scorer.bytes_for(nodes), "{nodes} nodes take {taken} bytes");
            }
        }
    }

    #[test]
    fn each_metric_stores_the_words_that_released_checkpoints_hold() {
        // The first node is rightly put in class 0. The second is in class 0 too, and put in class 1.
        let labels = ClassLabels::Classes(&[0, 0]);
        let words = |metric, logits: &[f32]| {
            let mut scorer = ClassScorer::new(metric, 2, Some(1), labels);
            scorer.add(&[0, 1], logits);
            scorer.to_words().into_owned()
        };
        assert_eq!(words(Accuracy, &[1.0, 0.0, 0.0, 1.0]), [1, 2]);
        assert_eq!(words(MacroF1, &[1.0, 0.0, 0.0, 1.0]), [1, 1, 0, 1]);
        // Class 1, a score of 0, and false.
        assert_eq!(words(RocAuc, &[0.0, 0.0]), [1 << 33 | 1 << 32]);
    }

    #[test]
    fn a_restored_scorer_has_the_same_score_and_words_of_another_length_are_refused() {
        let labels = ClassLabels::Classes(&[0, 2, 1, 1, 2, 0, 0, 1]);
        for metric in [Accuracy, MacroF1, RocAuc, AveragePrecision] {
            let mut saved = ClassScorer::new(metric, 3, None, labels);
            saved.add(&[0, 1, 2, 3, 4, 5, 6, 7], &LOGITS);
            let mut restored = ClassScorer::new(metric, 3, None, labels);
            assert!(restored.restore(saved.to_words().into_owned()));
            assert_eq!(restored.score(), saved.score(), "{metric}");
        }
        for metric in [Accuracy, MacroF1] {
            assert!(!ClassScorer::new(metric, 3, None, labels).restore(vec![0; 3]));
        }
    }

    #[test]
    fn unknown_labels_do_not_count_and_undefined_scores_are_absent() {
        let some = ClassLabels::Classes(&[0, -1, -1, 1, -1, -1, -1, -1]);
        assert_eq!(score(Accuracy, 3, None, some), Some(0.5));
        assert_eq!(score(Accuracy, 3, None, ClassLabels::Classes(&[-1; 8])), None);
        assert_eq!(score(RocAuc, 2, Some(1), ClassLabels::Classes(&[0; 12])), None);
    }
}
