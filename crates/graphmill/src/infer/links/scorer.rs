//! What a ranking asks of whatever scores pairs: a model, or its baseline.

use crate::task::links::Query;
use crate::{Error, ErrorKind, Result};

pub(crate) trait PairScorer: Sync {
    /// About the multiply-adds that one pair takes among many.
    fn work_per_pair(&self) -> f64;

    /// How many queries are best scored against a block of candidates together.
    fn queries_at_once(&self) -> usize;

    /// Whether a pair with times has had an edge already.
    fn has_met(&self, _: Query, _answer: u32) -> bool {
        false
    }

    /// Gets ready to score answers to `queries`, on one thread.
    fn ask<'a>(&'a self, queries: &'a [Query]) -> Result<Box<dyn Asked + 'a>>;
}

/// Some queries that are ready for answers, which are named by their places.
pub(crate) trait Asked {
    /// The score of each of `answers`, to the query whose number is at the same place in `asked`.
    fn listed(&mut self, asked: Vec<u32>, answers: &[u32]) -> Result<&[f32]>;

    /// The scores of some `candidates` for each query, query by query.
    fn against(&mut self, candidates: &[u32]) -> Result<&[f32]>;

    /// The score of one of `answers` for each query. It has the very bits that
    /// [`against`](Self::against) gives that pair, so that ties are seen.
    fn own(&mut self, answers: &[u32]) -> Result<Vec<f32>> {
        Ok(self.listed((0..answers.len() as u32).collect(), answers)?.to_vec())
    }
}

/// [`Asked::against`] for `queries` queries, as the arguments of [`Asked::listed`].
pub(super) struct AllPairs {
    pub asked: Vec<u32>,
    pub answers: Vec<u32>,
}

impl AllPairs {
    pub fn of(queries: usize, candidates: &[u32]) -> Self {
        let asked = (0..queries as u32).flat_map(|it| std::iter::repeat_n(it, candidates.len()));
        Self { asked: asked.collect(), answers: candidates.repeat(queries) }
    }
}

/// Refuses scores that cannot be ranked. NaN is above nothing, so an edge with it would come first.
pub(super) fn check_scores(scores: &[f32]) -> Result {
    // Without a way out of the loop, it is vectorised.
    if scores.iter().fold(true, |are_finite, score| are_finite & score.is_finite()) {
        return Ok(());
    }
    let message = "the score of a pair is NaN or infinite; train with a lower --lr";
    Err(Error::new(ErrorKind::Diverged, message))
}
