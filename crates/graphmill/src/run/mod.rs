//! The folder of a run (`docs/formats.md`): what it holds, writing it safely, and reading it back.

mod checkpoint;
mod embeddings;
mod file_lock;
mod folder;
mod record;
mod stored;
mod tensors;

pub(crate) use self::checkpoint::{Best, Position, Progress};
pub(crate) use self::folder::{RunFolder, SeedFolders};
pub(crate) use self::record::Record;
pub(crate) use self::stored::StoredRun;

const RECORD_FILE: &str = "run.json";
const CONFIG_FILE: &str = "config.toml";
const METRICS_FILE: &str = "metrics.jsonl";
const REPORT_FILE: &str = "report.html";
const MODEL_FILE: &str = "model.safetensors";
const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
const IDS_FILE: &str = "embedding-ids.safetensors";
const LOCK_FILE: &str = ".graphmill-lock";
/// A run leaves files with this ending alone, so a log can be opened in its folder before it begins.
pub const LOG_SUFFIX: &str = ".log";
