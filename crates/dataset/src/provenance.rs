//! Which files of the user's a data set was made from, so that no output is written over them.

use std::path::{Path, PathBuf};

use graphmill_base::location::resolved;
use serde::{Deserialize, Serialize};

/// All paths are absolute, and are as they were at import.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// Where the data set was written.
    out: PathBuf,
    /// The files and folders that were read.
    sources: Vec<PathBuf>,
}

impl Provenance {
    /// JSON cannot hold a path that is not UTF-8, so such a path is not recorded.
    pub fn new(out: &Path, mut sources: Vec<PathBuf>) -> Option<Self> {
        sources.retain(|path| path.to_str().is_some());
        sources.sort();
        sources.dedup();
        let is_of_use = out.to_str().is_some() && !sources.is_empty();
        is_of_use.then(|| Self { out: out.into(), sources })
    }

    /// Where the sources were, and where they are if they moved with the data set to `folder`.
    pub fn sources(&self, folder: &Path) -> Vec<PathBuf> {
        let folder = resolved(folder);
        let moved = |source: &PathBuf| {
            // The two ends of the move: the lowest folder that held both, and its new place.
            let mut above = self.out.ancestors().zip(folder.ancestors());
            above.find_map(|(then, now)| Some(now.join(source.strip_prefix(then).ok()?)))
        };
        self.sources.iter().cloned().chain(self.sources.iter().filter_map(moved)).collect()
    }
}
