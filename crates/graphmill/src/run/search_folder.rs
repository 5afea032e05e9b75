//! The folder of a search, which ends as the run of its best trial.

use std::fs;
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;

use super::files::{
    CHECKPOINT_FILE, CONFIG_FILE, IDS_FILE, METRICS_FILE, MODEL_FILE, RECORD_FILE, REPORT_FILE,
    SEARCH_FILE, TRIALS_FOLDER,
};
use super::folder::{Lock, RunFolder, contents, not_ours};
use super::record::RunRecord;
use super::search_record::SearchRecord;
use crate::config::Settings;
use crate::runtime::{Ranks, Trial};
use crate::{Error, Result};

/// The files of a trial's run. The record comes last, since it is what marks a folder as a run.
const FILES_OF_A_TRIAL: [&str; 6] =
    [CHECKPOINT_FILE, MODEL_FILE, IDS_FILE, METRICS_FILE, CONFIG_FILE, RECORD_FILE];

/// It is locked for writing.
pub(crate) struct SearchFolder {
    path: PathBuf,
    _lock: Lock,
}

fn earlier_search(path: &Path, resume: bool) -> Result<Option<SearchRecord>> {
    let names = contents(path)?;
    let Some(first) = names.first() else { return Ok(None) };
    let problem = match (path.join(SEARCH_FILE).exists(), path.join(RECORD_FILE).exists()) {
        (true, _) if resume => return SearchRecord::read(path),
        (true, _) => "this holds an earlier search; go on with --resume, or choose another --out",
        (false, true) => "this holds a run of train, and no search; choose another --out",
        (false, false) => return Err(not_ours(path, first)),
    };
    Err(Error::in_file(path, problem))
}

fn remove_if_present(path: &Path) -> Result {
    if path.is_dir() {
        fs::remove_dir_all(path).cannot("remove", path)?;
    } else if path.exists() {
        fs::remove_file(path).cannot("remove", path)?;
    }
    Ok(())
}

impl SearchFolder {
    /// Returns the search that it holds too, if it is to `resume` one.
    pub fn claim(path: &Path, resume: bool) -> Result<(Self, Option<SearchRecord>)> {
        // Once before the lock, so as to put no file in a stranger's folder, and once under it.
        earlier_search(path, resume)?;
        let folder = Self { path: path.into(), _lock: Lock::take(path)? };
        Ok((folder, earlier_search(path, resume)?))
    }

    /// Refuses to go on with `search` if that would lose a model, or if its best one is lost.
    pub fn check_runs(&self, search: &SearchRecord) -> Result {
        let settings_in = |folder: &Path| {
            let is_run = folder.join(RECORD_FILE).exists();
            is_run.then(|| Ok::<_, Error>(RunRecord::read(folder)?.settings)).transpose()
        };
        let own = settings_in(&self.path)?;
        if own.as_ref().is_some_and(|own| !search.trials.iter().any(|trial| trial.is_run_of(own))) {
            let problem = "this run has been trained further since the search, which could \
                           replace it; choose another --out for a new search";
            return Err(Error::in_file(&self.path, problem));
        }
        let Some(best) = search.best() else { return Ok(()) };
        let kept = settings_in(&self.of_trial(best.report.trial))?.or(own);
        if kept.is_some_and(|kept| best.is_run_of(&kept)) {
            return Ok(());
        }
        let Trial { trial, flags, .. } = &best.report;
        let problem = format!(
            "the run of trial {trial}, the best so far, is no longer here; choose another --out for \
             a new search, or train that trial with {flags}"
        );
        Err(Error::in_file(&self.path, problem))
    }

    pub fn save(&self, record: &SearchRecord) -> Result {
        record.write(&self.path)
    }

    /// The folder for the run of `trial`. An interrupted trial goes on there, unless the search has
    /// since come to give its number to a model of other `settings`.
    pub fn claim_for(&self, ranks: &Ranks, trial: u32, settings: &Settings) -> Result<RunFolder> {
        let path = self.of_trial(trial);
        if RunRecord::read(&path).is_ok_and(|earlier| earlier.settings != *settings) {
            self.remove_trial(trial)?;
        }
        RunFolder::claim(ranks, &path, true)
    }

    fn of_trial(&self, trial: u32) -> PathBuf {
        self.path.join(TRIALS_FOLDER).join(trial.to_string())
    }

    pub fn remove_trial(&self, trial: u32) -> Result {
        remove_if_present(&self.of_trial(trial))
    }

    /// Makes the folder the run of `trial`, one of that many `trials`, unless it is that already. If this is cut short, doing
    /// it again completes it.
    pub fn become_run_of(&self, trial: u32, trials: u32) -> Result {
        let from = self.of_trial(trial);
        if from.join(RECORD_FILE).exists() {
            // Until the last file has come, the folder must not pass for the run of an earlier winner.
            remove_if_present(&self.path.join(RECORD_FILE))?;
            remove_if_present(&self.path.join(REPORT_FILE))?;
            for name in FILES_OF_A_TRIAL.into_iter().filter(|name| from.join(name).exists()) {
                fs::rename(from.join(name), self.path.join(name))
                    .cannot("move", &from.join(name))?;
            }
        }
        (1..=trials + 1).try_for_each(|trial| self.remove_trial(trial))?;
        // This fails, and rightly, if the user has put something there.
        let _ = fs::remove_dir(self.path.join(TRIALS_FOLDER));
        Ok(())
    }
}
