//! The loop of a search: choose a trial, train it, and record it.

use super::search::Search;
use super::trial::TrialRunner;
use crate::run::{Phase, SearchFolder, SearchRecord, TrialRecord};
use crate::runtime::{Context, Event};
use crate::task::{open_task, survey_task};
use crate::train::Backend;
use crate::{ErrorKind, Result};

/// Adds trials to `record` until the search is over. `context` is the user's.
pub(super) fn run_trials<D: Backend>(
    context: &Context,
    runner: &TrialRunner<'_, D>,
    folder: &SearchFolder,
    record: &mut SearchRecord,
) -> Result {
    let facts = runner.facts;
    let stored = runner.data.dataset.task().expect("the facts are those of its labels");
    let task =
        open_task(&survey_task(&runner.data.dataset, stored)?.record, &runner.data.dataset, stored);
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
        let prepared = match runner.prepare(&proposal, &mut record.budget) {
            Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::OutOfMemory) => {
                if proposal.phase == Phase::Start && !record.trials.is_empty() {
                    context.note(format!("not tried: {}; {error}", proposal.idea));
                }
                first_refusal.get_or_insert(error);
                unfit.push(proposal);
                continue;
            }
            prepared => prepared?,
        };
        // This marks the folder as a search before a trial puts anything in it.
        folder.save(record)?;
        let number = record.trials.len() as u32 + 1;
        let mut trial = runner.run(&prepared, &proposal, number, folder)?;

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
    let done = record.trials.len();
    if let Some(error) = first_refusal.filter(|_| done == 0) {
        return Err(error);
    }
    if record.limit.is_some_and(|limit| done < limit as usize) {
        context.note(format!(
            "the search ends after trial {done}, since no other model is left to try"
        ));
    }
    Ok(())
}
