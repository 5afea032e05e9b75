//! Training one trial.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use graphmill_base::settings::Declared;

use super::cost::Cost;
use super::facts::Facts;
use super::search::Proposal;
use crate::config::Options;
use crate::data::Data;
use crate::run::{Position, SearchFolder, TrialRecord};
use crate::runtime::{Context, Event, Trial, TrialEnd};
use crate::train::{Backend, TrainingPlan, TrainingRun};
use crate::{Error, ErrorKind, Result};

/// What the user sees of the trials: one bar for each, and each warning once.
#[derive(Default)]
pub(super) struct TrialView {
    stage: Mutex<String>,
    steps_taken: AtomicU64,
    steps: AtomicU64,
    warnings: Mutex<BTreeSet<String>>,
    /// Set for a model that is not the user's, and so is not worth a warning.
    pub hides_warnings: AtomicBool,
}

impl TrialView {
    /// A context like `outer`, whose events pass through this view.
    pub fn context(self: &Arc<Self>, outer: &Context) -> Context {
        let view = Arc::clone(self);
        outer.filtered(move |event, show| view.filter(event, show))
    }

    /// Begins the bar of a run of that many `steps`.
    pub fn begin(&self, stage: String, steps_taken: u64, steps: u64) {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage;
        self.steps_taken.store(steps_taken, Relaxed);
        self.steps.store(steps, Relaxed);
    }

    /// Whether `warning` is yet to be shown. From now on it is not.
    pub fn is_new(&self, warning: &str) -> bool {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.into())
    }

    fn filter(&self, event: Event<'_>, show: &dyn Fn(Event<'_>)) {
        match event {
            // Only a step of training has a loss.
            Event::Progress { loss: loss @ Some(_), hit_rate, .. } => {
                let stage = &self.stage.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let total = self.steps.load(Relaxed);
                let done = total.min(self.steps_taken.fetch_add(1, Relaxed) + 1);
                show(Event::Progress { stage, done, total, loss, hit_rate });
            }
            Event::Warning(text) if !self.hides_warnings.load(Relaxed) && self.is_new(text) => {
                show(event)
            }
            Event::Steps(_) => show(event),
            _ => {}
        }
    }
}

/// What all trials of a search share.
pub(super) struct TrialRunner<'a, D: Backend> {
    /// One that `view` has made.
    pub context: &'a Context,
    pub view: &'a TrialView,
    pub device: &'a D,
    pub data: &'a Data,
    pub facts: Facts,
}

/// A trial that is ready to train.
pub(super) struct Prepared<'a, D: Backend> {
    plan: TrainingPlan<'a, D>,
    options: Options,
    cost: Cost,
    started: Instant,
}

/// How far a trial has come, and how well it has done.
#[derive(Default)]
struct Standing {
    steps: u64,
    validations: usize,
    valid: Option<f64>,
    valid_loss: Option<f64>,
    midway: Option<f64>,
}

impl Standing {
    /// Catches up with the run of `plan`, which is at `position`.
    fn follow<D: Backend>(&mut self, plan: &TrainingPlan<'_, D>, position: &Position) {
        self.steps = position.step;
        self.validations = position.history.iter().filter(|it| it.valid.is_some()).count();
        self.valid = position.best.map(|best| best.score);
        let best = position
            .best
            .and_then(|best| position.history.iter().find(|it| it.epoch == best.epoch));
        self.valid_loss = best.and_then(|epoch| epoch.valid_loss);
        // From the history, so that it is the same wherever the trial was resumed.
        if let Some(first_half) = position.history.get(..plan.epoch_count().div_ceil(2) as usize) {
            let scorer = plan.scorer();
            let scores = first_half.iter().filter_map(|epoch| epoch.valid);
            self.midway = scores.reduce(|a, b| if scorer.is_better(b, a) { b } else { a });
        }
    }
}

impl<'a, D: Backend> TrialRunner<'a, D> {
    /// Gives `proposal` its length, and the search its `budget` if it has none yet. A usage error
    /// says that the design is not for this data, or not within the budget.
    pub fn prepare(
        &self,
        proposal: &Proposal,
        budget: &mut Option<f64>,
    ) -> Result<Prepared<'a, D>> {
        let started = Instant::now();
        let design = &proposal.design;
        design.check()?;
        let mut plan = TrainingPlan::new(self.context, self.device, self.data, design, |_| Ok(()))?;
        let cost = Cost::of(&plan)?;
        let work = proposal.share * *budget.get_or_insert(cost.budget());

        let has_length = design.epochs.is_some() || design.max_steps.is_some();
        let options = match cost.length(work, proposal.earlier_steps) {
            _ if has_length && proposal.earlier_steps.is_none() => design.clone(),
            Some(length) if !has_length => design.clone().or(length),
            _ => {
                return Err(Error::usage(
                    "it would take too long for the search, unless --epochs is given",
                ));
            }
        };
        plan.set_length(&options)?;
        Ok(Prepared { plan, options, cost, started })
    }

    /// Trains trial `number` in `folder`, or goes on with it there. Its divergence or its lack of
    /// memory is no error. Whether it is the best is left to the caller.
    pub fn run(
        &self,
        prepared: &Prepared<'_, D>,
        proposal: &Proposal,
        number: u32,
        folder: &SearchFolder,
    ) -> Result<TrialRecord> {
        let Prepared { plan, options, cost, started } = prepared;
        let mut standing = Standing::default();
        let (end, problem) = match self.train(plan, proposal, number, folder, &mut standing) {
            Ok(true) => (TrialEnd::Finished, None),
            Ok(false) => (TrialEnd::Dropped, None),
            Err(error) => match error.kind() {
                ErrorKind::Diverged => (TrialEnd::Diverged, Some(error.to_string())),
                ErrorKind::OutOfMemory => (TrialEnd::TooLarge, Some(error.to_string())),
                _ => return Err(error),
            },
        };
        let needs_folder = options.calibrate == Some(true) || options.checkpoint_every.is_some();
        let report = Trial {
            trial: number,
            idea: proposal.idea.clone(),
            end,
            valid: standing.valid,
            is_best: false,
            steps: standing.steps,
            seconds: started.elapsed().as_secs_f64(),
            flags: options.to_flags() + if needs_folder { " --out RUN" } else { "" },
            problem,
        };
        Ok(TrialRecord {
            report,
            phase: proposal.phase,
            change: proposal.change.map(Into::into),
            design: proposal.design.clone(),
            options: options.clone(),
            settings: plan.settings().clone(),
            midway: standing.midway,
            valid_loss: standing.valid_loss,
            work: cost.of_trial(standing.steps, standing.validations),
        })
    }

    /// Returns whether it came to its end.
    fn train(
        &self,
        plan: &TrainingPlan<'_, D>,
        proposal: &Proposal,
        number: u32,
        folder: &SearchFolder,
        standing: &mut Standing,
    ) -> Result<bool> {
        let folder = folder.claim_for(self.context.ranks(), number, plan.settings())?;
        let mut run = TrainingRun::start(plan, Some(&folder))?;
        self.view.begin(format!("trial {number}"), run.position().step, plan.last_step());
        let scorer = plan.scorer();
        let is_finished = run.try_out(|position| {
            standing.follow(plan, position);
            match (proposal.threshold, standing.midway) {
                (Some(needed), Some(own)) => !scorer.is_better(needed, own),
                _ => true,
            }
        })?;
        standing.follow(plan, run.position());
        Ok(is_finished)
    }
}
