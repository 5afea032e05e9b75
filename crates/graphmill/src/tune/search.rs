//! Choosing the next trial from the earlier ones alone, so that a search can go on from its record.
//!
//! First come the starting designs. Then the best design so far is changed, one thing at a time.
//! Last, the best is trained for longer.

use std::cmp::Ordering;

use super::changes::{changes, with_more_dropout};
use super::designs::{constrained, describe, starts};
use super::facts::Facts;
use crate::config::Options;
use crate::run::{Phase, SearchRecord, TrialRecord};

/// The shares of the budget: for one short trial, for all of them, and for each longer one.
const SHORT_SHARE: f64 = 0.048;
const ALL_SHORT_SHARE: f64 = 0.6;
const LONGER_SHARE: f64 = 0.2;
const LONGER_TRIALS: usize = 2;
/// The more trials are compared on the same validation nodes, the more the best owes to chance.
const MAX_SHORT_TRIALS: usize = 30;
/// `--trials` leaves room for one longer trial in this many.
const TRIALS_PER_LONGER: usize = 4;
/// A trial is not dropped unless there are this many to compare it with.
const MIN_RIVALS: usize = 3;

/// A trial to run.
#[derive(Debug)]
pub(super) struct Proposal {
    pub phase: Phase,
    /// What is tried, in words.
    pub idea: String,
    /// The name of the change that it makes, if it makes one.
    pub change: Option<&'static str>,
    /// With the user's options in it.
    pub design: Options,
    /// Its share of the budget.
    pub share: f64,
    /// Of a longer trial, the steps that its design has had before.
    pub earlier_steps: Option<u64>,
    /// It is dropped if its first half does not reach this validation score.
    pub threshold: Option<f64>,
}

pub(super) struct Search<'a> {
    pub record: &'a SearchRecord,
    pub facts: Facts,
    /// Whether one score is strictly better than another.
    pub is_better: &'a dyn Fn(f64, f64) -> bool,
    /// What has turned out not to suit the data, the user's options or the budget.
    pub unfit: &'a [Proposal],
}

impl Search<'_> {
    /// `None` if the search is over.
    pub fn next(&self) -> Option<Proposal> {
        let trials = &self.record.trials;
        if let Some(limit) = self.record.limit.map(|limit| limit as usize) {
            let short = || self.start().or_else(|| self.change());
            let for_longer = (limit / TRIALS_PER_LONGER).min(LONGER_TRIALS);
            return match limit.saturating_sub(trials.len()) {
                0 => None,
                left if left <= for_longer => self.longer().or_else(short),
                _ => short().or_else(|| self.longer()),
            };
        }
        let spent: f64 = trials.iter().map(|trial| trial.work).sum();
        let has_room = trials.len() < MAX_SHORT_TRIALS
            && trials.iter().all(|trial| trial.phase != Phase::Longer)
            && self.record.budget.is_none_or(|budget| spent < ALL_SHORT_SHARE * budget);
        let change = || has_room.then(|| self.change()).flatten();
        self.start().or_else(change).or_else(|| self.longer())
    }

    /// The better one first: by the validation score, and then by the validation loss.
    pub fn compare(&self, a: &TrialRecord, b: &TrialRecord) -> Ordering {
        let by_score = a.report.valid.zip(b.report.valid).map(|(a, b)| self.compare_scores(a, b));
        let by_loss = a.valid_loss.zip(b.valid_loss).map(|(a, b)| a.total_cmp(&b));
        by_score.unwrap_or(Ordering::Equal).then(by_loss.unwrap_or(Ordering::Equal))
    }

    fn compare_scores(&self, a: f64, b: f64) -> Ordering {
        (self.is_better)(b, a).cmp(&(self.is_better)(a, b))
    }

    fn short_trials(&self) -> impl Iterator<Item = &TrialRecord> {
        self.record.trials.iter().filter(|trial| trial.phase != Phase::Longer)
    }

    /// The short trials that came to their end, the best first.
    fn ranking(&self) -> Vec<&TrialRecord> {
        let mut finished: Vec<_> = self.short_trials().filter(|it| it.is_finished()).collect();
        finished.sort_by(|a, b| self.compare(a, b));
        finished
    }

    fn is_new(&self, design: &Options, phase: Phase) -> bool {
        let is_alike = |other: Phase| (other == Phase::Longer) == (phase == Phase::Longer);
        !self.record.trials.iter().any(|it| is_alike(it.phase) && it.design == *design)
            && !self.unfit.iter().any(|it| is_alike(it.phase) && it.design == *design)
    }

    /// A short trial of `design`, unless it has been tried.
    fn propose(&self, design: &Options, phase: Phase) -> Option<Proposal> {
        let design = constrained(design, &self.record.fixed, self.facts);
        self.is_new(&design, phase).then(|| Proposal {
            phase,
            idea: describe(&design),
            change: None,
            design,
            share: SHORT_SHARE,
            earlier_steps: None,
            threshold: self.threshold(phase),
        })
    }

    /// A change must keep up with the better half of the earlier trials. A start may learn slowly
    /// and still win, so it need only keep up with the worst.
    fn threshold(&self, phase: Phase) -> Option<f64> {
        let mut scores: Vec<_> = self.short_trials().filter_map(|trial| trial.midway).collect();
        scores.sort_by(|&a, &b| self.compare_scores(a, b));
        match phase {
            _ if scores.len() < MIN_RIVALS => None,
            Phase::Start => scores.last().copied(),
            _ => Some(scores[scores.len() / 2]),
        }
    }

    fn start(&self) -> Option<Proposal> {
        starts(self.facts).iter().find_map(|design| self.propose(design, Phase::Start))
    }

    /// The change that has just helped, once more; or else the first that has been tried the least.
    fn change(&self) -> Option<Proposal> {
        let best = *self.ranking().first()?;
        let mut changes = changes(&best.design, self.facts, self.record.fixed.seed.unwrap_or(0));
        changes.sort_by_key(|change| {
            let has_made = |trial: &&TrialRecord| trial.change.as_deref() == Some(change.name);
            (!has_made(&best), self.short_trials().filter(has_made).count())
        });
        changes.iter().find_map(|change| {
            Some(Proposal {
                idea: format!("trial {}: {}", best.report.trial, change.name),
                change: Some(change.name),
                ..self.propose(&change.design, Phase::Change)?
            })
        })
    }

    /// The best design, and then the same with more dropout.
    fn longer(&self) -> Option<Proposal> {
        let best = *self.ranking().first()?;
        let steadier =
            constrained(&with_more_dropout(&best.design), &self.record.fixed, self.facts);
        let designs = [(best.design.clone(), ""), (steadier, ", with more dropout")];
        let (design, words) = designs.into_iter().find(|(it, _)| self.is_new(it, Phase::Longer))?;
        Some(Proposal {
            phase: Phase::Longer,
            idea: format!("trial {}: trained for longer{words}", best.report.trial),
            change: None,
            design,
            share: LONGER_SHARE,
            earlier_steps: Some(best.report.steps),
            threshold: None,
        })
    }
}
