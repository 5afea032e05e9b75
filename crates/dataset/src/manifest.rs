//! `manifest.json`. Unknown keys are ignored, so optional arrays can be added within a version.

use std::ops::{Not, Range};
use std::path::{Path, PathBuf};

use graphmill_base::{Result, durable};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::links::LinksEntry;
use crate::merged::MergedEntry;
use crate::npy::{DATA_OFFSET, Dtype};
use crate::provenance::Provenance;
use crate::{Column, NodeColumns, Period, Time, TimeScale};

/// The file that makes a folder a data set.
pub const MANIFEST_FILE: &str = "manifest.json";
pub(crate) const FORMAT: durable::Format =
    durable::Format { name: "graphmill-dataset", version: 4 };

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub name: String,
    #[serde(default)]
    pub undirected: bool,
    #[serde(default)]
    pub deduplicated: bool,
    pub node_types: Vec<NodeTypeEntry>,
    pub relations: Vec<RelationEntry>,
    /// If the relations share their lists: per node type, the edges into it, unless no relation
    /// points to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<Option<MergedEntry>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edge_tables: Vec<EdgeTableEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_scale: Option<TimeScale>,
    pub task: Option<TaskEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<LinksEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeTypeEntry {
    pub name: String,
    pub count: u32,
    pub features: Option<ArrayEntry>,
    pub ids: Option<IdsEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<NodeColumns>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<TimesEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum IdsEntry {
    Integer { values: ArrayEntry },
    Text { offsets: ArrayEntry, bytes: ArrayEntry },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RelationEntry {
    pub source: String,
    pub name: String,
    pub destination: String,
    pub self_loops: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<ArrayEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<ArrayEntry>,
    /// Their number, in place of those two arrays where lists are merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edges: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<[String; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<EdgeRowsEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<ArrayEntry>,
    /// Whether it follows a key, so that no destination has more than one source.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub single: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskEntry {
    pub node_type: String,
    pub kind: TaskKind,
    pub classes: usize,
    pub class_names: Option<Vec<String>>,
    pub labels: ArrayEntry,
    pub train: ArrayEntry,
    pub valid: ArrayEntry,
    pub test: ArrayEntry,
    /// Unless they are the nodes themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub examples: Option<ExamplesEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TimesEntry {
    pub values: ArrayEntry,
    pub period: Option<Period>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EdgeTableEntry {
    pub name: String,
    pub count: u32,
    pub features: Option<ArrayEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<NodeColumns>,
    pub times: Option<TimesEntry>,
}

impl EdgeTableEntry {
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayEntry> {
        self.features.iter().chain(self.times.iter().map(|times| &times.values))
    }
}

/// Which row of which table each edge of a relation is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EdgeRowsEntry {
    pub table: usize,
    pub values: ArrayEntry,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum ExamplesEntry {
    Timed { nodes: ArrayEntry, times: TimesEntry, horizon: Option<Time> },
    Edges { relation: String, ends: ArrayEntry, known: Vec<Range<usize>> },
}

impl ExamplesEntry {
    pub fn arrays(&self) -> Vec<&ArrayEntry> {
        match self {
            Self::Timed { nodes, times, .. } => vec![nodes, &times.values],
            Self::Edges { ends, .. } => vec![ends],
        }
    }
}

/// What a node's label is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    /// Exactly one class.
    Multiclass,
    /// Any number of classes.
    Multilabel,
    /// One amount, or several.
    Regression,
}

impl TaskKind {
    /// The oldest version of a data set or a run that can have such a task.
    pub fn format_version(self) -> u32 {
        match self {
            Self::Multiclass | Self::Multilabel => 1,
            Self::Regression => 2,
        }
    }
}

pub(crate) fn relation_file(relation: usize, part: &str) -> String {
    format!("relation-{relation}.{part}.npy")
}

impl ArrayEntry {
    /// The size of its file.
    pub(crate) fn file_bytes(&self) -> u64 {
        let data = self.dtype.array_bytes(&self.shape).unwrap_or(u64::MAX);
        data.saturating_add(DATA_OFFSET as u64)
    }
}

impl NodeTypeEntry {
    fn id_arrays(&self) -> Vec<&ArrayEntry> {
        match &self.ids {
            Some(IdsEntry::Integer { values }) => vec![values],
            Some(IdsEntry::Text { offsets, bytes }) => vec![offsets, bytes],
            None => Vec::new(),
        }
    }
}

impl RelationEntry {
    pub fn triplet(&self) -> String {
        format!("{}:{}:{}", self.source, self.name, self.destination)
    }

    pub fn has_edge_data(&self) -> bool {
        self.rows.is_some() || self.weights.is_some()
    }

    /// Its offsets and its sources, unless its lists are merged.
    pub fn arrays(&self) -> Option<[&ArrayEntry; 2]> {
        Some([self.offsets.as_ref()?, self.sources.as_ref()?])
    }

    /// The number of its edges, if the entry is sound.
    pub fn stated_edges(&self) -> Option<u64> {
        match self.arrays() {
            Some([_, sources]) => {
                sources.shape.first().copied().filter(|_| sources.shape.len() == 1)
            }
            None => self.edges,
        }
    }

    /// The same for an entry that has been checked.
    pub fn edge_count(&self) -> u64 {
        self.stated_edges().unwrap_or(0)
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        FORMAT.read_json(&folder.join(MANIFEST_FILE))
    }

    /// The oldest version of the format that can hold it.
    pub fn format_version(&self) -> u32 {
        if !self.history_arrays().is_empty() {
            return 4;
        }
        if self.links.is_some() || !self.merged.is_empty() {
            return 3;
        }
        let tables = self.node_types.iter().flat_map(|node_type| &node_type.columns);
        let of_columns = Column::format_version(tables.flat_map(|table| &table.features));
        self.task.as_ref().map_or(1, |task| task.kind.format_version()).max(of_columns)
    }

    /// All arrays, in the order that the fingerprint rests on.
    pub fn arrays(&self) -> Vec<&ArrayEntry> {
        let types = self.node_types.iter();
        let of_nodes = types.flat_map(|it| it.features.iter().chain(it.id_arrays()));
        let separate = self.relations.iter().filter_map(RelationEntry::arrays).flatten();
        let merged = self.merged.iter().flatten().flat_map(MergedEntry::arrays);
        let of_graph = of_nodes.chain(separate).chain(merged);
        of_graph.chain(self.task_arrays()).chain(self.history_arrays()).collect()
    }

    /// Those of times, of the data of edges, and of examples that are not simply nodes.
    fn history_arrays(&self) -> Vec<&ArrayEntry> {
        let mut arrays = Vec::new();
        arrays.extend(self.node_types.iter().flat_map(|it| &it.times).map(|it| &it.values));
        arrays.extend(self.edge_tables.iter().flat_map(EdgeTableEntry::arrays));
        for relation in &self.relations {
            arrays.extend(relation.rows.iter().map(|it| &it.values).chain(&relation.weights));
        }
        let examples = self.task.iter().flat_map(|it| &it.examples);
        arrays.extend(examples.flat_map(ExamplesEntry::arrays));
        arrays
    }

    /// The arrays that partitioning leaves whole.
    pub fn id_and_task_arrays(&self) -> Vec<&ArrayEntry> {
        let ids = self.node_types.iter().flat_map(NodeTypeEntry::id_arrays);
        ids.chain(self.task_arrays()).collect()
    }

    fn task_arrays(&self) -> impl Iterator<Item = &ArrayEntry> {
        let of_nodes = self.task.iter().flat_map(|it| [&it.labels, &it.train, &it.valid, &it.test]);
        of_nodes.chain(self.links.iter().flat_map(LinksEntry::arrays))
    }

    pub fn fingerprint(&self) -> String {
        let mut digest = Xxh3::new();
        for array in self.arrays() {
            digest.update(format!("{} {:?} {};", array.dtype, array.shape, array.xxh3).as_bytes());
        }
        // Two tasks with the same arrays may still differ in what an example is told.
        if let Some(examples) = self.task.as_ref().and_then(|task| task.examples.as_ref()) {
            digest.update(serde_json::json!(examples).to_string().as_bytes());
        }
        format!("{:016x}", digest.digest())
    }
}
