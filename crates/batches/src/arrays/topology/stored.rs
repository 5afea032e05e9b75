//! A data set's edges with their times and weights, as a list that can be sorted.

use graphmill_base::Monitor;
use graphmill_dataset::{ALWAYS, Dataset, Time, Times};

use super::sorted::{EdgeList, Indices, Sorted};
use crate::arrays::error::Result;

/// What the sampling of a data set heeds.
#[derive(Clone, Copy, Default)]
pub struct EdgeOrder {
    /// No seed node sees an edge or a node that is later than itself.
    pub by_time: bool,
    /// Edges are drawn in proportion to their weights.
    pub by_weight: bool,
}

/// Relation `number` of `dataset`. The id of an edge is its place in the order of the lists.
pub(super) fn sort(
    dataset: &Dataset,
    number: usize,
    order: EdgeOrder,
    node_counts: &[u32],
    monitor: Monitor<'_>,
) -> Result<Sorted> {
    let relation = dataset.relation(number);
    let damaged = || dataset.damaged_relation(number);
    let mut sources = Vec::new();
    let mut destinations = Vec::new();
    for node in 0..relation.lists.rows() {
        sources.extend(relation.lists.neighbors(node).ok_or_else(damaged)?);
        destinations.resize(sources.len(), node);
    }
    if sources.len() as u64 != relation.lists.edge_count() {
        return Err(damaged().into());
    }
    let weights = relation.lists.stored_weights().filter(|_| order.by_weight);
    let weights: Option<Vec<f64>> = weights.map(|it| it.iter().copied().map(f64::from).collect());
    let clocks = Some(Clocks::of(dataset, number)).filter(|it| order.by_time && it.has_times());
    let times =
        clocks.map(|it| it.of_all(&sources, &destinations).ok_or_else(damaged)).transpose()?;
    let list = EdgeList {
        name: &dataset.triplet(number),
        types: [relation.source, relation.destination],
        ends: [Indices::U32(&sources), Indices::U32(&destinations)],
        weights: weights.as_deref(),
        times: times.as_deref(),
    };
    Sorted::new(&list, node_counts, monitor)
}

/// The times that an edge of one relation waits for.
struct Clocks<'a> {
    /// Those of its table, and the row there of each edge.
    of_table: Option<&'a Times>,
    rows: &'a [u32],
    of_sources: Option<&'a Times>,
    /// Only if the edges are keys in the rows of their destinations, and so come with those.
    of_destinations: Option<&'a Times>,
}

impl<'a> Clocks<'a> {
    fn of(dataset: &'a Dataset, number: usize) -> Self {
        let relation = dataset.relation(number);
        let edges = dataset.edge_rows(number);
        let of_type = |node_type: usize| dataset.node_types()[node_type].times.as_ref();
        Self {
            of_table: edges.and_then(|it| dataset.edge_tables()[it.table].times.as_ref()),
            rows: edges.map_or(&[], |it| it.rows),
            of_sources: of_type(relation.source),
            of_destinations: of_type(relation.destination).filter(|_| dataset.is_single(number)),
        }
    }

    fn has_times(&self) -> bool {
        self.of_table.or(self.of_sources).or(self.of_destinations).is_some()
    }

    /// When each edge can first be seen, or `None` if the lists are damaged.
    fn of_all(&self, sources: &[u32], destinations: &[u32]) -> Option<Vec<Time>> {
        let read = |times: Option<&Times>, rows: &[u32], edge: usize| match times {
            Some(times) => times.values().get(rows[edge] as usize).copied(),
            None => Some(ALWAYS),
        };
        let time_of = |edge: usize| {
            let own = read(self.of_table, self.rows, edge)?;
            let source = read(self.of_sources, sources, edge)?;
            let destination = read(self.of_destinations, destinations, edge)?;
            Some(own.max(source).max(destination))
        };
        (0..sources.len()).map(time_of).collect()
    }
}
