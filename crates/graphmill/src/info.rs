//! A summary of a data set.

use std::path::{Path, PathBuf};

use graphmill_dataset::{Dataset, Split, TaskKind};
use serde::Serialize;

use crate::data::Data;
use crate::{Context, Result};

/// What a data set holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// Nodes of all types.
    pub nodes: u64,
    /// Edges of all relations, each direction counted.
    pub edges: u64,
    /// The feature columns of the labelled node type, or else of the first.
    pub features: usize,
    /// Classes, or labels of a multi-label task; 0 without labels.
    pub classes: usize,
    /// The name of the source.
    pub name: String,
    /// Where the data set lies.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Its size on disk.
    pub bytes: u64,
    /// The labelled node type.
    pub labelled_type: Option<String>,
    /// Whether a node can have several labels.
    pub multilabel: bool,
    /// Training nodes.
    pub train: usize,
    /// Validation nodes.
    pub valid: usize,
    /// Test nodes.
    pub test: usize,
    /// Each node type.
    pub node_types: Vec<NodeTypeInfo>,
    /// Each relation.
    pub relations: Vec<RelationInfo>,
}

/// The nodes of one type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeTypeInfo {
    /// The type's name.
    pub name: String,
    /// The number of nodes.
    pub nodes: u64,
    /// Feature columns; 0 if there are none.
    pub features: usize,
    /// The type that they are stored in.
    pub dtype: Option<String>,
}

/// The edges of one relation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RelationInfo {
    /// `source:name:destination`.
    pub name: String,
    /// The number of edges.
    pub edges: u64,
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

/// Describes `data`, importing it first if it is not a data set.
pub fn info(context: &Context, data: &Path) -> Result<Info> {
    Ok(Info::of(&Data::open(context, data)?.dataset))
}

/// Reads all of `data` and compares it with its checksums. Opening checks small arrays only.
pub fn verify(context: &Context, data: &Path) -> Result {
    let dataset = Data::open(context, data)?.dataset;
    Ok(context.compute(|| dataset.verify())?)
}

impl Info {
    pub(crate) fn of(dataset: &Dataset) -> Self {
        let node_types: Vec<_> = (dataset.node_types().iter())
            .map(|it| NodeTypeInfo {
                name: it.name.clone(),
                nodes: it.count.into(),
                features: it.features.as_ref().map_or(0, |table| table.width()),
                dtype: it.features.as_ref().map(|table| table.dtype().to_string()),
            })
            .collect();
        let relations: Vec<_> = (dataset.graph().relations.iter().enumerate())
            .map(|(id, it)| RelationInfo {
                name: dataset.triplet(id),
                edges: it.csc.sources.len() as u64,
            })
            .collect();
        let task = dataset.task();
        let [train, valid, test] = Split::ALL.map(|it| task.map_or(0, |task| task.split_len(it)));
        Self {
            nodes: node_types.iter().map(|it| it.nodes).sum(),
            edges: relations.iter().map(|it| it.edges).sum(),
            features: node_types[task.map_or(0, |task| task.node_type)].features,
            classes: task.map_or(0, |task| task.classes),
            name: dataset.name().into(),
            path: dataset.path().into(),
            bytes: dataset.bytes(),
            labelled_type: task.map(|task| node_types[task.node_type].name.clone()),
            multilabel: task.is_some_and(|task| task.kind == TaskKind::Multilabel),
            train,
            valid,
            test,
            node_types,
            relations,
        }
    }
}
