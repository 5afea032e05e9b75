//! Training, and scoring a run.

use std::ffi::OsString;
use std::path::PathBuf;

use graphmill::internal::{self, PrecisionName, WrongOption};
use graphmill::{Context, Options, Output};
use graphmill_base::settings::Declared;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calls::{exception, long_call, long_call_in};
use crate::storage::StorageArgument;

/// The `graphmill` command; returns its exit status.
#[pyfunction]
pub fn command_line(py: Python<'_>, program: Vec<OsString>, words: Vec<OsString>) -> u8 {
    py.detach(|| graphmill_cli::run(&program, words))
}

/// Says where this Python has NVIDIA's libraries.
#[pyfunction]
pub fn prefer_cuda_libraries_in(folders: Vec<PathBuf>) {
    internal::prefer_cuda_libraries_in(folders);
}

/// The keywords that are options of training, each with its other spellings as flags.
#[pyfunction]
pub fn option_keywords() -> Vec<(&'static str, Vec<&'static str>)> {
    Options::settings().iter().map(|option| (option.name, option.form.aliases.to_vec())).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SettingsArgument {
    recipe: Option<String>,
    config: Option<PathBuf>,
    /// JSON, with the keys of a configuration file.
    options: String,
    storage: StorageArgument,
}

/// Returns the `done` line.
#[pyfunction]
pub fn train(
    py: Python<'_>,
    data: PathBuf,
    output: (PathBuf, bool),
    settings: SettingsArgument,
    threads: Option<usize>,
    observer: &Bound<'_, PyAny>,
) -> PyResult<String> {
    let (out, resume) = output;
    let flags = internal::options_from_json(&settings.options).map_err(|error| match error {
        WrongOption::Type(problem) => PyTypeError::new_err(problem),
        WrongOption::Value(problem) => PyValueError::new_err(problem),
    })?;
    let train = |context: &_| {
        let base = match (&settings.recipe, &settings.config) {
            (Some(name), _) => Options::recipe(name)?,
            (_, Some(path)) => Options::from_file(path)?,
            _ => Options::default(),
        };
        let options = base.overridden_by(&flags);
        graphmill::train(
            context,
            &data,
            &options,
            if resume { Output::Resume(&out) } else { Output::New(&out) },
        )
    };
    let context =
        Context::new(threads).map_err(exception)?.with_storage(settings.storage.parsed()?);
    let context = context.with_device(settings.storage.get("device")?.unwrap_or_default());
    let precision: PrecisionName = settings.storage.get("precision")?.unwrap_or_default();
    let context = precision.apply_to(context);
    let outcome =
        long_call_in(py, context, Some(observer), |context| train(context).map_err(exception))?;
    Ok(serde_json::json!(outcome).to_string())
}

/// The run's folder, the data if it is not the run's own, and the threads.
#[derive(FromPyObject)]
pub struct RunArgument(pub PathBuf, pub Option<PathBuf>, pub Option<usize>);

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    run: RunArgument,
    observer: &Bound<'_, PyAny>,
    metric: Option<String>,
) -> PyResult<String> {
    let RunArgument(run, data, threads) = run;
    let metric = metric.map(|name| name.parse()).transpose();
    let metric = metric.map_err(|problem| PyValueError::new_err(format!("metric: {problem}")))?;
    let evaluate = |context: &_| {
        graphmill::evaluate_by(context, &run, data.as_deref(), metric).map_err(exception)
    };
    Ok(serde_json::json!(long_call(py, threads, Some(observer), evaluate)?).to_string())
}
