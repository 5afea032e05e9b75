//! One run from its first step, or its checkpoint, through its epochs.

use graphmill_features::Hits;
use graphmill_kernels::Device;

use super::announce::{announce_model, announce_training};
use super::backend::Backend;
use super::ending::finish;
use super::ledger::{Ledger, OpenEpoch};
use super::needs::bytes_of_scores;
use super::periodic_test::PeriodicTest;
use super::plan::TrainingPlan;
use super::trainer::Trainer;
use super::validation::Validation;
use super::validation_tally::Validated;
use crate::run::{Position, Progress, RunFolder};
use crate::runtime::{Epoch, Event, Outcome, Profile, StageTimes, Timing, timed};
use crate::{Error, ErrorKind, Result};

/// A run in training: between the epochs of its [`Trainer`], it validates, reports and saves.
pub(crate) struct TrainingRun<'a, D: Device> {
    plan: &'a TrainingPlan<'a, D>,
    trainer: Trainer<'a, D>,
    ledger: Ledger<'a, D>,
    validation: Option<Validation<'a, D>>,
    periodic_test: Option<PeriodicTest<'a, D>>,
}

/// The scores that were taken after an epoch.
struct EpochScores {
    valid: Validated,
    test: Option<f64>,
    /// Those of validation in the cache in front of the disk.
    valid_hits: Hits,
}

impl<'a, D: Device> TrainingRun<'a, D> {
    /// Starts a model, or goes on from the checkpoint in `folder`.
    pub fn start(plan: &'a TrainingPlan<'a, D>, folder: Option<&'a RunFolder>) -> Result<Self>
    where
        D: Backend,
    {
        let ranks = plan.context.ranks();
        plan.check_intervals(folder.is_some())?;
        let periodic_test =
            plan.settings().test_every.map(|every| PeriodicTest::new(plan, every)).transpose()?;
        let mut trainer = Trainer::new(plan, bytes_of_scores(plan, folder.is_some()))?;
        let mut progress = Progress::new(plan.scorer());
        let is_resumed = match folder {
            Some(folder) => folder.restore(
                &plan.bound,
                &mut trainer.state,
                &mut progress,
                plan.steps_per_epoch(),
            )?,
            None => false,
        };
        let step = progress.position.step;
        if step > plan.last_step() {
            return Err(Error::usage(format!(
                "cannot resume: the run is at step {step}, in epoch {}, past what --epochs and --max-steps allow",
                step.div_ceil(plan.steps_per_epoch())
            )));
        }

        announce_model(plan, &trainer.state.model);
        announce_training(plan);
        if is_resumed {
            plan.context.note(format!("resuming after step {step} of {}", plan.last_step()));
        }
        let begin = || folder.map(|folder| folder.begin(&plan.record, &plan.bound)).transpose();
        ranks.on_first(|| ranks.patiently(begin))?;
        let validation = Validation::of(plan)?;
        // What it took to start is no part of the first epoch.
        ranks.take_exchange(0.0, Hits::default());
        let ledger = Ledger::new(plan, progress, folder);
        Ok(Self { plan, trainer, ledger, validation, periodic_test })
    }

    /// Trains to the end, and scores the model that is kept.
    pub fn run(mut self) -> Result<Outcome> {
        self.train_while(|_| true)?;
        // The final test wants the memory of the optimiser, of the batches and of earlier inference.
        let Self { plan, trainer, ledger, validation, periodic_test } = self;
        drop((validation, periodic_test));
        finish(plan, trainer.into_model(), ledger)
    }

    /// Trains as one trial of a search: with few checkpoints, with no test, and only for as long as
    /// it `is_worthwhile`. Returns whether it came to its end.
    pub fn try_out(&mut self, is_worthwhile: impl FnMut(&Position) -> bool) -> Result<bool> {
        self.ledger.saver.is_sparing = true;
        self.train_while(is_worthwhile)?;
        Ok(self.ledger.is_finished())
    }

    pub fn position(&self) -> &Position {
        &self.ledger.progress.position
    }

    fn train_while(&mut self, mut goes_on: impl FnMut(&Position) -> bool) -> Result {
        while !self.ledger.is_finished() && goes_on(self.position()) {
            if let Err(error) = self.epoch() {
                return Err(self.save_if_interrupted(error));
            }
        }
        Ok(())
    }

    /// Returns the error to end with, after saving a run that the user has stopped.
    fn save_if_interrupted(&mut self, error: Error) -> Error {
        if error.kind() != ErrorKind::Interrupted || self.ledger.saver.folder.is_none() {
            return error;
        }
        if let Err(error) = self.ledger.save(&self.trainer.state) {
            return error;
        }
        let step = self.ledger.progress.position.step;
        let message = format!("interrupted after step {step}, which is saved; go on with --resume");
        Error::new(ErrorKind::Interrupted, message)
    }

    /// Takes the steps that are left of the open epoch, and closes it.
    fn epoch(&mut self) -> Result {
        let plan = self.plan;
        let mut epoch = self.ledger.open_epoch();
        let mut times = self.take_steps(&mut epoch)?;

        // A longer run would not close a short epoch, or validate off the schedule. Such an ending
        // stays out of the checkpoint, so that a resumed run can be extended exactly.
        let every = plan.settings().eval_every;
        let is_scheduled = every > 0 && epoch.number.is_multiple_of(every);
        let is_last = epoch.steps.end == plan.last_step() || self.ledger.is_called_off;
        let validates = is_scheduled || (every > 0 && is_last);
        let is_regular = epoch.length() == plan.steps_per_epoch() && validates == is_scheduled;
        if !is_regular {
            self.ledger.save(&self.trainer.state)?;
        }

        let scores = timed(&mut times.validate, || self.score(epoch.number, validates));
        self.ledger.progress.position.times.validate += times.validate;
        let scores = scores?;
        let per_rank = self.ledger.meter.close_epoch(&times, plan.device);
        let mut report = self.close(&epoch, scores, times.wait)?;

        let is_saved = !is_regular
            || self.ledger.is_finished()
            || self.ledger.saver.is_due_after_epoch(&self.ledger.progress);
        if is_regular && is_saved {
            self.ledger.save(&self.trainer.state)?;
        }

        times.save = std::mem::take(&mut self.ledger.saver.seconds);
        report.profile = times.to_profile();
        report.timing = self.ledger.meter.timing();
        if per_rank.len() > 1 {
            report.per_rank = per_rank;
        }
        plan.context.emit(Event::Epoch(&report));
        self.ledger.ask_watcher(Event::Epoch(&report));
        if self.ledger.is_called_off && !is_saved {
            self.ledger.save(&self.trainer.state)?;
        }
        Ok(())
    }

    fn take_steps(&mut self, epoch: &mut OpenEpoch) -> Result<StageTimes> {
        let Self { plan, trainer, ledger, .. } = self;
        let left = ledger.progress.position.step..epoch.steps.end;
        plan.context.advance(&epoch.stage, left.start - epoch.steps.start, epoch.length(), None)?;
        ledger.meter.skip_waits();
        let times =
            trainer.take_steps(left, |state, step| ledger.count_step(epoch, state, step))?;
        ledger.progress.position.times += times;
        // A watcher may have cut the epoch short.
        epoch.steps.end = ledger.progress.position.step;
        Ok(times)
    }

    /// Takes the validation score if this `epoch` `validates`, and the test score if one is due.
    fn score(&mut self, epoch: u32, validates: bool) -> Result<EpochScores> {
        let inputs = &self.plan.bound.inputs;
        let valid = match &self.validation {
            Some(validation) if validates => validation.run(&mut self.trainer)?,
            _ => Validated::default(),
        };
        let valid_hits = inputs.store.take_disk_hits();
        let test = match &self.periodic_test {
            Some(test) => test.score_after(epoch, &self.trainer.state.model)?,
            None => None,
        };
        // The test's reads would otherwise count towards the hit rate of the next epoch's training.
        inputs.store.take_disk_hits();

        let settings = self.plan.settings();
        let is_first_validation = validates && epoch <= settings.eval_every;
        if is_first_validation && valid.score.is_none() {
            let metric = settings.metric;
            self.plan.context.warn(format!(
                "the validation labels do not define {metric}, as when all are the same or \
                 hidden; so the last model is kept, and patience cannot end training"
            ));
        }
        Ok(EpochScores { valid, test, valid_hits })
    }

    /// Adds `epoch` to the run's history, and returns its entry. It has `waited` that long for batches.
    fn close(&mut self, epoch: &OpenEpoch, scores: EpochScores, waited: f64) -> Result<Epoch> {
        let Self { plan, trainer, ledger, .. } = self;
        if let Some(score) = scores.valid.score {
            ledger.count_validation(epoch.number, score, &trainer.state.model)?;
        }
        let Ledger { progress, saver, .. } = ledger;
        let train = plan.context.compute(|| progress.scorer.score());
        saver.count_time(progress);
        let remote_hits = plan.bound.inputs.store.take_remote_hits();
        let gpu_hit_rates = trainer.take_gpu_hit_rates();
        let report = Epoch {
            epoch: epoch.number,
            loss: progress.mean_loss(),
            train,
            valid: scores.valid.score,
            valid_loss: scores.valid.loss,
            test: scores.test,
            seconds: progress.position.seconds,
            train_hit_rate: epoch.hits.rate(),
            valid_hit_rate: scores.valid_hits.rate(),
            gpu_feature_hit_rate: gpu_hit_rates.features,
            gpu_graph_hit_rate: gpu_hit_rates.graph,
            exchange: plan.context.ranks().take_exchange(waited, remote_hits),
            // A checkpoint does not store these three.
            profile: Profile::default(),
            timing: Timing::default(),
            per_rank: Vec::new(),
        };
        progress.close_epoch(report.clone(), plan.scorer());
        Ok(report)
    }
}
