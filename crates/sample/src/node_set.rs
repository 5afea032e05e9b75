//! Sets of nodes, by which exact inference finds the nodes that an answer needs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmill_dataset::Graph;
use rayon::prelude::*;

use crate::{Error, Fanout};

/// Some of the nodes of one type, in ascending order, with a constant-time [`rank`](Self::rank).
#[derive(Clone, Debug)]
pub struct NodeSet {
    nodes: Vec<u32>,
    /// For each 64 nodes: who is a member, and how many members come before.
    words: Vec<(u64, u32)>,
}

struct Marks(Vec<AtomicU64>);

impl Marks {
    fn new(node_count: u32, nodes: &[u32]) -> Self {
        let marks = Self((0..node_count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect());
        nodes.iter().for_each(|&node| marks.set(node));
        marks
    }

    #[inline]
    fn set(&self, node: u32) {
        let (word, bit) = (&self.0[node as usize / 64], 1 << (node % 64));
        // Most nodes are reached many times, and a load is far cheaper than a locked write.
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    fn into_set(self) -> NodeSet {
        let mut set = NodeSet { nodes: Vec::new(), words: Vec::with_capacity(self.0.len()) };
        for (word, marks) in (0..).zip(self.0) {
            let mut bits = marks.into_inner();
            set.words.push((bits, set.nodes.len() as u32));
            while bits != 0 {
                set.nodes.push(word * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        set
    }
}

impl NodeSet {
    /// The set of `nodes`, which are below `node_count`, in any order and possibly repeated.
    pub fn new(node_count: u32, nodes: &[u32]) -> Self {
        Marks::new(node_count, nodes).into_set()
    }

    /// The members, ascending.
    pub fn nodes(&self) -> &[u32] {
        &self.nodes
    }

    /// The position of a member in [`nodes`](Self::nodes).
    #[inline]
    pub fn rank(&self, member: u32) -> u32 {
        let (bits, before) = self.words[member as usize / 64];
        before + (bits & ((1 << (member % 64)) - 1)).count_ones()
    }

    /// `sets`, one per node type, and all their in-neighbours over the relations whose fan-out is
    /// not zero.
    pub fn with_neighbors(
        sets: &[Self],
        graph: &Graph<'_>,
        fanouts: &[Fanout],
    ) -> Result<Vec<Self>, Error> {
        let typed = sets.iter().zip(&graph.node_counts);
        let marks: Vec<_> = typed.map(|(set, &count)| Marks::new(count, &set.nodes)).collect();
        for (id, relation) in graph.relations.iter().enumerate() {
            if fanouts[id] == Fanout::AtMost(0) {
                continue;
            }
            let (marks, count) = (&marks[relation.source], graph.node_counts[relation.source]);
            let destinations = sets[relation.destination].nodes.par_iter().with_min_len(1024);
            let sound = destinations.try_for_each(|&node| {
                let mut sources = relation.csc.neighbors(node)?.iter();
                sources.try_for_each(|&source| (source < count).then(|| marks.set(source)))
            });
            sound.ok_or(Error::Damaged { relation: id })?;
        }
        Ok(marks.into_iter().map(Marks::into_set).collect())
    }
}
