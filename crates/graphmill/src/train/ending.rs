//! What follows the last epoch: the best weights, their exact scores, and the report.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::Model;

use super::goal::{Goal, judged};
use super::ledger::Ledger;
use super::needs::nodes_of_breakdown;
use super::plan::TrainingPlan;
use crate::infer::{FinalScores, compare_with_baseline};
use crate::report::{Findings, Report};
use crate::run::{Learned, RunFolder, RunRecord, SearchRecord};
use crate::runtime::{Context, Outcome, timed};
use crate::task::{Breakdown, CalibrationSample, Grouping, Task, TaskRecord};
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

    let mut calibrated = None;
    let untested = Outcome::of_validation(plan.settings().metric, best.map(|best| best.score));
    let (outcome, findings) = timed(&mut progress.position.times.test, || match &plan.goal {
        Goal::Nodes(nodes) => {
            let record = calibrated.insert(nodes.record.clone());
            if let Some(folder) = saver.folder.filter(|_| plan.settings().calibrate) {
                calibrate(plan, &*nodes.task, &model, record, folder)?;
            }
            judge_nodes(plan, (&*nodes.task, record), &model, saver.folder.is_some(), untested)
        }
        Goal::Links(_) if plan.settings().no_test => Ok((untested, Findings::Links(None))),
        Goal::Links(examples) => {
            let judged = judged(&plan.bound, &model, examples);
            let (outcome, found) =
                judged.final_scores(untested.metric, plan.settings().eval.is_some())?;
            Ok((outcome, Findings::Links(found)))
        }
    })?;

    if let Some(folder) = saver.folder {
        saver.count_time(&mut progress);
        let position = &progress.position;
        let report = Report {
            dataset: plan.bound.dataset,
            record: &plan.record,
            position,
            outcome: &outcome,
        };
        context.ranks().on_first(|| {
            folder.write_metrics(&position.history, Some(&outcome))?;
            let search = search_behind(plan, folder);
            folder.write_report(&context.compute(|| report.page(findings, search.as_ref())))
        })?;
    }
    Ok(Outcome {
        cannot_be_tuned: plan.goal.nodes().is_none() || plan.bound.history.is_some(),
        ..outcome
    })
}

/// Tests a model of nodes. Without a test, its outcome is the one that is given.
fn judge_nodes<'a, D: Device>(
    plan: &'a TrainingPlan<'_, D>,
    (task, record): (&'a dyn Task, &'a TaskRecord),
    model: &Model<D>,
    has_report: bool,
    mut outcome: Outcome,
) -> Result<(Outcome, Findings<'a>)> {
    let settings = plan.settings();
    let mut breakdown = None;
    if !settings.no_test {
        let splits: &[Split] =
            if settings.eval.is_some() { &[Split::Test, Split::Valid] } else { &[Split::Test] };
        if has_report {
            breakdown = empty_breakdown(plan, task, record, splits)?;
        }
        let mut scores = FinalScores::new(&plan.bound, task, record, settings.metric, splits)?;
        if breakdown.is_some() {
            scores.reserve(plan.scorer().bytes_for(nodes_of_breakdown(task)));
        }
        outcome = scores.take(model, "testing", |split, example, output| {
            if let Some(breakdown) = &mut breakdown {
                breakdown.add(split, example, output);
            }
        })?;
    }
    let comparison = compare_with_baseline(&plan.bound, task, &mut outcome)?;
    let breakdown = breakdown.map(Box::new);
    Ok((outcome, Findings::Nodes { task, record, breakdown, comparison }))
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
    task: &dyn Task,
    model: &Model<D>,
    record: &mut TaskRecord,
    folder: &RunFolder,
) -> Result {
    let context = plan.context;
    let objective = task.objective(plan.settings())?;
    let examples = task.examples(Split::Valid)?.len();
    let mut sample = CalibrationSample::new(examples, task.output_width());
    plan.evaluation(task, &[Split::Valid])?.for_each(
        model,
        "calibrating",
        |_, example, logits| {
            sample.add(logits, &objective.targets(&[example]));
            Ok(())
        },
    )?;
    let store = || {
        record.calibration = context.ranks().patiently(|| sample.fit(objective.loss()));
        match record.calibration {
            Some(_) => context.note("the probabilities are calibrated on the validation nodes"),
            None => context.warn("no validation node has a label, so nothing is calibrated"),
        }
        folder.write_record(&RunRecord {
            learned: Learned::Nodes(record.clone()),
            ..plan.record.clone()
        })
    };
    context.ranks().on_first(store).map(drop)
}

/// A breakdown for the first of `splits` whose labels are not all hidden.
fn empty_breakdown<'a, D: Device>(
    plan: &'a TrainingPlan<'_, D>,
    task: &'a dyn Task,
    record: &'a TaskRecord,
    splits: &[Split],
) -> Result<Option<Breakdown<'a>>> {
    let Some(stored) = plan.bound.dataset.task() else { return Ok(None) };
    for &split in splits {
        let examples = task.examples(split)?;
        if examples.iter().any(|&example| task.is_labelled(example)) {
            // Only rank 0 fills it in, but on parts the others must answer for their nodes.
            let asked = if plan.context.ranks().is_first() { examples } else { &[] };
            let grouping = match plan.bound.history {
                Some(_) => Grouping::by_time(task, asked),
                None => Grouping::Degrees(plan.bound.in_degrees(asked)?),
            };
            let metric = plan.settings().metric;
            return Breakdown::new(task, record, stored, metric, split, grouping).map(Some);
        }
    }
    Ok(None)
}
