//! The manifest of `common/`.

use std::path::Path;

use graphmill_base::{Error, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::MAX_PARTS;
use crate::manifest::Manifest;
use crate::part_files::{COMMON_FOLDER, COMMON_FORMAT};
use crate::{ArrayEntry, MANIFEST_FILE};

/// What one part holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartSummary {
    /// The nodes that it owns, per type.
    pub nodes: Vec<u32>,
    /// The edges into them, of all relations.
    pub edges: u64,
    /// Those of its edges whose source is another part's.
    pub cut_edges: u64,
    /// The training nodes that it owns.
    pub train: u32,
    /// The size of its arrays on disk.
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CommonManifest {
    pub digest: String,
    pub owners: Vec<ArrayEntry>,
    pub parts: Vec<PartSummary>,
    /// The data set's manifest. Its features and relations are described, but not stored.
    pub whole: Manifest,
}

/// Names an assignment of one data set's nodes to `count` parts.
pub(super) fn digest(whole: &Manifest, owners: &[ArrayEntry], count: usize) -> String {
    let mut digest = Xxh3::new();
    digest.update(format!("{} {count};", whole.fingerprint()).as_bytes());
    owners.iter().for_each(|entry| digest.update(entry.xxh3.as_bytes()));
    format!("{:016x}", digest.digest())
}

impl CommonManifest {
    pub fn read(parts: &Path) -> Result<Self> {
        let folder = parts.join(COMMON_FOLDER);
        let path = folder.join(MANIFEST_FILE);
        if parts.is_dir() && !path.exists() {
            let problem = "the file is missing; every rank needs the folder common beside its \
                           part, so copy that from where `graphmill partition` wrote it";
            return Err(Error::invalid(path, problem));
        }
        let manifest: Self = COMMON_FORMAT.read_json(&path)?;
        let Self { owners, parts, whole, .. } = &manifest;
        let types = whole.node_types.len();
        let is_sound = (1..=MAX_PARTS).contains(&parts.len())
            && owners.len() == types
            && parts.iter().all(|part| part.nodes.len() == types)
            && whole.relations.iter().all(|entry| entry.stated_edges().is_some())
            && whole.node_types.iter().flat_map(|it| &it.features).all(|it| it.shape.len() == 2)
            && manifest.digest == digest(whole, owners, parts.len());
        if !is_sound {
            return Err(Error::damaged(path, "the entries do not agree with each other"));
        }
        Ok(manifest)
    }

    /// The arrays that lie in `common/`.
    pub fn arrays(&self) -> Vec<&ArrayEntry> {
        self.whole.id_and_task_arrays().into_iter().chain(&self.owners).collect()
    }
}
