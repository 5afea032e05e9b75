//! Steps that the device has been given, and whose results the host has not yet read.
//!
//! A GPU runs behind the host. Reading a step's loss at once would leave it idle, so the results
//! are copied back beside later steps, and read when they have long arrived.

use std::collections::VecDeque;
use std::time::Instant;

use graphmill_kernels::{Device, Download};
use graphmill_models::Workspace;

use super::plan::TrainingPlan;
use super::step::{Step, Then};
use crate::Result;

/// A step's results, on their way to the host.
pub(crate) struct PendingResults<'a> {
    outputs: Box<dyn Download + 'a>,
    losses: Box<dyn Download + 'a>,
}

impl<'a> PendingResults<'a> {
    /// Starts to copy the results of the step that `workspace` has just taken.
    pub fn start<D: Device>(device: &'a D, workspace: &mut Workspace<D>) -> Result<Self> {
        let [outputs, losses] = workspace.take_logits_and_losses();
        Ok(Self {
            outputs: device.start_download(outputs)?,
            losses: device.start_download(losses)?,
        })
    }
}

struct Queued<'a> {
    step: Step<'a>,
    results: PendingResults<'a>,
    /// When the device was first seen to have finished it.
    finished: Option<Instant>,
}

/// The steps that have yet to be reported.
pub(crate) struct UnreadSteps<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    /// The oldest first.
    steps: VecDeque<Queued<'a>>,
    /// When the step before the oldest of these was finished.
    last_finished: Instant,
}

impl<'a, D: Device> UnreadSteps<'a, D> {
    pub fn new(plan: &'a TrainingPlan<'a, D>) -> Self {
        Self { plan, steps: VecDeque::new(), last_finished: Instant::now() }
    }

    /// A step is timed from when the device finishes the one before. The host may queue it long
    /// before that, or read it long after, so this looks which have been finished meanwhile.
    pub fn push(&mut self, step: Step<'a>, results: PendingResults<'a>) {
        self.steps.push_back(Queued { step, results, finished: None });
        for queued in self.steps.iter_mut().filter(|queued| queued.finished.is_none()) {
            if !queued.results.losses.has_arrived() {
                break;
            }
            queued.finished = Some(Instant::now());
        }
    }

    /// Reads all steps but the last `lag`, and shows each to `observer`, who may ask for the rest too.
    /// Returns whether it wants to go on.
    pub fn report(
        &mut self,
        mut lag: usize,
        mut observer: impl FnMut(&Step<'_>) -> Result<Then>,
    ) -> Result<bool> {
        let mut goes_on = true;
        while self.steps.len() > lag
            && let Some(Queued { mut step, results, finished }) = self.steps.pop_front()
        {
            self.read(&mut step, results)?;
            step.is_latest = self.steps.is_empty();
            // With no later step under way, reading this one's results is part of its time.
            let finished = finished.filter(|_| !step.is_latest).unwrap_or_else(Instant::now);
            step.seconds = (finished - self.last_finished).as_secs_f64();
            self.last_finished = finished;
            let then = observer(&step)?;
            if then != Then::GoOn {
                lag = 0;
            }
            goes_on &= then != Then::End;
            if step.is_latest {
                // The observer may have saved a checkpoint, which is no part of the next step.
                self.last_finished = Instant::now();
            }
        }
        Ok(goes_on)
    }

    /// Fills in `step` with the loss and the outputs of all ranks, and refuses a loss that is not finite.
    fn read(&self, step: &mut Step<'_>, results: PendingResults<'_>) -> Result {
        let ranks = self.plan.context.ranks();
        let own_loss = results.losses.read()?.into_iter().map(f64::from).sum();
        step.loss = ranks.total(own_loss);
        if !step.loss.is_finite() {
            let number = step.number + 1;
            let epoch = step.number / self.plan.steps_per_epoch() + 1;
            let what = if step.loss.is_nan() { "NaN" } else { "infinite" };
            let problem = format!("the loss turned {what} at step {number}, in epoch {epoch}");
            return Err(self.plan.bound.diverged(&problem));
        }
        step.outputs = ranks.all().gather(&results.outputs.read()?).concat();
        Ok(())
    }
}
