//! What follows the last trial.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::designs::without_edges;
use super::trial::TrialRunner;
use crate::config::quoted;
use crate::run::{Conclusion, SearchRecord};
use crate::runtime::{Outcome, TrialEnd, WithoutEdges};
use crate::train::{Backend, TrainingPlan, TrainingRun};
use crate::{Error, ErrorKind, Result};

/// Names the winner, and trains it once more without edges. `data` is as the user gave it.
pub(super) fn conclude<D: Backend>(
    runner: &TrialRunner<'_, D>,
    record: &SearchRecord,
    data: &Path,
) -> Result<Conclusion> {
    let Some(best) = record.best() else { return Err(no_winner(record)) };
    let options = without_edges(&best.options, runner.facts);
    runner.view.hides_warnings.store(true, Relaxed);
    let plan = TrainingPlan::new(runner.context, runner.device, runner.data, &options, |_| Ok(()))?;
    runner.view.begin("without edges".into(), 0, plan.last_step());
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
