//! The typed graph, as borrowed slices. A homogeneous graph is one node type and one relation.

use std::ops::Range;

use crate::{FEW_RELATIONS, Lists, NodeSet};

/// The most nodes that one type can have: ids are 32 bits, and the last value means "none".
pub const MAX_NODES: u64 = u32::MAX as u64 - 1;

/// The in-edges of one relation, in compressed sparse column form.
///
/// Large arrays are not read when a data set is opened, so readers check what they take from them.
#[derive(Clone, Copy, Debug)]
pub struct Csc<'a> {
    /// Destination `i` hears from `sources[offsets[i]..offsets[i + 1]]`.
    pub offsets: &'a [u64],
    /// Source ids, ascending within each destination.
    pub sources: &'a [u32],
}

impl<'a> Csc<'a> {
    /// The sources of the edges into `node`, or `None` if the offsets are damaged.
    #[inline]
    pub fn neighbors(&self, node: u32) -> Option<&'a [u32]> {
        self.sources.get(self.span(node)?)
    }

    /// Where those lie among all sources.
    #[inline]
    pub(crate) fn span(&self, node: u32) -> Option<Range<usize>> {
        let bounds = self.offsets.get(node as usize..node as usize + 2)?;
        let span = usize::try_from(bounds[0]).ok()?..usize::try_from(bounds[1]).ok()?;
        (span.start <= span.end && span.end <= self.sources.len()).then_some(span)
    }
}

/// A [`Csc`] that owns its arrays, for graphs that fit in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CscBuf {
    offsets: Vec<u64>,
    sources: Vec<u32>,
}

impl CscBuf {
    /// Sorts `(source, destination)` pairs; every destination must be below `destinations`.
    pub fn from_edges(destinations: u32, edges: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let mut edges: Vec<_> = edges.into_iter().collect();
        edges.sort_unstable_by_key(|&(source, destination)| (destination, source));
        let mut offsets = vec![0; destinations as usize + 1];
        for &(_, destination) in &edges {
            offsets[destination as usize + 1] += 1;
        }
        for node in 0..destinations as usize {
            offsets[node + 1] += offsets[node];
        }
        Self { offsets, sources: edges.into_iter().map(|(source, _)| source).collect() }
    }

    /// Adds the list of one more destination.
    pub(crate) fn push(&mut self, sources: &[u32]) {
        self.sources.extend_from_slice(sources);
        self.offsets.push(self.sources.len() as u64);
    }

    /// Borrows the arrays.
    pub fn view(&self) -> Csc<'_> {
        Csc { offsets: &self.offsets, sources: &self.sources }
    }
}

/// The edges from one node type into another, or into itself.
#[derive(Clone, Copy, Debug)]
pub struct Relation<'a> {
    /// The middle of the triplet `source:name:destination`.
    pub name: &'a str,
    /// The node type that messages come from.
    pub source: usize,
    /// The node type that messages go to.
    pub destination: usize,
    /// Whether any node is its own neighbour.
    pub has_self_loops: bool,
    /// The edges: a list per destination that is held.
    pub lists: Lists<'a>,
    /// In a part, the destinations that it holds. Sources keep their ids in the whole graph.
    pub held: Option<&'a NodeSet>,
}

impl<'a> Relation<'a> {
    /// Which of the lists is that of `node`, if it is held.
    #[inline]
    pub fn row(&self, node: u32) -> Option<u32> {
        self.held.map_or(Some(node), |held| held.find(node))
    }

    /// The sources of the edges into `node`, or `None` if it is not held or the offsets are damaged.
    #[inline]
    pub fn neighbors(&self, node: u32) -> Option<&'a [u32]> {
        self.lists.neighbors(self.row(node)?)
    }
}

/// The topology of a data set.
#[derive(Clone, Debug)]
pub struct Graph<'a> {
    /// Nodes per type.
    pub node_counts: Vec<u32>,
    /// Every relation.
    pub relations: Vec<Relation<'a>>,
}

impl<'a> Graph<'a> {
    /// A graph of one node type and one relation.
    pub fn homogeneous(csc: Csc<'a>) -> Self {
        let nodes = csc.offsets.len() as u32 - 1;
        let is_loop = |node| csc.neighbors(node).is_some_and(|list| list.contains(&node));
        let has_self_loops = (0..nodes).any(is_loop);
        let lists = csc.into();
        let relation =
            Relation { name: "to", source: 0, destination: 0, has_self_loops, lists, held: None };
        Self { node_counts: vec![nodes], relations: vec![relation] }
    }

    /// Whether its relations share their lists. Either all do, or none.
    pub fn is_merged(&self) -> bool {
        self.relations.first().is_some_and(|relation| relation.lists.merged().is_some())
    }

    /// Whether it has more than [`FEW_RELATIONS`]. Earlier releases did not merge even those.
    pub fn has_many_relations(&self) -> bool {
        self.relations.len() > FEW_RELATIONS || self.is_merged()
    }
}
