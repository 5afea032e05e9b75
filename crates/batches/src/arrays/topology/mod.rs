//! The graph that a loader samples: a mapped data set, or edge lists sorted in memory.

mod sorted;
mod stored;

use std::sync::{Arc, OnceLock};

use graphmill_base::Monitor;
use graphmill_dataset::{Dataset, Lists, MAX_NODES, Merged};

use self::sorted::Sorted;
pub use self::sorted::{EdgeList, Indices};
pub use self::stored::EdgeOrder;
use super::error::{Error, Result, invalid};

/// One relation, ready to be sampled. The optional arrays go with `csc.sources`.
#[derive(Clone, Copy)]
pub(crate) struct Adjacency<'a> {
    pub source: usize,
    pub destination: usize,
    pub lists: Lists<'a>,
    /// Each edge's place in the user's list. Without them, its place here.
    pub ids: Option<&'a [u32]>,
    pub weights: Option<&'a [f64]>,
    pub times: Option<&'a [i64]>,
}

enum Edges {
    /// Those of the data set, where they lie.
    Mapped {
        /// Per node type whose lists are merged, the place of each edge within its own relation.
        ids: Vec<OnceLock<Vec<u32>>>,
    },
    Sorted(Vec<Sorted>),
}

/// Numbers the edges of each of that many `relations` as they would lie in lists of its own.
fn places_in_relations(merged: Merged<'_>, relations: usize) -> Vec<u32> {
    let mut counts = vec![0_u32; relations];
    let place = |&relation: &u32| match counts.get_mut(relation as usize) {
        Some(count) => std::mem::replace(count, count.wrapping_add(1)),
        // No relation finds a damaged edge.
        None => 0,
    };
    merged.relations().iter().map(place).collect()
}

/// A typed graph that threads can share.
pub struct Topology {
    pub(crate) node_counts: Vec<u32>,
    /// Per relation, the number of edges that the user has.
    pub(crate) edge_counts: Vec<usize>,
    dataset: Option<Arc<Dataset>>,
    edges: Edges,
}

impl Topology {
    /// Samples `dataset` where it lies, unless its times or weights are to be heeded. Its edges are
    /// then copied and sorted, on the current rayon pool.
    pub fn of_dataset(
        dataset: Arc<Dataset>,
        order: EdgeOrder,
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        let graph = dataset.graph();
        let edges = if order.by_time || order.by_weight {
            if dataset.part().is_some() {
                return invalid("weight_attr needs the whole graph, and this one is in parts");
            }
            let sort = |number| stored::sort(&dataset, number, order, &graph.node_counts, monitor);
            Edges::Sorted((0..graph.relations.len()).map(sort).collect::<Result<_>>()?)
        } else {
            Edges::Mapped { ids: vec![OnceLock::new(); graph.node_counts.len()] }
        };
        let edge_counts = graph.relations.iter().map(|it| it.lists.edge_count() as usize).collect();
        Ok(Self { node_counts: graph.node_counts, edge_counts, dataset: Some(dataset), edges })
    }

    /// Checks and sorts a copy of `lists`, on the current rayon pool.
    pub fn of_edges(
        node_counts: &[u64],
        lists: &[EdgeList<'_>],
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        if let Some(count) = node_counts.iter().find(|&&count| count > MAX_NODES) {
            return invalid(format!("{count} nodes of one type is over the limit of {MAX_NODES}"));
        }
        let node_counts: Vec<u32> = node_counts.iter().map(|&count| count as u32).collect();
        let sorted = lists.iter().map(|list| Sorted::new(list, &node_counts, monitor));
        Ok(Self {
            edges: Edges::Sorted(sorted.collect::<Result<_>>()?),
            edge_counts: lists.iter().map(|it| it.ends[0].len()).collect(),
            node_counts,
            dataset: None,
        })
    }

    pub(crate) fn dataset(&self) -> Option<&Dataset> {
        self.dataset.as_deref()
    }

    pub(crate) fn is_part(&self) -> bool {
        self.dataset().is_some_and(|dataset| dataset.part().is_some())
    }

    pub(crate) fn has_times(&self) -> bool {
        let Edges::Sorted(relations) = &self.edges else { return false };
        relations.iter().any(|relation| relation.adjacency().times.is_some())
    }

    pub(crate) fn relations(&self) -> Vec<Adjacency<'_>> {
        let ids = match &self.edges {
            Edges::Sorted(relations) => return relations.iter().map(Sorted::adjacency).collect(),
            Edges::Mapped { ids } => ids,
        };
        let stored = self.dataset().map(|it| it.graph().relations).unwrap_or_default();
        let adjacencies = stored.into_iter().map(|it| Adjacency {
            source: it.source,
            destination: it.destination,
            lists: it.lists,
            ids: it.lists.merged().filter(|_| !self.is_part()).map(|merged| {
                let number = || places_in_relations(merged, self.edge_counts.len());
                ids[it.destination].get_or_init(number).as_slice()
            }),
            weights: None,
            times: None,
        });
        adjacencies.collect()
    }

    pub(crate) fn explain(&self, error: graphmill_sample::Error) -> Error {
        use graphmill_sample::Error::{Damaged, TooManyEdges};
        match (&error, self.dataset()) {
            (Damaged { relation }, Some(dataset)) => dataset.damaged_relation(*relation).into(),
            (TooManyEdges, _) => Error::TooLarge,
            _ => Error::Invalid(error.to_string()),
        }
    }
}
