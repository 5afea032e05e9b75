//! What a command tells its observer as it goes.

use super::results::{Epoch, LoggedSteps, Outcome};
use super::trial::Trial;

/// Something that happened during a command.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A choice that was made for the user, or a fact about the work.
    Note(&'a str),
    /// Something that probably spoils the result.
    Warning(&'a str),
    /// Long work has come this far.
    #[non_exhaustive]
    Progress {
        /// What is being done, such as "epoch 2/10".
        stage: &'a str,
        /// Units finished.
        done: u64,
        /// Units in all.
        total: u64,
        /// In training, the epoch's mean loss so far; the units are then batches.
        loss: Option<f64>,
        /// With features on disk, the share of the rows so far that came from the cache.
        hit_rate: Option<f64>,
    },
    /// As many steps have been taken as `log_every` says.
    Steps(&'a LoggedSteps),
    /// An epoch has ended.
    Epoch(&'a Epoch),
    /// A trial of a search has ended.
    Trial(&'a Trial),
    /// One of several runs has ended.
    #[non_exhaustive]
    Run {
        /// Its seed.
        seed: u64,
        /// Its scores.
        outcome: &'a Outcome,
    },
}
