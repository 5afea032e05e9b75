//! When a run is saved, and how long that takes.

use std::time::{Duration, Instant};

use graphmill_kernels::Device;

use super::plan::TrainingPlan;
use crate::Result;
use crate::run::{ModelState, Progress, RunFolder};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
/// A checkpoint holds the lines of all epochs so far. So that the cost of a run does not grow with
/// the square of its length, a long run waits until one in this many of those lines is new.
const LINES_PER_NEW_LINE: usize = 50;
/// It waits no longer than this, so slow epochs are each saved.
const EPOCH_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);

/// Writes checkpoints, if there is a folder, and keeps the clocks that go with them.
pub(crate) struct Saver<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    pub folder: Option<&'a RunFolder>,
    /// Whether it saves only by the clock, and not after each epoch.
    pub is_sparing: bool,
    last_saved: Instant,
    /// The epochs that were closed by then.
    saved_epochs: usize,
    /// Up to here, the epoch's time has been added to its [`Progress`].
    counted_until: Instant,
    /// Spent on saving, since the caller last took them.
    pub seconds: f64,
}

impl<'a, D: Device> Saver<'a, D> {
    pub fn new(plan: &'a TrainingPlan<'a, D>, folder: Option<&'a RunFolder>) -> Self {
        let now = Instant::now();
        Self {
            plan,
            folder,
            is_sparing: false,
            last_saved: now,
            saved_epochs: 0,
            counted_until: now,
            seconds: 0.0,
        }
    }

    /// Whether all ranks are to save after `done` steps: at `--checkpoint-every`, or else by the clock.
    pub fn is_due(&self, done: u64) -> bool {
        let ranks = self.plan.context.ranks();
        match self.plan.settings().checkpoint_every {
            _ if self.folder.is_none() => false,
            Some(every) => done.is_multiple_of(every),
            None => ranks.all().any(self.last_saved.elapsed() >= CHECKPOINT_INTERVAL),
        }
    }

    /// Whether all ranks are to save after the epoch that `progress` has just closed.
    pub fn is_due_after_epoch(&self, progress: &Progress<'_>) -> bool {
        if self.folder.is_none() {
            return false;
        }
        let position = &progress.position;
        let epochs = position.history.len();
        let has_grown = epochs - self.saved_epochs >= epochs / LINES_PER_NEW_LINE;
        let every = self.plan.settings().checkpoint_every;
        let is_asked_for = every.is_some_and(|every| position.step.is_multiple_of(every));
        let interval =
            if self.is_sparing { CHECKPOINT_INTERVAL } else { EPOCH_CHECKPOINT_INTERVAL };
        let is_overdue = self.last_saved.elapsed() >= interval;
        (has_grown && !self.is_sparing)
            || is_asked_for
            || self.plan.context.ranks().all().any(is_overdue)
    }

    /// Adds the time since the last call to that of the open epoch.
    pub fn count_time(&mut self, progress: &mut Progress<'_>) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        progress.position.seconds += (self.counted_until - since).as_secs_f64();
    }

    pub fn save(&mut self, state: &ModelState<D>, progress: &mut Progress<'_>) -> Result {
        let Some(folder) = self.folder else { return Ok(()) };
        self.count_time(progress);
        folder.save(&self.plan.bound, state, progress)?;
        self.last_saved = Instant::now();
        self.saved_epochs = progress.position.history.len();
        let seconds = (self.last_saved - self.counted_until).as_secs_f64();
        self.seconds += seconds;
        progress.position.times.save += seconds;
        Ok(())
    }
}
