//! The folder of a run (`docs/formats.md`): what it holds, writing it safely, and reading it back.

mod checkpoint;
mod embeddings;
mod file_lock;
mod files;
mod folder;
mod history_record;
mod progress;
mod record;
mod search_folder;
mod search_record;
mod stored;
mod tensors;

pub(crate) use self::checkpoint::ModelState;
pub use self::files::LOG_SUFFIX;
pub(crate) use self::folder::{RunFolder, SeedFolders};
pub(crate) use self::history_record::{ExamplesRecord, HistoryRecord};
pub(crate) use self::progress::{Best, Position, Progress};
pub(crate) use self::record::{Learned, RunRecord};
pub(crate) use self::search_folder::SearchFolder;
pub(crate) use self::search_record::{Conclusion, Phase, SearchRecord, TrialRecord};
pub(crate) use self::stored::StoredRun;
