//! Beginning a search, or taking up an earlier one.

use graphmill_base::settings::Declared;

use crate::config::Options;
use crate::data::Data;
use crate::run::SearchRecord;
use crate::{Error, Result};

/// The record of a new search, or the `earlier` one if this is the same search.
pub(super) fn begin(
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
    // What made them all fail, such as too little memory, may have been mended.
    if record.best().is_none() {
        record.trials.clear();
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
