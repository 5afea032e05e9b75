//! Tasks whose examples are not simply the nodes of one type: nodes at given times, and edges.

use std::ops::Range;
use std::path::Path;

use graphmill_base::{Error, Result};

use crate::array::Array;
use crate::manifest::{ExamplesEntry, Manifest};
use crate::npy::Dtype;
use crate::{MANIFEST_FILE, MAX_NODES, MAX_TIME, Time, Times};

/// What the examples of a task are. An example's number is its place among the labels.
#[derive(Debug)]
pub enum Examples {
    /// Each is the node of that number.
    Nodes,
    /// Each is a node at some time.
    Timed(TimedExamples),
    /// Each is the row of that number in a table of edges.
    Edges(EdgeExamples),
}

/// Nodes of the labelled type, each at some time. A node may be in many.
#[derive(Debug)]
pub struct TimedExamples {
    nodes: Array,
    /// The time of each.
    pub times: Times,
    /// How long after its time a label is known, if the source says so.
    pub horizon: Option<Time>,
}

impl TimedExamples {
    /// The node of each. They have not been checked against the number of nodes.
    pub fn nodes(&self) -> &[u32] {
        self.nodes.values()
    }
}

/// The rows of a table of edges. Without times, the graph lacks those that are held out.
#[derive(Debug)]
pub struct EdgeExamples {
    /// The relation that has them in their own direction.
    pub relation: usize,
    /// The number of their [`EdgeTable`](crate::EdgeTable).
    pub table: usize,
    /// The features of that table which are known before an edge's label is.
    pub known: Vec<Range<usize>>,
    ends: Array,
}

impl EdgeExamples {
    /// What stands at both ends of a row that names no two nodes.
    pub const NO_NODE: u32 = u32::MAX;

    /// The source and the destination of each. They have not been checked against the numbers of nodes.
    pub fn ends(&self) -> &[[u32; 2]] {
        bytemuck::cast_slice(self.ends.values::<u32>())
    }
}

impl Examples {
    pub(crate) fn open(folder: &Path, manifest: &Manifest) -> Result<Self> {
        let damaged = |problem: &str| Error::damaged(folder.join(MANIFEST_FILE), problem);
        match manifest.task.as_ref().and_then(|task| task.examples.as_ref()) {
            None => Ok(Self::Nodes),
            Some(ExamplesEntry::Timed { nodes, times, horizon }) => {
                let nodes = Array::open(folder, nodes)?.expect(Dtype::U32, &[None])?;
                let count = nodes.entry.shape[0];
                let has_horizon = horizon.is_none_or(|it| (1..=MAX_TIME).contains(&it));
                if count > MAX_NODES || !has_horizon || manifest.time_scale.is_none() {
                    return Err(damaged("the timed examples are not stated rightly"));
                }
                let times = Times::open(folder, times, count)?;
                Ok(Self::Timed(TimedExamples { nodes, times, horizon: *horizon }))
            }
            Some(ExamplesEntry::Edges { relation, ends, known }) => {
                let no_table = || damaged("the labelled edges have no table");
                let relation = manifest.relations.iter().position(|it| it.triplet() == *relation);
                let relation = relation.ok_or_else(no_table)?;
                let table = manifest.relations[relation].rows.as_ref().ok_or_else(no_table)?.table;
                let entry = manifest.edge_tables.get(table).ok_or_else(no_table)?;
                let width = entry.features.as_ref().and_then(|it| it.shape.get(1)).unwrap_or(&0);
                if !known.iter().all(|it| it.start < it.end && it.end as u64 <= *width) {
                    return Err(damaged("the known columns are not those of the edges"));
                }
                let shape = [Some(entry.count.into()), Some(2)];
                let ends = Array::open(folder, ends)?.expect(Dtype::U32, &shape)?;
                Ok(Self::Edges(EdgeExamples { relation, table, known: known.clone(), ends }))
            }
        }
    }

    /// Their number, if the labelled type has that many `nodes`.
    pub(crate) fn count(&self, nodes: u32) -> u32 {
        match self {
            Self::Nodes => nodes,
            Self::Timed(timed) => timed.nodes().len() as u32,
            Self::Edges(edges) => edges.ends().len() as u32,
        }
    }

    pub(crate) fn arrays(&self) -> Vec<&Array> {
        match self {
            Self::Nodes => Vec::new(),
            Self::Timed(timed) => vec![&timed.nodes, &timed.times.array],
            Self::Edges(edges) => vec![&edges.ends],
        }
    }

    /// The timed nodes, if they are that.
    pub fn timed(&self) -> Option<&TimedExamples> {
        if let Self::Timed(timed) = self { Some(timed) } else { None }
    }

    /// The edges, if they are that.
    pub fn edges(&self) -> Option<&EdgeExamples> {
        if let Self::Edges(edges) = self { Some(edges) } else { None }
    }

    /// What messages call them.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Timed(_) => "examples",
            Self::Edges(_) => "edges",
        }
    }
}
