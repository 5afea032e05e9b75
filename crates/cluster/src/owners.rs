//! Which rank answers for which node.

use std::ops::Range;

use graphmill_dataset::Part;

use crate::Collective;

/// The ranks of a job, as the owners of a graph's nodes.
///
/// Of a partitioned graph, a rank owns the nodes of its part. Where each has the whole graph, the
/// nodes are dealt out in turn, for what is not replicated: embeddings, and the layers of inference.
#[derive(Clone, Copy)]
pub struct Owners<'a> {
    /// What they exchange through.
    pub ranks: &'a dyn Collective,
    /// This rank's part, if the graph is partitioned.
    pub part: Option<&'a Part>,
}

impl Owners<'_> {
    /// Gives the owner of a node of one type.
    #[inline]
    pub fn of(&self, node_type: usize) -> impl Fn(u32) -> usize + Copy {
        let (stored, ranks) = (self.part.map(|it| it.owners(node_type)), self.ranks.size() as u32);
        move |node| match stored {
            Some(owners) => owners[node as usize].into(),
            None => (node % ranks) as usize,
        }
    }

    /// Those of the `count` nodes of a type that this rank owns, ascending.
    pub fn held(&self, node_type: usize, count: u32) -> Vec<u32> {
        match self.part {
            Some(part) => part.held(node_type).nodes().to_vec(),
            None => (self.ranks.rank() as u32..count).step_by(self.ranks.size()).collect(),
        }
    }

    /// The position in [`held`](Self::held) of each of `nodes`, which this rank owns.
    pub fn rows(&self, node_type: usize, nodes: &[u32]) -> Vec<u32> {
        let (held, ranks) = (self.part.map(|it| it.held(node_type)), self.ranks.size() as u32);
        nodes.iter().map(|&node| held.map_or(node / ranks, |it| it.rank(node))).collect()
    }
}

/// The places that `rank` takes of a global batch of `size`. Shares differ by at most one.
pub fn share(size: usize, rank: usize, ranks: usize) -> Range<usize> {
    (size * rank).div_ceil(ranks)..(size * (rank + 1)).div_ceil(ranks)
}
