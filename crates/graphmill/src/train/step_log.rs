//! `--log-every`: a line for every so many steps.

use graphmill_kernels::Device;
use serde::Serialize;

use super::plan::Setup;
use super::trainer::Step;
use crate::runtime::Event;
use crate::task::Scorer;

/// The steps since the last such report, or since the run was begun or resumed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename = "step")]
#[non_exhaustive]
pub struct LoggedSteps {
    /// The number of the last of them, from 1 at the start of the run.
    pub step: u64,
    /// The mean loss over their training nodes, on all ranks.
    pub loss: f64,
    /// The score of their batches, with sampling and dropout; of at most an epoch's worth.
    pub train: Option<f64>,
    /// The time that they took together, without validation and checkpoints.
    pub seconds: f64,
}

/// Sums over the steps that the next line will report.
pub(crate) struct StepLog<'a, D: Device> {
    setup: &'a Setup<'a, D>,
    every: u64,
    loss: f64,
    weight: f64,
    seconds: f64,
    scorer: Scorer,
}

impl<'a, D: Device> StepLog<'a, D> {
    pub fn new(setup: &'a Setup<'a, D>, every: u64) -> Self {
        Self { setup, every, loss: 0.0, weight: 0.0, seconds: 0.0, scorer: setup.record.scorer() }
    }

    /// Counts a step, and emits a line if one is due.
    pub fn add(&mut self, step: &Step<'_>) {
        self.loss += step.loss;
        self.weight += step.weight;
        self.seconds += step.seconds;
        let done = step.number + 1;
        let steps_until_line = done.next_multiple_of(self.every) - done;
        // The ranking metrics keep every score, so a long interval must not score all its steps.
        if steps_until_line < self.setup.steps_per_epoch() {
            self.scorer.add(step.seeds, &step.logits, self.setup.task.labels());
        }
        if steps_until_line == 0 {
            self.emit(done);
        }
    }

    fn emit(&mut self, step: u64) {
        let context = self.setup.problem.context;
        let scorer = &mut self.scorer;
        let train = context.compute(|| scorer.score());
        let loss = self.loss / self.weight;
        context.emit(Event::Steps(&LoggedSteps { step, loss, train, seconds: self.seconds }));
        *self = Self::new(self.setup, self.every);
    }
}
