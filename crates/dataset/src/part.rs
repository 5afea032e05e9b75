//! One part of a partitioned data set: its manifest, and which nodes it holds.

use std::path::{Path, PathBuf};

use graphmill_base::Result;
use serde::{Deserialize, Serialize};

use crate::array::Array;
use crate::merged::MergedEntry;
use crate::part_files::PART_FORMAT;
use crate::{ArrayEntry, MANIFEST_FILE, NodeSet};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PartManifest {
    pub digest: String,
    pub number: usize,
    /// Per node type.
    pub features: Vec<Option<ArrayEntry>>,
    /// Per relation, unless their lists are merged.
    pub relations: Vec<ListsEntry>,
    /// Per node type, if they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<Option<MergedEntry>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListsEntry {
    pub offsets: ArrayEntry,
    pub sources: ArrayEntry,
}

impl ListsEntry {
    pub fn arrays(&self) -> [&ArrayEntry; 2] {
        [&self.offsets, &self.sources]
    }
}

impl PartManifest {
    pub fn read(folder: &Path) -> Result<Self> {
        PART_FORMAT.read_json(&folder.join(MANIFEST_FILE))
    }

    pub fn arrays(&self) -> Vec<&ArrayEntry> {
        let separate = self.relations.iter().flat_map(ListsEntry::arrays);
        let merged = self.merged.iter().flatten().flat_map(MergedEntry::arrays);
        self.features.iter().flatten().chain(separate).chain(merged).collect()
    }
}

/// Which share of a partitioned graph a [`Dataset`](crate::Dataset) holds, and who holds the rest.
#[derive(Debug)]
pub struct Part {
    /// This part's number, from 0.
    pub number: usize,
    /// The number of parts.
    pub count: usize,
    pub(crate) folder: PathBuf,
    pub(crate) manifest: PartManifest,
    pub(crate) owners: Vec<Array>,
    pub(crate) held: Vec<NodeSet>,
}

impl Part {
    /// The part of each node of a type. All are below [`count`](Self::count).
    pub fn owners(&self, node_type: usize) -> &[u16] {
        self.owners[node_type].values()
    }

    /// The nodes of a type that this part owns. Its rows and lists are in their order.
    pub fn held(&self, node_type: usize) -> &NodeSet {
        &self.held[node_type]
    }

    /// Names the data set and the assignment: the same for all parts of one partitioning.
    pub fn digest(&self) -> &str {
        &self.manifest.digest
    }
}
