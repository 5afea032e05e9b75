//! One run from its first step, or its checkpoint, to its final scores.

use graphmill_dataset::Split;
use graphmill_features::Hits;
use graphmill_kernels::Device;

use super::backend::Backend;
use super::meter::{Meter, Timing};
use super::needs::{bytes_of_scores, nodes_of_breakdown};
use super::periodic_test::PeriodicTest;
use super::plan::Setup;
use super::saver::Saver;
use super::step_log::StepLog;
use super::trainer::{Then, Trainer};
use crate::config::Eval;
use crate::infer::Evaluation;
use crate::report::Report;
use crate::run::{Best, Progress, RunFolder};
use crate::runtime::{Epoch, Event, Outcome, Profile, peak_gib, timed};
use crate::task::Breakdown;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Training<'a, D: Device> {
    trainer: Trainer<'a, D>,
    progress: Progress,
    saver: Saver<'a>,
    exact_validation: Option<Evaluation<'a, D>>,
    periodic_test: Option<PeriodicTest<'a, D>>,
    step_log: Option<StepLog<'a, D>>,
    meter: Meter<'a>,
}

/// Those that were taken after an epoch.
struct Scores {
    valid: Option<f64>,
    test: Option<f64>,
}

impl<'a, D: Device> Training<'a, D> {
    pub fn start(setup: &'a Setup<'a, D>, folder: Option<&'a RunFolder>) -> Result<Self>
    where
        D: Backend,
    {
        let (context, settings, per_epoch) =
            (setup.problem.context, setup.settings(), setup.steps_per_epoch());
        setup.check_intervals(folder.is_some())?;
        let periodic_test = settings.test_every.map(|every| PeriodicTest::new(setup, every));
        let periodic_test = periodic_test.transpose()?;
        let mut trainer = Trainer::new(setup, bytes_of_scores(setup, folder.is_some()))?;
        let resumed = folder.map(|folder| folder.restore(&mut trainer)).transpose()?.flatten();
        let last_step = setup.last_step();
        let step = resumed.as_ref().map_or(0, |progress| progress.position.step);
        if step > last_step {
            return Err(Error::usage(format!(
                "cannot resume: the run is at step {step}, in epoch {}, past what --epochs and --max-steps allow",
                step.div_ceil(per_epoch)
            )));
        }
        setup.announce_model(&trainer.model);
        setup.announce_training();
        if resumed.is_some() {
            context.note(format!("resuming after step {step} of {last_step}"));
        }
        let begin = || folder.map(|folder| folder.begin(setup)).transpose();
        context.ranks().on_first(|| context.ranks().patiently(begin))?;
        let exact = (settings.eval == Some(Eval::Exact))
            .then(|| Evaluation::new(&setup.problem, &setup.record, setup.task, &[Split::Valid]));
        // What it took to start is no part of the first epoch.
        context.ranks().take_exchange(0.0, Hits::default());
        Ok(Self {
            trainer,
            progress: resumed.unwrap_or_else(|| Progress::new(setup.record.scorer())),
            saver: Saver::new(folder),
            exact_validation: exact.transpose()?,
            periodic_test,
            step_log: settings.log_every.map(|every| StepLog::new(setup, every)),
            meter: Meter::new(context.ranks(), per_epoch),
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        while !self.is_finished() {
            match self.epoch() {
                Err(error)
                    if error.kind() == ErrorKind::Interrupted && self.saver.folder.is_some() =>
                {
                    self.saver.save(&self.trainer, &mut self.progress)?;
                    let step = self.progress.position.step;
                    let message = format!(
                        "interrupted after step {step}, which is saved; go on with --resume"
                    );
                    return Err(Error::new(ErrorKind::Interrupted, message));
                }
                result => result?,
            }
        }
        self.finish()
    }

    fn is_out_of_patience(&self) -> bool {
        self.trainer
            .setup
            .settings()
            .patience
            .is_some_and(|most| self.progress.position.stale >= most)
    }

    fn is_finished(&self) -> bool {
        let setup = self.trainer.setup;
        let epochs = setup.last_step().div_ceil(setup.steps_per_epoch());
        self.progress.position.history.len() as u64 >= epochs || self.is_out_of_patience()
    }

    /// Takes the steps that are left of the current epoch, and closes it.
    fn epoch(&mut self) -> Result {
        let Self { trainer, progress, saver, step_log, meter, .. } = self;
        let last_step = trainer.setup.last_step();
        let (setup, epoch) = (trainer.setup, progress.position.history.len() as u32 + 1);
        let (context, settings, per_epoch) =
            (setup.problem.context, setup.settings(), setup.steps_per_epoch());
        let (first, end) =
            (u64::from(epoch - 1) * per_epoch, (u64::from(epoch) * per_epoch).min(last_step));
        let stage = format!("epoch {epoch}/{}", last_step.div_ceil(per_epoch));
        context.advance(&stage, progress.position.step - first, end - first, None)?;
        let mut hits = Hits::default();
        meter.skip_waits();
        let mut profile = trainer.take_steps(progress.position.step..end, |trainer, step| {
            meter.add(&step);
            if let Some(log) = step_log {
                log.add(&step);
            }
            progress.add(&step, setup.task.labels());
            hits += step.hits;
            let done = step.number + 1;
            context.emit(Event::Progress {
                stage: &stage,
                done: done - first,
                total: end - first,
                loss: Some(progress.mean_loss()),
                hit_rate: hits.rate(),
            });
            if saver.is_due(context.ranks(), done, settings.checkpoint_every) && done < end {
                if !step.is_latest {
                    return Ok(Then::CatchUp);
                }
                saver.save(trainer, progress)?;
                meter.skip_waits();
            }
            Ok(Then::GoOn)
        })?;
        progress.position.times.add_steps(&profile);

        // A longer run would not close a short epoch, or validate off the schedule. Such an ending
        // stays out of the checkpoint, so that a resumed run can be extended exactly.
        let is_scheduled = settings.eval_every > 0 && epoch.is_multiple_of(settings.eval_every);
        let validates = settings.eval_every > 0 && (is_scheduled || end == last_step);
        let is_regular = end - first == per_epoch && validates == is_scheduled;
        if !is_regular {
            saver.save(trainer, progress)?;
        }
        let valid = timed(&mut profile.validate, || validates.then(|| self.validate()).transpose());
        self.progress.position.times.validate += profile.validate;
        let valid = valid?;
        let valid_hits = setup.problem.inputs.take_hits();
        let test = self.test_after(epoch, &mut profile)?;
        let is_first_validation = epoch <= settings.eval_every;
        if valid == Some(None) && is_first_validation {
            context.warn(format!(
                "the validation labels do not define {}, as when all are of one class or hidden; so \
                 the last model is kept, and patience cannot end training",
                settings.metric
            ));
        }
        let per_rank = self.meter.close_epoch(&profile, setup.problem.device);
        let scores = Scores { valid: valid.flatten(), test };
        let mut report = self.close(epoch, scores, [hits, valid_hits], profile.wait)?;
        if is_regular
            && (self.is_finished() || self.saver.is_due_after_epoch(setup, &self.progress))
        {
            self.saver.save(&self.trainer, &mut self.progress)?;
        }
        let save = std::mem::take(&mut self.saver.seconds);
        report.profile = Profile { save, peak_gib: peak_gib(), ..profile };
        report.timing = self.meter.timing();
        if per_rank.len() > 1 {
            report.per_rank = per_rank;
        }
        context.emit(Event::Epoch(&report));
        Ok(())
    }

    fn validate(&mut self) -> Result<Option<f64>> {
        if let Some(evaluation) = &self.exact_validation {
            return Ok(evaluation.scores(&self.trainer.model, "validating")?[0]);
        }
        let mut scorer = self.trainer.setup.record.scorer();
        self.trainer.validate_sampled(&mut scorer)?;
        let context = self.trainer.setup.problem.context;
        context.ranks().asking_first(|| Ok(context.compute(|| scorer.score())))
    }

    /// The test score, if one is due. Its time counts as that of validation.
    fn test_after(&mut self, epoch: u32, profile: &mut Profile) -> Result<Option<f64>> {
        let Some(test) = &self.periodic_test else { return Ok(None) };
        let mut seconds = 0.0;
        let score = timed(&mut seconds, || test.score_after(epoch, &self.trainer.model))?;
        profile.validate += seconds;
        self.progress.position.times.validate += seconds;
        // Its reads would otherwise count towards the hit rate of the next epoch's training.
        self.trainer.setup.problem.inputs.take_hits();
        Ok(score)
    }

    fn close(
        &mut self,
        epoch: u32,
        Scores { valid, test }: Scores,
        hits: [Hits; 2],
        waited: f64,
    ) -> Result<Epoch> {
        let Self { trainer, progress, saver, .. } = self;
        let setup = trainer.setup;
        match valid {
            Some(score) if progress.position.best.is_none_or(|best| score > best.score) => {
                let values =
                    trainer.model.values().iter().map(|it| setup.problem.device.download(it));
                progress.best_weights = values.collect::<Result<_, _>>()?;
                progress.position.best = Some(Best { epoch, step: progress.position.step, score });
                progress.position.stale = 0;
            }
            Some(_) => progress.position.stale += 1,
            None => {}
        }
        let train = setup.problem.context.compute(|| progress.scorer.score());
        saver.count_time(progress);
        let (loss, seconds) = (progress.mean_loss(), progress.position.seconds);
        let ([train_hit_rate, valid_hit_rate], profile) =
            (hits.map(Hits::rate), Profile::default());
        let exchange = setup
            .problem
            .context
            .ranks()
            .take_exchange(waited, setup.problem.inputs.take_remote_hits());
        let [gpu_feature_hit_rate, gpu_graph_hit_rate] = trainer.take_gpu_hit_rates();
        let report = Epoch {
            gpu_feature_hit_rate,
            gpu_graph_hit_rate,
            epoch,
            loss,
            train,
            valid,
            test,
            seconds,
            train_hit_rate,
            valid_hit_rate,
            exchange,
            profile,
            timing: Timing::default(),
            per_rank: Vec::new(),
        };
        progress.close_epoch(report.clone(), setup.record.scorer());
        Ok(report)
    }

    fn finish(mut self) -> Result<Outcome> {
        let setup = self.trainer.setup;
        let (problem, settings, position) =
            (&setup.problem, setup.settings(), &self.progress.position);
        if self.is_out_of_patience() {
            let stale = position.stale;
            problem.context.note(format!(
                "stopped after {stale} validations without a better score; a higher --patience goes on"
            ));
        }
        let timing = self.meter.timing();
        if timing.step_seconds.is_some() {
            problem.context.note(format!("speed     {timing}"));
        }
        if let Some(folder) = self.saver.folder {
            folder.publish(&self.trainer, &self.progress)?;
        }
        // Exact inference wants the memory of the optimiser, of the batches and of the cache.
        problem.inputs.drop_caches()?;
        drop(self.periodic_test);
        let Trainer { mut model, .. } = { self.trainer };
        if let Some(best) = position.best {
            problem.context.note(format!("the best model is that of epoch {}", best.epoch));
            let mut weights =
                std::mem::take(&mut self.progress.best_weights).into_iter().enumerate();
            weights.try_for_each(|(id, values)| model.set(problem.device, id, &values))?;
        }
        let mut outcome = Outcome {
            metric: settings.metric,
            valid: position.best.map(|best| best.score),
            test: None,
            spread: None,
        };
        let mut breakdown = None;
        if !settings.no_test {
            let splits = [Split::Test, Split::Valid];
            let splits = &splits[..if settings.eval.is_some() { 2 } else { 1 }];
            if self.saver.folder.is_some() {
                breakdown = Breakdown::of_first_labelled(setup, splits)?;
            }
            let rescored = if breakdown.is_some() { nodes_of_breakdown(setup) } else { 0 };
            let observe =
                |node, logits: &[f32]| breakdown.iter_mut().for_each(|it| it.add(node, logits));
            let scores = timed(&mut self.progress.position.times.test, || {
                let mut evaluation = Evaluation::new(problem, &setup.record, setup.task, splits)?;
                evaluation.reserve_scores(rescored);
                evaluation.scores_with(&model, "testing", observe)
            })?;
            (outcome.test, outcome.valid) = (scores[0], scores.get(1).copied().flatten());
        }
        if let Some(folder) = self.saver.folder {
            self.saver.count_time(&mut self.progress);
            let (record, position) = (&setup.record, &self.progress.position);
            let report = Report { dataset: problem.dataset, record, position, outcome: &outcome };
            problem.context.ranks().on_first(|| {
                folder.write_metrics(&position.history, Some(&outcome))?;
                folder.write_report(&problem.context.compute(|| report.page(breakdown)))
            })?;
        }
        Ok(outcome)
    }
}
