//! A summary of how a data set is divided into parts.

use graphmill_dataset::{PartSummary, Parts};
use serde::Serialize;

use crate::Result;

/// How a data set is divided.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Partitioning {
    /// The edges, of all relations, whose ends lie in different parts.
    pub cut_edges: u64,
    /// Their share of all edges, from 0 to 1.
    pub cut: f64,
    /// The most nodes that a part has, over the mean; 1 is even.
    pub node_balance: f64,
    /// The same for edges, each of which belongs to the part of its destination.
    pub edge_balance: f64,
    /// The same for training nodes.
    pub train_balance: f64,
    /// Each part.
    pub parts: Vec<PartInfo>,
}

/// What one part holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartInfo {
    /// Nodes of all types.
    pub nodes: u64,
    /// The nodes of each type, in the order of [`Info::node_types`](crate::Info::node_types).
    pub nodes_per_type: Vec<u64>,
    /// The edges into them.
    pub edges: u64,
    /// Those of the edges that come from another part.
    pub cut_edges: u64,
    /// Training nodes.
    pub train: u64,
    /// Its size on disk.
    pub bytes: u64,
    /// Whether its folder is here. A machine needs only those of its own ranks.
    pub present: bool,
}

impl Partitioning {
    pub(crate) fn of(stored: &Parts) -> Result<Self> {
        let present = stored.present()?;
        let describe = |(number, it): (usize, &PartSummary)| PartInfo {
            nodes: it.nodes.iter().copied().map(u64::from).sum(),
            nodes_per_type: it.nodes.iter().copied().map(u64::from).collect(),
            edges: it.edges,
            cut_edges: it.cut_edges,
            train: it.train.into(),
            bytes: it.bytes,
            present: present.binary_search(&number).is_ok(),
        };
        let parts: Vec<_> = stored.summaries().iter().enumerate().map(describe).collect();
        let total = |of: fn(&PartInfo) -> u64| parts.iter().map(of).fold(0, u64::saturating_add);
        let balance = |of: fn(&PartInfo) -> u64| {
            let most = parts.iter().map(of).max().unwrap_or(0);
            (most as f64 * parts.len() as f64 / total(of).max(1) as f64).max(1.0)
        };
        let cut_edges = total(|it| it.cut_edges);
        Ok(Self {
            cut_edges,
            cut: cut_edges as f64 / total(|it| it.edges).max(1) as f64,
            node_balance: balance(|it| it.nodes),
            edge_balance: balance(|it| it.edges),
            train_balance: balance(|it| it.train),
            parts,
        })
    }
}
