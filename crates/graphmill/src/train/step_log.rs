//! A line for every so many steps: for `--log-every`, and for a watcher.

use graphmill_kernels::Device;

use super::plan::TrainingPlan;
use super::step::Step;
use crate::runtime::LoggedSteps;
use crate::task::Scorer;

/// Sums over the steps that the next line will report.
pub(crate) struct StepLog<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    every: u64,
    loss: f64,
    weight: f64,
    seconds: f64,
    scorer: Box<dyn Scorer + 'a>,
}

impl<'a, D: Device> StepLog<'a, D> {
    pub fn new(plan: &'a TrainingPlan<'a, D>, every: u64) -> Self {
        Self { plan, every, loss: 0.0, weight: 0.0, seconds: 0.0, scorer: plan.scorer() }
    }

    /// Counts a step, and returns a line if one is due.
    pub fn add(&mut self, step: &Step<'_>) -> Option<LoggedSteps> {
        self.loss += step.loss;
        self.weight += step.weight;
        self.seconds += step.seconds;
        let done = step.number + 1;
        let steps_until_line = done.next_multiple_of(self.every) - done;
        // The ranking metrics keep every score, so a long interval must not score all its steps.
        if steps_until_line < self.plan.steps_per_epoch() {
            self.scorer.add(step.examples, &step.outputs);
        }
        (steps_until_line == 0).then(|| self.take_line(done))
    }

    fn take_line(&mut self, step: u64) -> LoggedSteps {
        let context = self.plan.context;
        let scorer = &mut self.scorer;
        let train = context.compute(|| scorer.score());
        let loss = self.loss / self.weight;
        let line = LoggedSteps { step, loss, train, seconds: self.seconds };
        *self = Self::new(self.plan, self.every);
        line
    }
}
