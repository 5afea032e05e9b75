//! `search.json`: the trials of `tune` so far, which are all that it needs to go on.

use std::path::Path;

use graphmill_base::durable::{self, Format};
use serde::{Deserialize, Serialize};

use super::files::{SEARCH_FILE, TRIALS_FILE};
use crate::config::{Options, Settings};
use crate::runtime::{Trial, TrialEnd, WithoutEdges};
use crate::{Error, Result};

const FORMAT: Format = Format { name: "graphmill-search", version: 1 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SearchRecord {
    /// That of the data set.
    pub fingerprint: String,
    /// What the user gave, and so every trial has.
    pub fixed: Options,
    /// The number of trials, if the user gave that.
    pub limit: Option<u32>,
    /// The work that the search may do, once its first trial has shown what the graph costs.
    pub budget: Option<f64>,
    pub trials: Vec<TrialRecord>,
    /// Once the last trial has ended.
    pub conclusion: Option<Conclusion>,
}

/// The part of a search that a trial belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Phase {
    /// One of a few models that differ in most things.
    Start,
    /// The best model so far, with one thing changed.
    Change,
    /// The best, trained for longer.
    Longer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrialRecord {
    pub report: Trial,
    pub phase: Phase,
    /// The name of the change that it made to an earlier design.
    pub change: Option<String>,
    /// Its options, but for a length of training that the search chose.
    pub design: Options,
    /// All options that it ran with.
    pub options: Options,
    /// What those came to, as its run records them.
    pub settings: Settings,
    /// The best validation score of its first half.
    pub midway: Option<f64>,
    /// The validation loss of its best model.
    pub valid_loss: Option<f64>,
    /// What it has cost, in the units of the budget.
    pub work: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Conclusion {
    /// The number of the winning trial.
    pub winner: u32,
    /// The command that trains the same model.
    pub command: String,
    pub without_edges: WithoutEdges,
}

impl TrialRecord {
    pub fn is_finished(&self) -> bool {
        self.report.end == TrialEnd::Finished && self.report.valid.is_some()
    }

    /// Whether a run with these `settings` is this trial, and has not been trained further since.
    pub fn is_run_of(&self, settings: &Settings) -> bool {
        let length = |it: &Settings| (it.epochs, it.max_steps, it.patience);
        settings.changes_from(&self.settings).is_empty()
            && length(settings) == length(&self.settings)
    }
}

impl SearchRecord {
    /// The search in `folder`, if there is one.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(SEARCH_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let record: Self = FORMAT.read_json(&path)?;
        let is_numbered = (1..).zip(&record.trials).all(|(at, it)| it.report.trial == at);
        let is_of_best =
            |it: &Conclusion| record.best().is_some_and(|best| best.report.trial == it.winner);
        if !(is_numbered && record.conclusion.as_ref().is_none_or(is_of_best)) {
            return Err(Error::in_file(&path, "its trials disagree; the search is damaged"));
        }
        for options in record.trials.iter().flat_map(|it| [&it.design, &it.options]) {
            options.check_values().map_err(|error| Error::in_file(&path, error))?;
        }
        Ok(Some(record))
    }

    /// The trial that leads.
    pub fn best(&self) -> Option<&TrialRecord> {
        self.trials.iter().rfind(|it| it.report.is_best)
    }

    /// Writes itself, and then the table that is a view of it.
    pub(super) fn write(&self, folder: &Path) -> Result {
        durable::write(&folder.join(SEARCH_FILE), FORMAT.to_json(self).as_bytes())?;
        Ok(durable::write(&folder.join(TRIALS_FILE), &self.table())?)
    }

    /// No cell begins with a user's text or with a sign, which a spreadsheet would take for a formula.
    fn table(&self) -> Vec<u8> {
        let header = ["trial", "idea", "end", "valid", "valid_loss", "steps", "seconds", "command"];
        let number = |value: Option<f64>| value.map(|it| it.to_string()).unwrap_or_default();
        let row = |TrialRecord { report, valid_loss, .. }: &TrialRecord| {
            [
                report.trial.to_string(),
                report.idea.clone(),
                report.end.to_string(),
                number(report.valid),
                number(*valid_loss),
                report.steps.to_string(),
                format!("{:.2}", report.seconds),
                format!("graphmill train DATA {}", report.flags),
            ]
        };
        let mut table = csv::Writer::from_writer(Vec::new());
        for row in [header.map(String::from)].into_iter().chain(self.trials.iter().map(row)) {
            table.write_record(row).expect("memory takes any row");
        }
        table.into_inner().expect("memory takes any row")
    }
}
