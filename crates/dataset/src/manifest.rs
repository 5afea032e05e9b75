//! `manifest.json`. Unknown keys are ignored, so optional arrays can be added within a version.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::npy::Dtype;
use crate::{Error, NodeColumns, Result, TaskKind, durable};

/// The file that makes a folder a data set.
pub const MANIFEST_FILE: &str = "manifest.json";
/// The version of the data set format that this release writes.
pub const FORMAT_VERSION: u32 = 1;
pub(crate) const FORMAT: durable::Format =
    durable::Format { name: "graphmill-dataset", version: FORMAT_VERSION };

/// One array of a data set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayEntry {
    /// The file's name within the folder.
    pub file: String,
    /// The type of its elements.
    pub dtype: Dtype,
    /// The extent of each axis.
    pub shape: Vec<u64>,
    /// XXH3-64 of the data, in hexadecimal.
    pub xxh3: String,
    /// Where the data lies, if not in the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
}

/// The data of an array, within a file of the user's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The file's absolute path.
    pub path: PathBuf,
    /// The byte at which the data starts.
    pub offset: u64,
    /// When the file was last changed, in seconds since 1970.
    pub modified: i64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub name: String,
    #[serde(default)]
    pub undirected: bool,
    #[serde(default)]
    pub deduplicated: bool,
    pub node_types: Vec<NodeTypeEntry>,
    pub relations: Vec<RelationEntry>,
    pub task: Option<TaskEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NodeTypeEntry {
    pub name: String,
    pub count: u32,
    pub features: Option<ArrayEntry>,
    pub ids: Option<IdsEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<NodeColumns>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum IdsEntry {
    Integer { values: ArrayEntry },
    Text { offsets: ArrayEntry, bytes: ArrayEntry },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RelationEntry {
    pub source: String,
    pub name: String,
    pub destination: String,
    pub self_loops: u64,
    pub offsets: ArrayEntry,
    pub sources: ArrayEntry,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<[String; 2]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TaskEntry {
    pub node_type: String,
    pub kind: TaskKind,
    pub classes: usize,
    pub class_names: Option<Vec<String>>,
    pub labels: ArrayEntry,
    pub train: ArrayEntry,
    pub valid: ArrayEntry,
    pub test: ArrayEntry,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST_FILE);
        if folder.is_dir() && !path.exists() {
            return Err(Error::invalid(folder, format!("not a data set: no {MANIFEST_FILE}")));
        }
        FORMAT.read_json(&path)
    }

    pub fn arrays(&self) -> Vec<&ArrayEntry> {
        let mut arrays = Vec::new();
        for node_type in &self.node_types {
            arrays.extend(&node_type.features);
            match &node_type.ids {
                Some(IdsEntry::Integer { values }) => arrays.push(values),
                Some(IdsEntry::Text { offsets, bytes }) => arrays.extend([offsets, bytes]),
                None => {}
            }
        }
        arrays.extend(self.relations.iter().flat_map(|entry| [&entry.offsets, &entry.sources]));
        arrays.extend(self.task.iter().flat_map(|t| [&t.labels, &t.train, &t.valid, &t.test]));
        arrays
    }
}
