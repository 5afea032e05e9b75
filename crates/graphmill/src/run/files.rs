//! The names of the files in a run's folder.

pub(crate) const RECORD_FILE: &str = "run.json";
pub(crate) const CONFIG_FILE: &str = "config.toml";
pub(crate) const METRICS_FILE: &str = "metrics.jsonl";
pub(crate) const REPORT_FILE: &str = "report.html";
pub(crate) const MODEL_FILE: &str = "model.safetensors";
pub(crate) const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
pub(crate) const IDS_FILE: &str = "embedding-ids.safetensors";
pub(crate) const LOCK_FILE: &str = ".graphmill-lock";
/// A run leaves files with this ending alone, so a log can be opened in its folder before it begins.
pub const LOG_SUFFIX: &str = ".log";
pub(crate) const SEARCH_FILE: &str = "search.json";
pub(crate) const TRIALS_FILE: &str = "trials.csv";
/// While a search goes on, this holds the runs of its best trial and of the current one.
pub(crate) const TRIALS_FOLDER: &str = "trials";
