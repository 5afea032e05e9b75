//! Edges that a batch must not see, because they are what it is to predict.

use crate::{Edges, ListedEdges};

/// The filter has at least this many bits for each edge, so few nodes pass it in vain.
const BITS_PER_EDGE: usize = 32;

/// One edge of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The relation's number.
    pub relation: u32,
    /// The node that hears the message.
    pub destination: u32,
    /// The node that sends it.
    pub source: u32,
}

/// Some edges, each of which the graph has once. They are dropped from what a sampler has picked,
/// and nothing is picked in their place.
#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    /// Ascending and distinct.
    edges: Vec<Edge>,
    /// The bit of each destination, modulo their number, is set. Most nodes are settled by that.
    filter: Vec<u64>,
}

impl LeftOut {
    /// From `edges` in any order, with any repeats.
    pub fn new(mut edges: Vec<Edge>) -> Self {
        edges.sort_unstable();
        edges.dedup();
        let words = (edges.len() * BITS_PER_EDGE / 64).next_power_of_two();
        let mut filter = vec![0; words];
        for edge in &edges {
            filter[(edge.destination as usize / 64) % words] |= 1 << (edge.destination % 64);
        }
        Self { edges, filter }
    }

    /// Those of one relation that point to `destination`, in the order of their sources.
    #[inline]
    pub fn into_node(&self, relation: usize, destination: u32) -> &[Edge] {
        let word = (destination as usize / 64) & self.filter.len().wrapping_sub(1);
        if self.filter.get(word).is_none_or(|bits| bits >> (destination % 64) & 1 == 0) {
            return &[];
        }
        let wanted = (relation as u32, destination);
        let first = self.edges.partition_point(|it| (it.relation, it.destination) < wanted);
        let later = &self.edges[first..];
        &later[..later.partition_point(|it| (it.relation, it.destination) == wanted)]
    }

    fn has_relation(&self, relation: usize) -> bool {
        self.edges.binary_search_by_key(&(relation as u32), |edge| edge.relation).is_ok()
    }

    /// Drops them from the `picks` of `frontier` in one relation, whose sources are still node ids.
    pub(crate) fn drop_from(&self, relation: usize, frontier: &[u32], picks: &mut Edges) {
        if !self.has_relation(relation) {
            return;
        }
        let Edges { offsets, sources, .. } = picks;
        let mut start = 0;
        let mut kept = 0;
        for (&node, end) in frontier.iter().zip(&mut offsets[1..]) {
            let own = start..*end as usize;
            start = own.end;
            let hidden = self.into_node(relation, node);
            if hidden.is_empty() {
                sources.copy_within(own.clone(), kept);
                kept += own.len();
            } else {
                for at in own {
                    let source = sources[at];
                    sources[kept] = source;
                    kept +=
                        usize::from(hidden.binary_search_by_key(&source, |it| it.source).is_err());
                }
            }
            *end = kept as u32;
        }
        sources.truncate(kept);
    }

    /// The same for the picks of only some nodes of `frontier`, and for the degrees that come with them.
    pub(crate) fn drop_from_listed(
        &self,
        relation: usize,
        frontier: &[u32],
        picks: &mut ListedEdges,
    ) {
        if picks.positions.is_empty() || !self.has_relation(relation) {
            return;
        }
        let nodes: Vec<_> = picks.positions.iter().map(|&at| frontier[at as usize]).collect();
        self.drop_from(relation, &nodes, &mut picks.edges);
        let degrees = picks.edges.degrees.iter_mut().flat_map(|degrees| &mut degrees.stored);
        for (degree, &node) in degrees.zip(&nodes) {
            *degree = degree.saturating_sub(self.into_node(relation, node).len() as u32);
        }
    }

    /// Takes them off the `degrees` of `nodes` in one relation: as stored, and without self-loops.
    /// A degree that still counted a hidden edge would tell a model that it is there.
    pub(crate) fn subtract_from(
        &self,
        relation: usize,
        nodes: &[u32],
        degrees: &mut [[u32; 2]],
        has_loops: bool,
    ) {
        if !self.has_relation(relation) {
            return;
        }
        for (&node, [stored, without_loops]) in nodes.iter().zip(degrees) {
            for edge in self.into_node(relation, node) {
                let is_loop = has_loops && edge.source == node;
                *stored = stored.saturating_sub(1);
                *without_loops = without_loops.saturating_sub(u32::from(!is_loop));
            }
        }
    }
}
