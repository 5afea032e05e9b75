//! A typed, directed graph seen as one undirected graph, and passes over such a graph.

use std::ops::Range;

use graphmill_base::{Key, Monitor, Result};
use graphmill_dataset::{Dataset, Incoming};
use rayon::prelude::*;

/// The nodes of a block decide at once, so a block is a small share of them all.
const MIN_BLOCKS: u32 = 256;
const MAX_BLOCK_NODES: u32 = 1 << 15;
pub(crate) const MIN_NODES_PER_TASK: usize = 256;
/// This many entries of a list show which cluster most of it lies in.
const ENOUGH_NEIGHBORS: usize = 32;

/// An undirected graph: each link is listed at both its ends.
pub(crate) trait Undirected: Sync {
    fn nodes(&self) -> u32;

    /// Shows `visit` each neighbour other than `node` itself, with the weight of the link.
    fn for_each_neighbor(&self, node: u32, visit: impl FnMut(u32, u32));

    /// The same, but a long list may be stood for by a sample that `key` picks, with larger weights.
    fn for_enough_neighbors(&self, node: u32, _key: Key, visit: impl FnMut(u32, u32)) {
        self.for_each_neighbor(node, visit);
    }

    /// How many entries of the list of `node` lead out of its group, given each node's group.
    #[inline]
    fn leaving<T: PartialEq>(&self, node: u32, groups: &[T]) -> u64 {
        let (own, mut count) = (&groups[node as usize], 0);
        self.for_each_neighbor(node, |it, _| count += u64::from(groups[it as usize] != *own));
        count
    }
}

/// The mapped edges of a data set, with its node types numbered one after another.
pub(crate) struct Links<'a> {
    /// The first node of each type, and the end of the last.
    starts: Vec<u32>,
    /// Per type, the lists of its nodes in the data set, and then in its reverse.
    lists: Vec<Vec<Incoming<'a>>>,
    entries: u64,
}

impl<'a> Links<'a> {
    /// The edges of `dataset` and `reversed`, which have been checked, and have under 2^32 nodes.
    pub fn new(dataset: &'a Dataset, reversed: Option<&'a Dataset>) -> Self {
        let mut starts = vec![0];
        for node_type in dataset.node_types() {
            starts.push(starts[starts.len() - 1] + node_type.count);
        }
        let mut lists = vec![Vec::new(); starts.len() - 1];
        let mut entries = 0;
        for graph in [dataset].into_iter().chain(reversed).map(Dataset::graph) {
            entries += graph.relations.iter().map(|it| it.lists.edge_count()).sum::<u64>();
            for (node_type, lists) in lists.iter_mut().enumerate() {
                lists.push(graph.incoming(node_type, |_| true));
            }
        }
        Self { starts, lists, entries }
    }

    /// The type of `node`, and its id within that type.
    #[inline]
    pub fn locate(&self, node: u32) -> (usize, u32) {
        let node_type = self.starts.partition_point(|&start| start <= node) - 1;
        (node_type, node - self.starts[node_type])
    }

    /// A value per node, divided by type.
    pub fn by_type<T: Clone>(&self, values: &[T]) -> Vec<Vec<T>> {
        self.starts.windows(2).map(|it| values[it[0] as usize..it[1] as usize].to_vec()).collect()
    }

    /// The length of all lists together.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// Shows `visit` each list of `node`, and what to add to the ids in it.
    #[inline]
    fn for_each_list(&self, node: u32, mut visit: impl FnMut(&[u32], u32)) {
        let (node_type, id) = self.locate(node);
        for incoming in &self.lists[node_type] {
            incoming.for_each_sound_list(id, |it| visit(it.sources, self.starts[it.source_type]));
        }
    }
}

impl Undirected for Links<'_> {
    fn nodes(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    #[inline]
    fn for_each_neighbor(&self, node: u32, mut visit: impl FnMut(u32, u32)) {
        self.for_each_list(node, |list, start| {
            let neighbors = list.iter().map(|it| start + it);
            neighbors.filter(|&it| it != node).for_each(|it| visit(it, 1));
        });
    }

    #[inline]
    fn for_enough_neighbors(&self, node: u32, key: Key, mut visit: impl FnMut(u32, u32)) {
        self.for_each_list(node, |list, start| {
            let stride = list.len().div_ceil(ENOUGH_NEIGHBORS).max(1);
            let sample = list[key.below(stride as u64) as usize..].iter().step_by(stride);
            let neighbors = sample.map(|it| start + it).filter(|&it| it != node);
            neighbors.for_each(|it| visit(it, stride as u32));
        });
    }
}

/// One pass over some nodes, in ascending order, which reports its progress and can be stopped.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub stage: &'a str,
    pub monitor: Monitor<'a>,
}

impl Pass<'_> {
    /// Shows `visit` the nodes in blocks that follow from their number alone.
    pub fn blocks(self, nodes: u32, mut visit: impl FnMut(Range<u32>) -> Result<()>) -> Result<()> {
        let size = (nodes / MIN_BLOCKS).clamp(1, MAX_BLOCK_NODES);
        (0..nodes).step_by(size as usize).try_for_each(|first| {
            self.monitor.advance(self.stage, first.into(), nodes.into())?;
            visit(first..nodes.min(first.saturating_add(size)))
        })
    }

    pub fn each(self, nodes: u32, mut visit: impl FnMut(u32)) -> Result<()> {
        self.blocks(nodes, |block| {
            block.for_each(&mut visit);
            Ok(())
        })
    }

    /// The nodes of a block `propose` in parallel, all seeing the same `state`, and their proposals
    /// are then applied in order. So the threads cannot change the outcome.
    pub fn vote<S: Sync, Scratch: Default, P: Send>(
        self,
        nodes: u32,
        state: &mut S,
        propose: impl Fn(&S, &mut Scratch, u32) -> Option<P> + Sync,
        mut apply: impl FnMut(&mut S, u32, P),
    ) -> Result<()> {
        let mut proposals = Vec::new();
        self.blocks(nodes, |block| {
            (block.clone().into_par_iter().with_min_len(MIN_NODES_PER_TASK))
                .map_init(Scratch::default, |scratch, node| propose(state, scratch, node))
                .collect_into_vec(&mut proposals);
            for (node, proposal) in block.zip(proposals.drain(..)) {
                proposal.into_iter().for_each(|proposal| apply(state, node, proposal));
            }
            Ok(())
        })
    }
}
