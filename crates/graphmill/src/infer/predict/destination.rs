//! Where predictions may be written: never over, or among, the files that they are made from.

use std::path::{Path, PathBuf};

use graphmill_base::location::{lies_in, resolved};
use graphmill_dataset::{Dataset, Parts};
use graphmill_import::Source;

use super::options::PredictOptions;
use crate::data::Data;
use crate::run::StoredRun;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Csv,
    Parquet,
    Npy,
}

impl FileKind {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            Some("npy") => Ok(Self::Npy),
            _ => Err(Error::usage(format!(
                "--out {}: the name must end in .csv, .parquet or .npy",
                path.display()
            ))),
        }
    }
}

/// The files and folders that the predictions rest on.
pub(super) fn inputs(run: &StoredRun, data: &Data, options: &PredictOptions) -> Vec<PathBuf> {
    let mut inputs = files_behind(&data.dataset);
    inputs.extend(data.source_parts.iter().cloned());
    inputs.extend(options.ids.clone());
    inputs.extend(options.pairs.clone());
    if options.data.is_some() {
        inputs.extend(training_inputs(Path::new(&run.record.data)));
    }
    inputs
}

/// A data set's folder, the arrays that it links to, and what it was imported from.
fn files_behind(dataset: &Dataset) -> Vec<PathBuf> {
    let mut files = vec![dataset.path().to_owned()];
    files.extend(dataset.files().into_iter().map(Path::to_owned));
    files.extend(dataset.sources());
    files
}

/// What is still there of the data of training, which was at `origin`.
fn training_inputs(origin: &Path) -> Vec<PathBuf> {
    if Parts::is_at(origin) {
        vec![origin.into()]
    } else if Dataset::is_at(origin) {
        Dataset::open(origin).map_or_else(|_| vec![origin.into()], |it| files_behind(&it))
    } else {
        Source::detect(origin).map(|source| source.parts()).unwrap_or_default()
    }
}

/// Refuses `out` if no file can be written there, or if it leads to one of `inputs`.
pub(super) fn check(out: &Path, inputs: &[PathBuf]) -> Result {
    let place = resolved(out);
    if let Some(folder) = place.parent().filter(|folder| !folder.is_dir()) {
        return Err(Error::in_file(folder, "no such folder for --out"));
    }
    // A link among the files of a source is part of it, wherever it leads.
    let own_folder = std::path::absolute(out).ok().and_then(|out| Some(out.parent()?.to_owned()));
    let holds_out = |input: &&PathBuf| {
        lies_in(&place, input) || own_folder.as_ref().is_some_and(|folder| lies_in(folder, input))
    };
    if let Some(input) = inputs.iter().find(holds_out) {
        let input = resolved(input);
        let problem = format!("--out would write into {}, which is an input", input.display());
        return Err(Error::usage(problem));
    }
    if place.is_dir() {
        return Err(Error::usage(format!("--out {} is a folder", out.display())));
    }
    Ok(())
}
