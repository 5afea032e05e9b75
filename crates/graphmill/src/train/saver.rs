//! When a run is saved, and how long that takes.

use std::time::{Duration, Instant};

use graphmill_kernels::Device;

use super::plan::Setup;
use super::trainer::Trainer;
use crate::Result;
use crate::run::{Progress, RunFolder};
use crate::runtime::Ranks;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
/// A checkpoint holds the lines of all epochs so far. So that the cost of a run does not grow with
/// the square of its length, a long run waits until one in this many of those lines is new.
const LINES_PER_NEW_LINE: usize = 50;
/// It waits no longer than this, so slow epochs are each saved.
const EPOCH_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

/// Writes checkpoints, if there is a folder, and keeps the clocks that go with them.
pub(crate) struct Saver<'a> {
    pub folder: Option<&'a RunFolder>,
    last_saved: Instant,
    /// The epochs that were closed by then.
    saved_epochs: usize,
    /// Up to here, the epoch's time has been added to its [`Progress`].
    counted_until: Instant,
    /// Spent on saving, since the caller last took them.
    pub seconds: f64,
}

impl<'a> Saver<'a> {
    pub fn new(folder: Option<&'a RunFolder>) -> Self {
        let now = Instant::now();
        Self { folder, last_saved: now, saved_epochs: 0, counted_until: now, seconds: 0.0 }
    }

    /// Whether all ranks are to save after `done` steps: at `every` so many, or else by the clock.
    pub fn is_due(&self, ranks: &Ranks, done: u64, every: Option<u64>) -> bool {
        match every {
            _ if self.folder.is_none() => false,
            Some(every) => done.is_multiple_of(every),
            None => ranks.all().any(self.last_saved.elapsed() >= CHECKPOINT_INTERVAL),
        }
    }

    /// Whether all ranks are to save after the epoch that `progress` has just closed.
    pub fn is_due_after_epoch<D: Device>(&self, setup: &Setup<'_, D>, progress: &Progress) -> bool {
        if self.folder.is_none() {
            return false;
        }
        let position = &progress.position;
        let epochs = position.history.len();
        let has_grown = epochs - self.saved_epochs >= epochs / LINES_PER_NEW_LINE;
        let every = setup.settings().checkpoint_every;
        let is_asked_for = every.is_some_and(|every| position.step.is_multiple_of(every));
        let is_overdue = self.last_saved.elapsed() >= EPOCH_CHECKPOINT_INTERVAL;
        has_grown || is_asked_for || setup.problem.context.ranks().all().any(is_overdue)
    }

    pub fn count_time(&mut self, progress: &mut Progress) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        progress.position.seconds += (self.counted_until - since).as_secs_f64();
    }

    pub fn save<D: Device>(&mut self, trainer: &Trainer<'_, D>, progress: &mut Progress) -> Result {
        let Some(folder) = self.folder else { return Ok(()) };
        self.count_time(progress);
        folder.save(trainer, progress)?;
        self.last_saved = Instant::now();
        self.saved_epochs = progress.position.history.len();
        let seconds = (self.last_saved - self.counted_until).as_secs_f64();
        self.seconds += seconds;
        progress.position.times.save += seconds;
        Ok(())
    }
}
