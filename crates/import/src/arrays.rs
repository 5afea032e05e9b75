//! A graph that the caller holds in memory, as arrays.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;

use graphmill_dataset::npy::{Dtype, Header};

use crate::builder::Builder;
use crate::edge_arrays::EdgeArrays;
use crate::files::{ArrayFile, Bytes, Numbers};
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, store_task};
use crate::splits::read_listed;
use crate::{ImportJob, ImportOptions, Imported, Result, TaskType, invalid};

/// A vector or a row-major matrix.
pub struct Array {
    /// What messages call it.
    pub name: String,
    /// The type of its elements.
    pub dtype: Dtype,
    /// The extent of each axis.
    pub shape: Vec<u64>,
    /// The elements.
    pub bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
}

/// The user's id of each node of a type.
#[allow(missing_docs)]
pub enum NodeIds {
    Integers(Vec<i64>),
    Texts(Vec<String>),
}

/// The nodes of one type.
#[allow(missing_docs)]
pub struct Nodes {
    pub name: String,
    pub count: u64,
    pub features: Option<Array>,
    pub ids: Option<NodeIds>,
    pub times: Option<Array>,
}

/// The edges of one relation.
#[allow(missing_docs)]
pub struct Edges {
    /// Its source type, name and destination type.
    pub names: [String; 3],
    /// Of the shape `[2, edges]`.
    pub ends: Array,
    pub features: Option<Array>,
    pub weights: Option<Array>,
    pub times: Option<Array>,
}

/// The labels of one node type, and its splits.
#[allow(missing_docs)]
pub struct Labelled {
    pub node_type: String,
    pub labels: Array,
    pub class_names: Option<Vec<String>>,
    /// By default the labels decide.
    pub task: Option<TaskType>,
    pub splits: [Array; 3],
}

/// A whole graph.
pub struct Arrays {
    /// Its node types.
    pub nodes: Vec<Nodes>,
    /// Its relations.
    pub edges: Vec<Edges>,
    /// Its task.
    pub labelled: Option<Labelled>,
    /// Whether to add the missing reverse edges.
    pub undirected: bool,
}

fn opened(Array { name, dtype, shape, bytes }: Array) -> Result<ArrayFile> {
    if dtype.array_bytes(&shape) != Some((*bytes).as_ref().len() as u64) {
        return Err(invalid(name, format!("the array's size does not fit its shape, {shape:?}")));
    }
    let header = Header { dtype, shape, fortran_order: false, data_offset: 0 };
    Ok(ArrayFile::new(name.into(), header, Bytes::Memory(bytes)))
}

fn table(array: Array) -> Result<Numbers> {
    opened(array).map(Numbers::Array)
}

fn check_ids<T: Hash + Eq + std::fmt::Debug>(
    builder: &Builder<'_>,
    node_type: usize,
    ids: &[T],
) -> Result<()> {
    builder.expect_rows(node_type, ids.len() as u64, "ids".as_ref())?;
    let mut seen = HashSet::with_capacity(ids.len());
    match ids.iter().find(|&id| !seen.insert(id)) {
        Some(id) => Err(invalid("ids", format!("{id:?} is the id of two nodes"))),
        None => Ok(()),
    }
}

impl Arrays {
    /// Writes the data set, with the checks of every other source.
    pub fn import(self, job: ImportJob<'_>) -> Result<Imported> {
        let name = job.out.file_name().unwrap_or_default().to_string_lossy();
        let options = ImportOptions { undirected: Some(self.undirected), ..Default::default() };
        let mut builder = Builder::new(&name, options, job)?;
        for Nodes { name, count, features, ids, times } in self.nodes {
            let node_type = builder.add_node_type(&name, count, "num_nodes".as_ref())?;
            features.map(|array| builder.add_features(node_type, table(array)?)).transpose()?;
            times.map(|array| builder.add_node_times(node_type, table(array)?)).transpose()?;
            match ids {
                Some(NodeIds::Integers(ids)) => {
                    check_ids(&builder, node_type, &ids)?;
                    builder.writer.set_integer_ids(node_type, &ids)?;
                }
                Some(NodeIds::Texts(ids)) => {
                    check_ids(&builder, node_type, &ids)?;
                    builder.writer.set_text_ids(node_type, ids.iter().map(String::as_str))?;
                }
                None => {}
            }
        }
        if let Some(Labelled { node_type, labels, class_names, task, splits }) = self.labelled {
            builder.options.task = task;
            let node_type = builder.node_type(&node_type, labels.name.as_ref())?;
            let rows = LabelRows::read_per_node(table(labels)?, node_type, &builder)?;
            let [train, valid, test] =
                splits.map(|it| read_listed(table(it)?, node_type, &builder));
            let declared =
                class_names.as_ref().map(|names| (names.len() as u64, Path::new("class_names")));
            let task = TaskParts::new(node_type, rows, Some([train?, valid?, test?]));
            store_task(&mut builder, TaskParts { declared, class_names, ..task })?;
        }
        for Edges { names, ends, features, weights, times } in self.edges {
            let triplet =
                builder.triplet(names.each_ref().map(String::as_str), ends.name.as_ref())?;
            let [features, weights, times] =
                [features, weights, times].map(|it| it.map(table).transpose());
            let data = EdgeArrays { features: features?, weights: weights?, times: times? };
            builder.add_edges_with(triplet, opened(ends)?.edges_in_columns()?.into(), data)?;
        }
        builder.finish()
    }
}
