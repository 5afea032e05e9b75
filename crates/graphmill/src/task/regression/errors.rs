//! The scores of a regression, accumulated batch by batch. They agree with scikit-learn's.

use std::borrow::Cow;

use super::labels::Amounts;
use crate::config::Metric;
use crate::data::TargetScale;
use crate::task::scorer::{Scorer, mean};

/// Labels whose variance is below this share of their mean square are taken to be all the same.
const LEAST_VARIANCE: f64 = 1e-12;

/// Sums over the labels of one target.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    absolute_errors: f64,
    squared_errors: f64,
    /// These two are of the labels less the mean of training, so that a large offset costs no digits.
    labels: f64,
    squared_labels: f64,
}

impl Sums {
    const WORDS: usize = 5;

    fn to_words(self) -> [u64; Self::WORDS] {
        let Self { count, absolute_errors, squared_errors, labels, squared_labels } = self;
        [count, absolute_errors, squared_errors, labels, squared_labels].map(f64::to_bits)
    }

    fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [count, absolute_errors, squared_errors, labels, squared_labels] =
            words.map(f64::from_bits);
        Self { count, absolute_errors, squared_errors, labels, squared_labels }
    }

    fn score(&self, metric: Metric) -> Option<f64> {
        if self.count == 0.0 {
            return None;
        }
        match metric {
            Metric::Mae => Some(self.absolute_errors / self.count),
            Metric::Rmse => Some((self.squared_errors / self.count).sqrt()),
            Metric::R2 => {
                let spread = self.squared_labels - self.labels * self.labels / self.count;
                let varies = spread > LEAST_VARIANCE * self.squared_labels;
                varies.then(|| 1.0 - self.squared_errors / spread)
            }
            _ => None,
        }
    }
}

/// Accumulates the errors of a model's outputs, in the labels' own units.
pub(crate) struct ErrorScorer<'a> {
    amounts: Amounts<'a>,
    scales: &'a [TargetScale],
    metric: Metric,
    targets: Vec<Sums>,
}

impl<'a> ErrorScorer<'a> {
    pub fn new(metric: Metric, amounts: Amounts<'a>, scales: &'a [TargetScale]) -> Self {
        Self { amounts, scales, metric, targets: vec![Sums::default(); amounts.width] }
    }

    /// The score of one target, under any metric of regression.
    pub fn score_of(&self, target: usize, metric: Metric) -> Option<f64> {
        self.targets[target].score(metric)
    }
}

impl Scorer for ErrorScorer<'_> {
    fn add(&mut self, nodes: &[u32], outputs: &[f32]) {
        for (&node, outputs) in nodes.iter().zip(outputs.chunks_exact(self.amounts.width)) {
            for (target, amount) in self.amounts.known(node) {
                let scale = self.scales[target];
                let error = scale.amount(outputs[target]) - amount;
                let centred = amount - scale.mean;
                let sums = &mut self.targets[target];
                sums.count += 1.0;
                sums.absolute_errors += error.abs();
                sums.squared_errors += error * error;
                sums.labels += centred;
                sums.squared_labels += centred * centred;
            }
        }
    }

    /// The mean over the targets for which the score is defined.
    fn score(&mut self) -> Option<f64> {
        mean(self.targets.iter().filter_map(|sums| sums.score(self.metric)))
    }

    fn is_better(&self, score: f64, other: f64) -> bool {
        if self.metric == Metric::R2 { score > other } else { score < other }
    }

    fn bytes_for(&self, _: usize) -> u64 {
        0
    }

    fn to_words(&self) -> Cow<'_, [u64]> {
        self.targets.iter().flat_map(|sums| sums.to_words()).collect()
    }

    fn restore(&mut self, words: Vec<u64>) -> bool {
        if words.len() != Sums::WORDS * self.targets.len() {
            return false;
        }
        self.targets = words.as_chunks().0.iter().copied().map(Sums::from_words).collect();
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric::{Mae, R2, Rmse};

    const NAN: f64 = f64::NAN;

    fn scores(values: &[f64], scales: &[TargetScale], outputs: &[f32]) -> [Option<f64>; 3] {
        let amounts = Amounts { values, width: scales.len() };
        let nodes: Vec<_> = (0..(values.len() / scales.len()) as u32).collect();
        [Mae, Rmse, R2].map(|metric| {
            let mut scorer = ErrorScorer::new(metric, amounts, scales);
            scorer.add(&nodes, outputs);
            let mut restored = ErrorScorer::new(metric, amounts, scales);
            assert!(!restored.restore(vec![0; 3]));
            assert!(restored.restore(scorer.to_words().into_owned()));
            restored.score()
        })
    }

    fn assert_near(found: [Option<f64>; 3], expected: [f64; 3]) {
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found.unwrap() - expected).abs() < 1e-9, "{found:?}, expected {expected}");
        }
    }

    /// The labels are 1, 2, 4 and 9, whose squares around their mean add up to 38. The predictions
    /// are 2, 2, 2 and 6.
    #[test]
    fn errors_are_in_the_labels_own_units_however_far_those_are_from_zero() {
        for offset in [0.0, 1e12] {
            let labels = [1.0, 2.0, NAN, 4.0, 9.0].map(|label| label + offset);
            let scale = TargetScale { mean: offset + 4.0, deviation: 2.0 };
            let found = scores(&labels, &[scale], &[-1.0, -1.0, 7.0, -1.0, 1.0]);
            assert_near(found, [1.5, 3.5_f64.sqrt(), 1.0 - 14.0 / 38.0]);
        }
    }

    #[test]
    fn several_targets_are_averaged_and_those_without_a_score_left_out() {
        let plain = TargetScale { mean: 0.0, deviation: 1.0 };
        let labels = [0.0, 0.1, NAN, 4.0, 0.1, NAN];
        let found = scores(&labels, &[plain; 3], &[1.0, 0.0, 5.0, 3.0, 0.0, 5.0]);
        assert_near(found, [0.55, 0.55, 0.75]);
        assert_eq!(scores(&[NAN], &[plain], &[0.0]), [None; 3]);
    }
}
