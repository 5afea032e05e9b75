//! `tune`: trial after trial, and then the winner as an ordinary run.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use graphmill_base::settings::Declared;
use serde::Serialize;

use super::designs::without_edges;
use super::facts::Facts;
use super::search::Search;
use super::trial::{Bench, TrialView};
use crate::config::{Options, quoted};
use crate::data::Data;
use crate::run::{Conclusion, SearchFolder, SearchRecord, TrialRecord};
use crate::runtime::{Context, Event, Outcome, TrialEnd, WithoutEdges, on_device};
use crate::task::{open_task, survey_task};
use crate::train::{Backend, Output, TrainingPlan, TrainingRun, train};
use crate::{Error, ErrorKind, Result};

const MAX_TRIALS: u32 = 1000;

/// The options of [`tune`] itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TuneOptions {
    /// How many models to try. By default, the size of the graph decides.
    pub trials: Option<u32>,
    /// Whether to go on with a search that the folder holds.
    pub resume: bool,
}

/// What [`tune`] has found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename = "tuned")]
#[non_exhaustive]
pub struct Tuning {
    /// The number of trials.
    pub trials: usize,
    /// The number of the best of them.
    pub winner: u32,
    /// The command that trains the same model.
    pub command: String,
    /// What the same model scores without the graph.
    pub without_edges: WithoutEdges,
    /// The winner's scores.
    #[serde(skip)]
    pub outcome: Outcome,
}

/// Searches for the model and the settings that score best on the validation nodes of `data`, and
/// leaves the best as a run in the folder `out`. Every trial has the options that are `fixed`.
pub fn tune(
    context: &Context,
    data: &Path,
    out: &Path,
    fixed: &Options,
    options: &TuneOptions,
) -> Result<Tuning> {
    check(fixed, options)?;
    let (folder, earlier) = SearchFolder::claim(out, options.resume)?;
    let opened = Data::open(context, data)?;
    let mut record = begin(&opened, earlier, fixed, options.trials)?;
    let view = Arc::new(TrialView::default());
    if record.conclusion.is_none() {
        let searched = on_device!(context, |device| {
            let bench = Bench {
                context: &view.context(context),
                view: &view,
                device: &device,
                data: &opened,
            };
            search(context, &bench, &folder, &mut record)
                .and_then(|()| conclude(&bench, &record, data))
        });
        record.conclusion = Some(searched.map_err(with_advice)?);
        folder.save(&record)?;
    }
    let Conclusion { winner, command, without_edges } =
        record.conclusion.expect("it was just made");
    folder.become_run_of(winner)?;
    drop((folder, opened));

    // Resuming a run that is at its end scores it and writes its report.
    context.note(format!("trial {winner} wins"));
    let last = context.filtered(move |event, show| match event {
        Event::Warning(text) if !view.is_new(text) => {}
        _ => show(event),
    });
    let flags = Options { no_test: record.fixed.no_test, ..Options::default() };
    let outcome = train(&last, data, &flags, Output::Resume(out)).map_err(with_advice)?;
    Ok(Tuning { trials: record.trials.len(), winner, command, without_edges, outcome })
}

fn with_advice(error: Error) -> Error {
    if error.kind() != ErrorKind::Interrupted {
        return error;
    }
    Error::new(error.kind(), "interrupted; the trials so far are saved, so go on with --resume")
}

fn check(fixed: &Options, options: &TuneOptions) -> Result {
    fixed.check_values()?;
    let problem = if options.trials.is_some_and(|trials| !(1..=MAX_TRIALS).contains(&trials)) {
        &format!("--trials must be from 1 to {MAX_TRIALS}")
    } else if fixed.runs.is_some() {
        "tune keeps one model; for several seeds, add --runs to the command that it prints"
    } else if fixed.test_every.is_some() {
        "tune looks at the test nodes only once it has chosen, so it takes no --test-every"
    } else if fixed.eval_every == Some(0) {
        "tune chooses by validation, so it needs an --eval-every above 0"
    } else {
        return Ok(());
    };
    Err(Error::usage(problem))
}

/// The record of a new search, or the `earlier` one if this is the same search.
fn begin(
    data: &Data,
    earlier: Option<SearchRecord>,
    fixed: &Options,
    limit: Option<u32>,
) -> Result<SearchRecord> {
    let fingerprint = data.dataset.fingerprint();
    let Some(mut record) = earlier else {
        let fixed = fixed.clone();
        let trials = Vec::new();
        return Ok(SearchRecord {
            fingerprint,
            fixed,
            limit,
            budget: None,
            trials,
            conclusion: None,
        });
    };
    if record.fingerprint != fingerprint {
        let problem = "cannot resume: the search was begun on other data";
        return Err(Error::in_file(&data.origin, problem));
    }
    if fixed.clone().or(record.fixed.clone()) != record.fixed {
        let flags = record.fixed.to_flags();
        return Err(Error::usage(format!(
            "cannot resume with other settings: the search was begun with {}; choose another --out \
             for a new one",
            if flags.is_empty() { "none" } else { &flags }
        )));
    }
    if let Some(limit) = limit {
        let done = record.trials.len();
        if (limit as usize) < done {
            let problem = format!("cannot resume with --trials {limit}: there have been {done}");
            return Err(Error::usage(problem));
        }
        record.limit = Some(limit);
        record.conclusion.take_if(|_| limit as usize > done);
    }
    Ok(record)
}

/// Adds trials to `record` until the search is over. `context` is the user's.
fn search<D: Backend>(
    context: &Context,
    bench: &Bench<'_, D>,
    folder: &SearchFolder,
    record: &mut SearchRecord,
) -> Result {
    let facts = Facts::of(bench.data, &record.fixed)?;
    let stored = bench.data.dataset.task().expect("the facts are those of its labels");
    let task = open_task(&survey_task(&bench.data.dataset, stored)?.record, stored);
    let scorer = task.scorer(facts.metric);
    let is_better = &|a, b| scorer.is_better(a, b);
    context.note(format!("search    for the best {} on the validation nodes", facts.metric));
    if let done @ 1.. = record.trials.len() {
        context.note(format!("resuming after trial {done}"));
    }

    let mut unfit = Vec::new();
    let mut first_refusal = None;
    while let Some(proposal) = (Search { record, facts, is_better, unfit: &unfit }).next() {
        context.check_stop()?;
        let prepared = match bench.prepare(&proposal, &mut record.budget) {
            Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::OutOfMemory) => {
                first_refusal.get_or_insert(error);
                unfit.push(proposal);
                continue;
            }
            prepared => prepared?,
        };
        // This marks the folder as a search before a trial puts anything in it.
        folder.save(record)?;
        let number = record.trials.len() as u32 + 1;
        let mut trial = bench.run(&prepared, &proposal, number, folder)?;

        let search = Search { record, facts, is_better, unfit: &unfit };
        let beats = |best: &TrialRecord| search.compare(&trial, best).is_lt();
        trial.report.is_best = trial.is_finished() && record.best().is_none_or(beats);
        let loser = if trial.report.is_best {
            record.best().map(|it| it.report.trial)
        } else {
            Some(number)
        };
        record.trials.push(trial.clone());
        folder.save(record)?;
        loser.map_or(Ok(()), |loser| folder.remove_trial(loser))?;

        context.emit(Event::Trial(&trial.report));
        if let Some(problem) = &trial.report.problem {
            context.warn(format!("trial {number} is given up, and the search goes on: {problem}"));
        }
    }
    first_refusal.filter(|_| record.trials.is_empty()).map_or(Ok(()), Err)
}

/// Names the winner, and trains it once more without edges. `data` is as the user gave it.
fn conclude<D: Backend>(
    bench: &Bench<'_, D>,
    record: &SearchRecord,
    data: &Path,
) -> Result<Conclusion> {
    let Some(best) = record.best() else { return Err(no_winner(record)) };
    let options = without_edges(&best.options);
    bench.view.hides_warnings.store(true, Relaxed);
    let plan = TrainingPlan::new(bench.context, bench.device, bench.data, &options, |_| Ok(()))?;
    bench.view.begin("without edges".into(), 0, plan.last_step());
    let without_edges = match TrainingRun::start(&plan, None)?.run() {
        Ok(Outcome { valid, test, .. }) => WithoutEdges { valid, test },
        Err(error) if error.kind() == ErrorKind::Diverged => {
            WithoutEdges { valid: None, test: None }
        }
        Err(error) => return Err(error),
    };
    let command =
        format!("graphmill train {} {}", quoted(&data.to_string_lossy()), best.report.flags);
    Ok(Conclusion { winner: best.report.trial, command, without_edges })
}

fn no_winner(record: &SearchRecord) -> Error {
    let failed =
        record.trials.iter().find_map(|it| Some((it.report.end, it.report.problem.as_ref()?)));
    match failed {
        Some((end, problem)) => {
            let is_diverged = end == TrialEnd::Diverged;
            let kind = if is_diverged { ErrorKind::Diverged } else { ErrorKind::OutOfMemory };
            Error::new(kind, format!("no trial came to its end; in the first, {problem}"))
        }
        None => Error::new(
            ErrorKind::Data,
            "the validation labels define no score, so tune has nothing to choose by",
        ),
    }
}
