//! The nodes that a batch is sampled from.

use crate::{Error, LeftOut, check_seed};

/// The seed nodes of one batch. They may be of several types, and each may have a time.
///
/// The seeds are numbered type after type, and within a type in the order given.
#[derive(Clone, Debug, Default)]
pub struct Seeds {
    /// Per node type. The types after the last one that has seeds are left out.
    nodes: Vec<Vec<u32>>,
    times: Vec<i64>,
    left_out: LeftOut,
}

impl Seeds {
    /// Seeds that are all of one type.
    pub fn of_type(node_type: usize, nodes: impl Into<Vec<u32>>) -> Self {
        Self::default().with_type(node_type, nodes)
    }

    /// The same seeds, with `nodes` as those of `node_type`.
    pub fn with_type(mut self, node_type: usize, nodes: impl Into<Vec<u32>>) -> Self {
        if self.nodes.len() <= node_type {
            self.nodes.resize(node_type + 1, Vec::new());
        }
        self.nodes[node_type] = nodes.into();
        self
    }

    /// The same seeds, each with a time. The [`BlockBuilder`](crate::BlockBuilder) does not look at those.
    pub fn with_times(self, times: Vec<i64>) -> Self {
        Self { times, ..self }
    }

    /// The same seeds, with edges that their blocks must not have. Only the host's
    /// [`BlockBuilder`](crate::BlockBuilder) looks at those.
    pub fn without(self, left_out: LeftOut) -> Self {
        Self { left_out, ..self }
    }

    /// The edges that their blocks must not have.
    pub fn left_out(&self) -> &LeftOut {
        &self.left_out
    }

    /// The seeds of one type.
    pub fn nodes(&self, node_type: usize) -> &[u32] {
        self.nodes.get(node_type).map_or(&[], Vec::as_slice)
    }

    /// The time of each seed, or nothing.
    pub fn times(&self) -> &[i64] {
        &self.times
    }

    /// Fails unless every seed is a node of a graph with these counts of nodes.
    pub fn check(&self, node_counts: &[u32]) -> Result<(), Error> {
        for (node_type, nodes) in self.nodes.iter().enumerate() {
            let count = node_counts.get(node_type).copied().unwrap_or(0);
            for &node in nodes {
                check_seed(node.into(), count)?;
            }
        }
        Ok(())
    }
}
