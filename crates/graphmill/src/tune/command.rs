//! `tune`: trial after trial, and then the winner as an ordinary run.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::beginning::begin;
use super::conclusion::conclude;
use super::facts::Facts;
use super::rounds::run_trials;
use super::trial::{TrialRunner, TrialView};
use crate::config::Options;
use crate::data::Data;
use crate::run::{Conclusion, SearchFolder};
use crate::runtime::{Context, Event, Outcome, WithoutEdges, on_device};
use crate::train::{Output, train};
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
    folder.check_runs(&record)?;
    let facts = Facts::of(&opened, &record.fixed)?;
    let view = Arc::new(TrialView::default());
    if record.conclusion.is_none() {
        let searched = on_device!(context, |device| {
            let runner = TrialRunner {
                context: &view.context(context),
                view: &view,
                device: &device,
                data: &opened,
                facts,
            };
            run_trials(context, &runner, &folder, &mut record)
                .and_then(|()| conclude(&runner, &record, data))
        });
        record.conclusion = Some(searched.map_err(with_advice)?);
        folder.save(&record)?;
    }
    let Conclusion { winner, command, without_edges } =
        record.conclusion.expect("it was just made");
    folder.become_run_of(winner, record.trials.len() as u32)?;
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
