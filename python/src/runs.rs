//! Training, and scoring a run.

use std::ffi::OsString;
use std::path::PathBuf;

use graphmill::internal::{self, PrecisionName, WrongOption};
use graphmill::{Context, EvaluateOptions, Options, Output, TuneOptions};
use graphmill_base::settings::Declared;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::calls::{Listeners, exception, long_call, long_call_in, watched_call};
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

impl SettingsArgument {
    fn options(&self) -> PyResult<Options> {
        let flags = internal::options_from_json(&self.options).map_err(|error| match error {
            WrongOption::Type(problem) => PyTypeError::new_err(problem),
            WrongOption::Value(problem) => PyValueError::new_err(problem),
        })?;
        let base = match (&self.recipe, &self.config) {
            (Some(name), _) => Options::recipe(name).map_err(exception)?,
            (_, Some(path)) => Options::from_file(path).map_err(exception)?,
            _ => Options::default(),
        };
        Ok(base.overridden_by(&flags))
    }

    fn context(&self, threads: Option<usize>) -> PyResult<Context> {
        let context =
            Context::new(threads).map_err(exception)?.with_storage(self.storage.parsed()?);
        let context = context.with_device(self.storage.get("device")?.unwrap_or_default());
        let precision: PrecisionName = self.storage.get("precision")?.unwrap_or_default();
        Ok(precision.apply_to(context))
    }
}

#[derive(FromPyObject)]
pub struct CallbacksArgument<'py> {
    on_step: Option<Bound<'py, PyAny>>,
    on_epoch: Option<Bound<'py, PyAny>>,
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
    callbacks: CallbacksArgument<'_>,
) -> PyResult<String> {
    let (out, resume) = output;
    let output = if resume { Output::Resume(&out) } else { Output::New(&out) };
    let context = settings.context(threads)?;
    let options = settings.options()?;
    let train = |context: &_| graphmill::train(context, &data, &options, output).map_err(exception);
    let listeners = Listeners {
        observer: Some(observer),
        on_step: callbacks.on_step.as_ref(),
        on_epoch: callbacks.on_epoch.as_ref(),
    };
    let outcome = watched_call(py, context, listeners, train)?;
    Ok(serde_json::json!(outcome).to_string())
}

/// As [`train`], for a search of that many `trials`.
#[pyfunction]
pub fn tune(
    py: Python<'_>,
    data: PathBuf,
    output: (PathBuf, bool),
    settings: SettingsArgument,
    threads: Option<usize>,
    observer: &Bound<'_, PyAny>,
    trials: Option<u32>,
) -> PyResult<String> {
    let (out, resume) = output;
    let context = settings.context(threads)?;
    let fixed = settings.options()?;
    let mut options = TuneOptions::default();
    options.trials = trials;
    options.resume = resume;
    let tune =
        |context: &_| graphmill::tune(context, &data, &out, &fixed, &options).map_err(exception);
    let tuning = long_call_in(py, context, Some(observer), tune)?;
    Ok(serde_json::json!(tuning.outcome).to_string())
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
    as_of: Option<String>,
) -> PyResult<String> {
    let RunArgument(run, data, threads) = run;
    let metric = metric.map(|name| name.parse()).transpose();
    let metric = metric.map_err(|problem| PyValueError::new_err(format!("metric: {problem}")))?;
    let mut options = EvaluateOptions::default();
    options.data = data;
    options.metric = metric;
    options.as_of = as_of;
    let evaluate =
        |context: &_| graphmill::evaluate_with(context, &run, &options).map_err(exception);
    Ok(serde_json::json!(long_call(py, threads, Some(observer), evaluate)?).to_string())
}
