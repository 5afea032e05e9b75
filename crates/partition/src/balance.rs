//! What the parts should have equal shares of: nodes of each type, training nodes, and edges.

use std::cmp::Reverse;

use graphmill_base::Result;
use graphmill_dataset::{Dataset, Incoming, NodeSet, Split};

use crate::links::{Links, Undirected};

/// How far above the mean a part may be.
const NODE_TOLERANCE: f64 = 0.03;
const EDGE_TOLERANCE: f64 = 0.05;
/// Every further quantity to balance costs cut, so only the largest types are one of their own.
const MAX_TYPES: usize = 6;
const MIN_TYPE_NODES_PER_PART: u64 = 16;
/// Bulk is reckoned as if a part had at least this many training nodes. A few would each outweigh a
/// cluster, and keep their neighbours out of it.
const MIN_TRAIN_PER_PART: u64 = 1024;

/// Where the quantities are in a [`Load`]. The groups of node types follow.
pub(crate) const EDGES: usize = 0;
pub(crate) const TRAIN: usize = 1;
pub(crate) const FIRST_GROUP: usize = 2;
pub(crate) const QUANTITIES: usize = FIRST_GROUP + MAX_TYPES;

/// How much of each quantity some nodes have.
pub(crate) type Load = [u64; QUANTITIES];

pub(crate) fn add(sum: &mut Load, load: &Load) {
    sum.iter_mut().zip(load).for_each(|(sum, amount)| *sum += amount);
}

/// The load of each node, and the most that a part should get.
pub(crate) struct Balance<'a> {
    links: &'a Links<'a>,
    /// Per node type, its quantity, and its in-edges as they are stored.
    types: Vec<(usize, Incoming<'a>)>,
    train: Option<(usize, NodeSet)>,
    pub parts: usize,
    pub totals: Load,
    pub limits: Load,
    /// Per quantity, the bulk of one unit.
    bulk_of_unit: [f64; QUANTITIES],
}

impl<'a> Balance<'a> {
    pub fn new(dataset: &'a Dataset, links: &'a Links<'a>, parts: usize) -> Result<Self> {
        let (graph, mut totals) = (dataset.graph(), Load::default());
        let mut by_size: Vec<_> =
            graph.node_counts.iter().map(|&it| u64::from(it)).zip(0..).collect();
        by_size.sort_by_key(|&(count, _)| Reverse(count));
        let mut types: Vec<_> =
            (0..by_size.len()).map(|it| (0, graph.incoming(it, |_| true))).collect();
        for (rank, (count, node_type)) in by_size.into_iter().enumerate() {
            let is_apart = rank < MAX_TYPES && count >= MIN_TYPE_NODES_PER_PART * parts as u64;
            let group = FIRST_GROUP + if is_apart { rank } else { 0 };
            types[node_type].0 = group;
            totals[group] += count;
        }
        totals[EDGES] = graph.relations.iter().map(|it| it.lists.edge_count()).sum();
        let mut train = None;
        if let Some(task) = dataset.task() {
            let nodes = task.split(Split::Train)?;
            totals[TRAIN] = nodes.len() as u64;
            train = Some((task.node_type, NodeSet::new(graph.node_counts[task.node_type], nodes)));
        }
        let limits = std::array::from_fn(|quantity| {
            let tolerance = if quantity == EDGES { EDGE_TOLERANCE } else { NODE_TOLERANCE };
            let mean = totals[quantity] as f64 / parts as f64;
            (mean * (1.0 + tolerance)).max(mean.ceil()) as u64
        });
        let bulk_of_unit = std::array::from_fn(|quantity| {
            let total = match quantity {
                EDGES => totals[EDGES],
                TRAIN => totals[TRAIN].max(MIN_TRAIN_PER_PART * parts as u64),
                _ => links.nodes().into(),
            };
            parts as f64 / total.max(1) as f64
        });
        Ok(Self { links, types, train, parts, totals, limits, bulk_of_unit })
    }

    #[inline]
    pub fn load(&self, node: u32) -> Load {
        let (node_type, id) = self.links.locate(node);
        let ((group, lists), mut load) = (&self.types[node_type], Load::default());
        load[*group] = 1;
        load[EDGES] = lists.degree(id) as u64;
        let train = self.train.as_ref().filter(|(labelled, _)| *labelled == node_type);
        load[TRAIN] = train.and_then(|(_, nodes)| nodes.find(id)).is_some().into();
        load
    }

    /// One number for the size of a node: its shares of a part's nodes, edges and training nodes.
    #[inline]
    pub fn bulk(&self, node: u32) -> f64 {
        self.load(node)
            .iter()
            .zip(&self.bulk_of_unit)
            .map(|(&amount, unit)| amount as f64 * unit)
            .sum()
    }

    /// The load of each of `count` groups of nodes.
    pub fn loads(&self, groups: impl Iterator<Item = usize>, count: usize) -> Vec<Load> {
        let mut loads = vec![Load::default(); count];
        groups.zip(0..).for_each(|(group, node)| add(&mut loads[group], &self.load(node)));
        loads
    }
}
