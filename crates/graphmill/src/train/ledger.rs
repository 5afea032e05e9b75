//! The bookkeeping of a run: all that is counted, shown and saved as its steps are reported.

use std::ops::Range;

use graphmill_features::Hits;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::meter::Meter;
use super::plan::TrainingPlan;
use super::saver::Saver;
use super::step::{Step, Then};
use super::step_log::StepLog;
use crate::Result;
use crate::run::{Best, ModelState, Progress, RunFolder};
use crate::runtime::Event;

/// The epoch that is being trained.
pub(crate) struct OpenEpoch {
    /// From 1.
    pub number: u32,
    /// All its steps, of which a resumed run may have taken some already.
    pub steps: Range<u64>,
    /// Its name on the progress bar.
    pub stage: String,
    /// Those of its batches in the cache in front of the disk.
    pub hits: Hits,
}

impl OpenEpoch {
    /// Its number of steps, which `--max-steps` can cut short.
    pub fn length(&self) -> u64 {
        self.steps.end - self.steps.start
    }
}

/// All that a run keeps track of beside its model.
pub(crate) struct Ledger<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    pub progress: Progress<'a>,
    pub saver: Saver<'a, D>,
    pub meter: Meter<'a>,
    step_log: Option<StepLog<'a, D>>,
    /// Makes a line of each step, if a watcher wants those.
    watched_steps: Option<StepLog<'a, D>>,
    /// Whether the watcher has ended training.
    pub is_called_off: bool,
}

impl<'a, D: Device> Ledger<'a, D> {
    /// Goes on from `progress`, and starts the clocks.
    pub fn new(
        plan: &'a TrainingPlan<'a, D>,
        progress: Progress<'a>,
        folder: Option<&'a RunFolder>,
    ) -> Self {
        let wants_steps = plan.context.watcher.as_ref().is_some_and(|it| it.of_steps);
        Self {
            plan,
            progress,
            saver: Saver::new(plan, folder),
            meter: Meter::new(plan.context.ranks(), plan.steps_per_epoch()),
            step_log: plan.settings().log_every.map(|every| StepLog::new(plan, every)),
            watched_steps: wants_steps.then(|| StepLog::new(plan, 1)),
            is_called_off: false,
        }
    }

    pub fn is_out_of_patience(&self) -> bool {
        self.plan.settings().patience.is_some_and(|most| self.progress.position.stale >= most)
    }

    pub fn is_finished(&self) -> bool {
        self.progress.position.history.len() as u64 >= self.plan.epoch_count()
            || self.is_out_of_patience()
            || self.is_called_off
    }

    /// Shows `event` to the watcher, if there is one.
    pub fn ask_watcher(&mut self, event: Event<'_>) {
        if let Some(watcher) = &self.plan.context.watcher {
            self.is_called_off |= (watcher.ends_training)(event);
        }
    }

    /// The epoch after those that are closed.
    pub fn open_epoch(&self) -> OpenEpoch {
        let number = self.progress.position.history.len() as u32 + 1;
        let first = u64::from(number - 1) * self.plan.steps_per_epoch();
        let end = self.plan.last_step().min(first + self.plan.steps_per_epoch());
        let stage = format!("epoch {number}/{}", self.plan.epoch_count());
        OpenEpoch { number, steps: first..end, stage, hits: Hits::default() }
    }

    /// Counts a `step` of `epoch`, shows the progress, and saves `state` if a checkpoint is due.
    pub fn count_step(
        &mut self,
        epoch: &mut OpenEpoch,
        state: &ModelState<D>,
        step: &Step<'_>,
    ) -> Result<Then> {
        self.meter.add(step);
        if let Some(line) = self.step_log.as_mut().and_then(|log| log.add(step)) {
            self.plan.context.emit(Event::Steps(&line));
        }
        self.progress.add_step(step.loss, step.weight);
        self.progress.scorer.add(step.examples, &step.outputs);
        epoch.hits += step.hits;

        let done = step.number + 1;
        self.plan.context.emit(Event::Progress {
            stage: &epoch.stage,
            done: done - epoch.steps.start,
            total: epoch.length(),
            loss: Some(self.progress.mean_loss()),
            hit_rate: epoch.hits.rate(),
        });

        if let Some(line) = self.watched_steps.as_mut().and_then(|log| log.add(step)) {
            self.ask_watcher(Event::Steps(&line));
        }
        if self.is_called_off {
            return Ok(Then::End);
        }

        // After an epoch's last step, the checkpoint waits for the validation.
        if self.saver.is_due(done) && done < epoch.steps.end {
            if !step.is_latest {
                return Ok(Then::CatchUp);
            }
            self.save(state)?;
            self.meter.skip_waits();
        }
        Ok(Then::GoOn)
    }

    /// Keeps the weights of `model` if its validation `score` after `epoch` is the best so far.
    pub fn count_validation(&mut self, epoch: u32, score: f64, model: &Model<D>) -> Result {
        let Progress { position, scorer, best_weights } = &mut self.progress;
        if position.best.is_some_and(|best| !scorer.is_better(score, best.score)) {
            position.stale += 1;
            return Ok(());
        }
        let weights = model.values().iter().map(|it| self.plan.device.download(it));
        *best_weights = weights.collect::<Result<_, _>>()?;
        position.best = Some(Best { epoch, step: position.step, score });
        position.stale = 0;
        Ok(())
    }

    /// Writes a checkpoint, if the run has a folder.
    pub fn save(&mut self, state: &ModelState<D>) -> Result {
        self.saver.save(state, &mut self.progress)
    }
}
