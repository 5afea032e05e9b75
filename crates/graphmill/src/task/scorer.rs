//! What every metric can do.

use std::borrow::Cow;

/// Accumulates one metric over the outputs of a model. Examples without a label do not count.
pub(crate) trait Scorer: Send + Sync {
    /// Adds a row of `outputs` for each of `examples`.
    fn add(&mut self, examples: &[u32], outputs: &[f32]);

    /// The score, unless nothing that was seen defines it.
    fn score(&mut self) -> Option<f64>;

    /// Whether `score` is strictly better than `other`. Nothing else may assume that more is better.
    fn is_better(&self, score: f64, other: f64) -> bool;

    /// The most memory that scoring that many `examples` takes.
    fn bytes_for(&self, examples: usize) -> u64;

    /// All that has been seen, as a checkpoint stores it.
    fn to_words(&self) -> Cow<'_, [u64]>;

    /// Goes on from what [`to_words`](Self::to_words) gave. Returns `false` if these cannot be the
    /// words of this metric.
    #[must_use]
    fn restore(&mut self, words: Vec<u64>) -> bool;
}

/// The mean of the scores of several classes or targets, unless there are none.
pub(super) fn mean(scores: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = scores.fold((0.0, 0), |(sum, count), score| (sum + score, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
