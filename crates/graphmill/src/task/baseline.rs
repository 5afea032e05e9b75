//! What a predictor scores that looks at nothing.

use graphmill_dataset::Split;

use super::interface::Task;
use crate::Result;
use crate::config::Metric;

/// The score of always giving one answer, or of ranking pairs by one count.
#[derive(Clone, Copy)]
pub(crate) struct Baseline {
    /// That answer or count, in words.
    pub answer: &'static str,
    pub score: f64,
    pub ranks_pairs: bool,
}

impl Baseline {
    /// `None` if there is no training example to take the answer from, or `split` has no score.
    pub fn of(task: &dyn Task, metric: Metric, split: Split) -> Result<Option<Self>> {
        if task.examples(Split::Train)?.is_empty() {
            return Ok(None);
        }
        let trivial = task.trivial(metric)?;
        let mut scorer = task.scorer(metric);
        for &example in task.examples(split)? {
            scorer.add(&[example], &trivial.output);
        }
        Ok(scorer.score().map(|score| Self { answer: trivial.answer, score, ranks_pairs: false }))
    }
}
