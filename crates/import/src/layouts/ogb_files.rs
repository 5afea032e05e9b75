//! Finding the tables in a folder of OGB's.

use std::path::{Path, PathBuf};

use crate::{Result, invalid};

/// OGB gzips every table; people unpack them to have a look.
pub(super) fn find(folder: &Path, stem: &str) -> Option<PathBuf> {
    let mut candidates =
        ["csv.gz", "csv"].into_iter().map(|it| folder.join(format!("{stem}.{it}")));
    candidates.find(|path| path.symlink_metadata().is_ok())
}

pub(super) fn require(folder: &Path, stem: &str) -> Result<PathBuf> {
    let problem = "the file is missing, and OGB's layout needs it";
    find(folder, stem).ok_or_else(|| invalid(folder.join(format!("{stem}.csv.gz")), problem))
}
