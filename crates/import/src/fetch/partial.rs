//! What has been fetched of an archive so far, kept on disk from one command to the next.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use graphmill_base::{IoContext, Result, durable};
use serde::{Deserialize, Serialize};

/// What tells one file on a server from another.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    /// A reply in chunks does not state it.
    pub bytes: Option<u64>,
    /// The `ETag`, or else the `Last-Modified`.
    pub version: Option<String>,
}

impl Identity {
    /// Whether both stand for one file. Without both sizes, it takes a version to show that.
    pub fn matches(&self, other: &Self) -> bool {
        let is_alike = match (self.bytes, other.bytes) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.version.is_some(),
        };
        is_alike && self.version == other.version
    }
}

/// The start of an archive, and beside it a record of which file it is the start of.
pub(super) struct Partial {
    data: PathBuf,
    record: PathBuf,
}

impl Partial {
    pub fn of(archive: &Path) -> Self {
        Self {
            data: archive.with_added_extension("part"),
            record: archive.with_added_extension("part.json"),
        }
    }

    pub fn path(&self) -> &Path {
        &self.data
    }

    pub fn bytes_held(&self) -> u64 {
        fs::metadata(&self.data).map_or(0, |it| it.len())
    }

    pub fn identity(&self) -> Option<Identity> {
        serde_json::from_str(&durable::read_text(&self.record).ok()?).ok()
    }

    pub fn record(&self, identity: &Identity) -> Result<()> {
        durable::write(&self.record, serde_json::json!(identity).to_string().as_bytes())
    }

    /// Opens it for appending after its first `kept` bytes.
    pub fn open_after(&self, kept: u64) -> Result<File> {
        let file = File::options().create(true).append(true).open(&self.data);
        let file = file.cannot("create", &self.data)?;
        file.set_len(kept).cannot("write", &self.data)?;
        Ok(file)
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.data);
        let _ = fs::remove_file(&self.record);
    }
}
