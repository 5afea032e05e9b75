//! What a predictor scores that learns nothing.

use graphmill_dataset::{Split, Time};

use super::interface::Task;
use super::past_means::PastMeans;
use crate::Result;
use crate::config::Metric;

/// How a trivial predictor answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BaselineKind {
    /// The same for all examples.
    Constant,
    /// With the earlier labels of each example's own node.
    OwnPast,
    /// By ranking pairs by one count.
    Ranking,
}

/// The score of a trivial predictor.
#[derive(Clone, Copy)]
pub(crate) struct Baseline {
    /// Its answer or its count, in words.
    pub answer: &'static str,
    pub score: f64,
    pub kind: BaselineKind,
    /// What the examples are called.
    pub noun: &'static str,
}

impl Baseline {
    /// For timed examples, it is the better of one answer for all and each node's past mean, from
    /// the labels that are known `as_of` some time. It is `None` if there is no training example to
    /// take the answer from, or `split` has no score.
    pub fn of(
        task: &dyn Task,
        metric: Metric,
        split: Split,
        as_of: Option<Time>,
    ) -> Result<Option<Self>> {
        if task.examples(Split::Train)?.is_empty() {
            return Ok(None);
        }
        let trivial = task.trivial(metric)?;
        let mut scorer = task.scorer(metric);
        for &example in task.examples(split)? {
            scorer.add(&[example], &trivial.output);
        }
        let Some(score) = scorer.score() else { return Ok(None) };
        let noun = task.dataset().task().map_or("nodes", |stored| stored.examples.noun());
        let constant = Self { answer: trivial.answer, score, kind: BaselineKind::Constant, noun };

        let Some(past_means) = PastMeans::of(task, as_of)? else { return Ok(Some(constant)) };
        let mut scorer = task.scorer(metric);
        past_means.for_each(split, |example, output| scorer.add(&[example], output))?;
        Ok(Some(match scorer.score().filter(|&score| scorer.is_better(score, constant.score)) {
            Some(score) => Self {
                answer: "each one's own past mean",
                score,
                kind: BaselineKind::OwnPast,
                noun,
            },
            None => constant,
        }))
    }
}
