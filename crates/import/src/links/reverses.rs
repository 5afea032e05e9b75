//! Reading the pairs of a stored relation, and finding the relations that have them reversed.

use std::cell::OnceCell;

use graphmill_base::{Key, Monitor, Purpose};
use graphmill_dataset::{Dataset, Graph, Receivers};

use crate::Result;

const NODES_PER_PROGRESS: u32 = 1 << 16;

/// A graph whose edges are to be split.
pub(crate) struct StoredGraph<'a> {
    pub dataset: &'a Dataset,
    pub graph: Graph<'a>,
    monitor: Monitor<'a>,
    /// Per relation, the destinations that may have edges. Both are found when first needed.
    receivers: OnceCell<Vec<Receivers>>,
    digests: Vec<OnceCell<Digests>>,
}

/// Hashes of a relation's pairs that ignore their order and how often they repeat.
#[derive(Clone, Copy)]
struct Digests {
    as_stored: u64,
    reversed: u64,
}

/// Where the pairs of a relation are found the other way round.
pub(super) struct Reverses {
    /// Whether it has each of them both ways itself.
    pub is_symmetric: bool,
    /// The other relations that have just its pairs, reversed.
    pub relations: Vec<usize>,
}

impl<'a> StoredGraph<'a> {
    pub fn new(dataset: &'a Dataset, monitor: Monitor<'a>) -> Self {
        let graph = dataset.graph();
        let digests = vec![OnceCell::new(); graph.relations.len()];
        Self { dataset, graph, monitor, receivers: OnceCell::new(), digests }
    }

    fn receivers(&self, relation: usize) -> Result<&Receivers> {
        if let Some(all) = self.receivers.get() {
            return Ok(&all[relation]);
        }
        let all = self.dataset.receivers()?;
        Ok(&self.receivers.get_or_init(|| all)[relation])
    }

    /// Shows `visit` each destination of `relation` that has edges, with its ascending sources.
    pub fn for_each_list(
        &self,
        relation: usize,
        stage: &str,
        mut visit: impl FnMut(u32, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let stored = &self.graph.relations[relation];
        let sources = self.graph.node_counts[stored.source];
        let destinations = self.graph.node_counts[stored.destination];
        let is_sound = |list: &&[u32]| list.is_sorted() && list.last() < Some(&sources);
        let receivers = self.receivers(relation)?;
        for place in 0..receivers.count() {
            let node = receivers.node(place);
            if place.is_multiple_of(NODES_PER_PROGRESS) {
                self.monitor.advance(stage, node.into(), destinations.into())?;
            }
            match stored.neighbors(node).filter(is_sound) {
                Some([]) => {}
                Some(list) => visit(node, list)?,
                None => return Err(self.dataset.damaged_relation(relation).into()),
            }
        }
        Ok(())
    }

    fn digests(&self, relation: usize) -> Result<Digests> {
        if let Some(&known) = self.digests[relation].get() {
            return Ok(known);
        }
        let key = Key::new(Purpose::Generate, 0);
        let hash = |from: u32, to: u32| key.with(u64::from(from) << 32 | u64::from(to)).bits();
        let mut digests = Digests { as_stored: 0, reversed: 0 };
        self.for_each_list(relation, "looking for reverse edges", |destination, sources| {
            for source in distinct(sources) {
                digests.as_stored = digests.as_stored.wrapping_add(hash(source, destination));
                digests.reversed = digests.reversed.wrapping_add(hash(destination, source));
            }
            Ok(())
        })?;
        Ok(*self.digests[relation].get_or_init(|| digests))
    }

    /// Goes by the edges and not by names, since a source may call a reverse anything.
    pub(super) fn reverses_of(&self, relation: usize) -> Result<Reverses> {
        let own = &self.graph.relations[relation];
        let digests = self.digests(relation)?;
        let has_edges = self.dataset.edge_count(relation) > 0;
        let mut relations = Vec::new();
        for (number, other) in self.graph.relations.iter().enumerate() {
            let is_opposite = other.source == own.destination && other.destination == own.source;
            let is_candidate = has_edges && is_opposite && number != relation;
            if is_candidate && self.digests(number)?.as_stored == digests.reversed {
                relations.push(number);
            }
        }
        let is_symmetric = own.source == own.destination && digests.as_stored == digests.reversed;
        Ok(Reverses { is_symmetric, relations })
    }
}

/// Each of the ascending `nodes` once.
#[inline]
pub(super) fn distinct(nodes: &[u32]) -> impl Iterator<Item = u32> {
    nodes.chunk_by(|a, b| a == b).map(|run| run[0])
}
