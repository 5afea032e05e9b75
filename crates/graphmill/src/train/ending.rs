//! What follows the last epoch: the best weights, their exact scores, and the report.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::ledger::Ledger;
use super::needs::nodes_of_breakdown;
use super::plan::TrainingPlan;
use crate::infer::{FinalScores, compare_with_baseline};
use crate::report::Report;
use crate::run::{RunFolder, RunRecord, SearchRecord};
use crate::runtime::{Context, Outcome, timed};
use crate::task::{Breakdown, CalibrationSample};
use crate::{Error, Result};

/// Ends a run whose last step has left `model`, and returns the scores of the model that it keeps.
pub(crate) fn finish<D: Device>(
    plan: &TrainingPlan<'_, D>,
    mut model: Model<D>,
    ledger: Ledger<'_, D>,
) -> Result<Outcome> {
    let context = plan.context;
    announce_end(context, &ledger);
    let Ledger { mut progress, mut saver, .. } = ledger;
    if let Some(folder) = saver.folder {
        folder.publish(&plan.bound, &model, &progress)?;
    }
    // Exact inference wants the memory of the caches.
    plan.bound.inputs.drop_caches()?;
    let best = progress.position.best;
    if let Some(best) = best {
        context.note(format!("the best model is that of epoch {}", best.epoch));
        for (id, values) in std::mem::take(&mut progress.best_weights).into_iter().enumerate() {
            model.set(plan.device, id, &values)?;
        }
    }

    let settings = plan.settings();
    let mut record = plan.record.clone();
    if let Some(folder) = saver.folder.filter(|_| settings.calibrate) {
        timed(&mut progress.position.times.test, || calibrate(plan, &model, &mut record, folder))?;
    }
    let mut outcome = Outcome::of_validation(settings.metric, best.map(|best| best.score));
    let mut breakdown = None;
    if !settings.no_test {
        let splits: &[Split] =
            if settings.eval.is_some() { &[Split::Test, Split::Valid] } else { &[Split::Test] };
        if saver.folder.is_some() {
            breakdown = empty_breakdown(plan, &record, splits)?;
        }
        outcome = timed(&mut progress.position.times.test, || {
            exact_scores(plan, &model, splits, breakdown.as_mut())
        })?;
    }
    let comparison = compare_with_baseline(context, &*plan.task, &mut outcome)?;

    if let Some(folder) = saver.folder {
        saver.count_time(&mut progress);
        let position = &progress.position;
        let report = Report {
            dataset: plan.bound.dataset,
            record: &record,
            position,
            outcome: &outcome,
            task: &*plan.task,
            comparison,
        };
        context.ranks().on_first(|| {
            folder.write_metrics(&position.history, Some(&outcome))?;
            let search = search_behind(plan, folder);
            folder.write_report(&context.compute(|| report.page(breakdown, search.as_ref())))
        })?;
    }
    Ok(outcome)
}

fn announce_end<D: Device>(context: &Context, ledger: &Ledger<'_, D>) {
    if ledger.is_out_of_patience() {
        let stale = ledger.progress.position.stale;
        context.note(format!(
            "stopped after {stale} validations without a better score; a higher --patience goes on"
        ));
    }
    let timing = ledger.meter.timing();
    if timing.step_seconds.is_some() {
        context.note(format!("speed     {timing}"));
    }
}

/// The search that this run has won, unless it has been trained further since.
fn search_behind<D: Device>(
    plan: &TrainingPlan<'_, D>,
    folder: &RunFolder,
) -> Option<SearchRecord> {
    let warn = |error: &Error| plan.context.warn(format!("the report lacks the trials: {error}"));
    let search = folder.search().inspect_err(warn).ok()??;
    search.best()?.is_run_of(plan.settings()).then_some(search)
}

/// Fits the probabilities of `model` to the validation labels, and stores that fit in the run.
fn calibrate<D: Device>(
    plan: &TrainingPlan<'_, D>,
    model: &Model<D>,
    record: &mut RunRecord,
    folder: &RunFolder,
) -> Result {
    let context = plan.context;
    let objective = plan.task.objective(plan.settings())?;
    let examples = plan.task.examples(Split::Valid)?.len();
    let mut sample = CalibrationSample::new(examples, plan.task.output_width());
    plan.evaluation(&[Split::Valid])?.for_each(model, "calibrating", |_, example, logits| {
        sample.add(logits, &objective.targets(&[example]));
        Ok(())
    })?;
    let store = || {
        record.task.calibration = context.ranks().patiently(|| sample.fit(objective.loss()));
        match record.task.calibration {
            Some(_) => context.note("the probabilities are calibrated on the validation nodes"),
            None => context.warn("no validation node has a label, so nothing is calibrated"),
        }
        folder.write_record(record)
    };
    context.ranks().on_first(store).map(drop)
}

/// A breakdown for the first of `splits` whose labels are not all hidden.
fn empty_breakdown<'a, D: Device>(
    plan: &'a TrainingPlan<'_, D>,
    record: &'a RunRecord,
    splits: &[Split],
) -> Result<Option<Breakdown<'a>>> {
    let Some(stored) = plan.bound.dataset.task() else { return Ok(None) };
    for &split in splits {
        let examples = plan.task.examples(split)?;
        if examples.iter().any(|&example| plan.task.is_labelled(example)) {
            // Only rank 0 fills it in, but on parts the others must answer for their nodes.
            let asked = if plan.context.ranks().is_first() { examples } else { &[] };
            let degrees = plan.bound.in_degrees(asked)?;
            let metric = plan.settings().metric;
            return Breakdown::new(&*plan.task, &record.task, stored, metric, split, degrees)
                .map(Some);
        }
    }
    Ok(None)
}

/// The scores of `model` on `splits`, in one pass that also fills in `breakdown`.
fn exact_scores<D: Device>(
    plan: &TrainingPlan<'_, D>,
    model: &Model<D>,
    splits: &[Split],
    mut breakdown: Option<&mut Breakdown<'_>>,
) -> Result<Outcome> {
    let metric = plan.settings().metric;
    let mut scores = FinalScores::new(&plan.bound, &*plan.task, &plan.record.task, metric, splits)?;
    if breakdown.is_some() {
        scores.reserve(plan.scorer().bytes_for(nodes_of_breakdown(plan)));
    }
    scores.take(model, "testing", |split, example, output| {
        if let Some(breakdown) = &mut breakdown {
            breakdown.add(split, example, output);
        }
    })
}
