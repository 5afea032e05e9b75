//! Sets of nodes: those that a part holds, and those that exact inference needs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Some of the nodes of one type, in ascending order, with a constant-time [`rank`](Self::rank).
#[derive(Clone, Debug)]
pub struct NodeSet {
    nodes: Vec<u32>,
    /// For each 64 nodes: who is a member, and how many members come before.
    words: Vec<(u64, u32)>,
}

/// A [`NodeSet`] in the making, which many threads can add to.
pub struct Marks(Vec<AtomicU64>);

impl Marks {
    /// Starts with `nodes`, which are below `node_count`.
    pub fn new(node_count: u32, nodes: &[u32]) -> Self {
        let marks = Self((0..node_count.div_ceil(64)).map(|_| AtomicU64::new(0)).collect());
        nodes.iter().for_each(|&node| marks.set(node));
        marks
    }

    /// Adds `node`.
    #[inline]
    pub fn set(&self, node: u32) {
        let (word, bit) = (&self.0[node as usize / 64], 1 << (node % 64));
        // Most nodes are reached many times, and a load is far cheaper than a locked write.
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// The nodes that were added.
    pub fn into_set(self) -> NodeSet {
        NodeSet::from_bits(self.0.into_iter().map(AtomicU64::into_inner))
    }
}

impl NodeSet {
    /// The set of `nodes`, which are below `node_count`, in any order and possibly repeated.
    pub fn new(node_count: u32, nodes: &[u32]) -> Self {
        Marks::new(node_count, nodes).into_set()
    }

    /// The nodes below `node_count` that are members by `is_member`.
    pub(crate) fn filtered(node_count: u32, is_member: impl Fn(u32) -> bool) -> Self {
        Self::from_bits((0..node_count).step_by(64).map(|first| {
            let nodes = first..node_count.min(first.saturating_add(64));
            nodes.fold(0, |bits, node| bits | u64::from(is_member(node)) << (node - first))
        }))
    }

    fn from_bits(words: impl Iterator<Item = u64>) -> Self {
        let mut set = Self { nodes: Vec::new(), words: Vec::with_capacity(words.size_hint().0) };
        for (word, mut bits) in (0..).zip(words) {
            set.words.push((bits, set.nodes.len() as u32));
            while bits != 0 {
                set.nodes.push(word * 64 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        set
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

    /// The position of any `node` in [`nodes`](Self::nodes), if it is a member.
    #[inline]
    pub fn find(&self, node: u32) -> Option<u32> {
        let (bits, _) = self.words.get(node as usize / 64)?;
        (bits >> (node % 64) & 1 == 1).then(|| self.rank(node))
    }
}
