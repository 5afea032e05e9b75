//! Steps that the device has been given, and whose results the host has not yet read.
//!
//! A GPU runs behind the host. Reading a step's loss at once would leave it idle, so the results
//! are copied back beside later steps, and read when they have long arrived.

use std::collections::VecDeque;
use std::time::Instant;

use graphmill_kernels::{Device, Download};

use super::trainer::{Step, Then, Trainer};
use crate::Result;

/// A step's results, on their way to the host.
pub(crate) struct Results<'a> {
    pub logits: Box<dyn Download + 'a>,
    pub losses: Box<dyn Download + 'a>,
}

struct Queued<'a> {
    step: Step<'a>,
    results: Results<'a>,
    /// When the device was first seen to have finished it.
    finished: Option<Instant>,
}

pub(crate) struct Unread<'a, F> {
    /// The oldest first.
    steps: VecDeque<Queued<'a>>,
    /// Is shown each step once it has been read.
    observer: F,
    /// When the step before the oldest of these was finished.
    last_finished: Instant,
}

impl<'a, F> Unread<'a, F> {
    pub fn new(observer: F) -> Self {
        Self { steps: VecDeque::new(), observer, last_finished: Instant::now() }
    }

    /// A step is timed from when the device finishes the one before. The host may queue it long
    /// before that, or read it long after, so this looks which have been finished meanwhile.
    pub fn push(&mut self, step: Step<'a>, results: Results<'a>) {
        self.steps.push_back(Queued { step, results, finished: None });
        for queued in self.steps.iter_mut().filter(|queued| queued.finished.is_none()) {
            if !queued.results.losses.has_arrived() {
                break;
            }
            queued.finished = Some(Instant::now());
        }
    }

    /// Reads and shows all steps but the last `lag`, or all if the observer asks to catch up.
    pub fn read<'t, D: Device>(&mut self, trainer: &Trainer<'t, D>, mut lag: usize) -> Result
    where
        F: FnMut(&Trainer<'t, D>, Step<'_>) -> Result<Then>,
    {
        while self.steps.len() > lag
            && let Some(Queued { mut step, results, finished }) = self.steps.pop_front()
        {
            trainer.read(&mut step, results)?;
            let finished = finished.unwrap_or_else(Instant::now);
            step.seconds = (finished - self.last_finished).as_secs_f64();
            self.last_finished = finished;
            let is_latest = self.steps.is_empty();
            if (self.observer)(trainer, Step { is_latest, ..step })? == Then::CatchUp {
                lag = 0;
            }
            if is_latest {
                // The observer may have saved a checkpoint, which is no part of the next step.
                self.last_finished = Instant::now();
            }
        }
        Ok(())
    }
}
