//! Noticing edges between two kinds of thing that are read as one, so that user 1 is item 1.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::ids::IdTable;
use super::names;

/// With fewer ids at an end, they may fill a range by chance.
const MIN_RANGE: u64 = 20;

/// Which nodes have been seen at each end of the edges. Any thread can add to it.
#[derive(Default)]
pub(super) struct SeenEnds {
    /// A bit per node, for the sources and for the destinations.
    seen: [Vec<AtomicU64>; 2],
    edges: AtomicU64,
    has_self_loop: AtomicBool,
}

impl SeenEnds {
    /// Makes room for edges among that many `nodes`.
    pub fn cover(&mut self, nodes: u32) {
        for words in &mut self.seen {
            words.resize_with(nodes.div_ceil(64) as usize, AtomicU64::default);
        }
    }

    /// Counts `edges` among the nodes that it [covers](Self::cover).
    pub fn add(&self, edges: impl Iterator<Item = [u32; 2]>) {
        let mut count = 0;
        for edge in edges {
            count += 1;
            if edge[0] == edge[1] {
                self.has_self_loop.store(true, Relaxed);
            }
            for (end, node) in edge.into_iter().enumerate() {
                // Nearly all have been seen before, and reading is far cheaper than setting.
                if !self.has(end, node) {
                    self.seen[end][node as usize / 64].fetch_or(1 << (node % 64), Relaxed);
                }
            }
        }
        self.edges.fetch_add(count, Relaxed);
    }

    #[inline]
    fn has(&self, end: usize, node: u32) -> bool {
        let word = self.seen[end].get(node as usize / 64);
        word.is_some_and(|word| word.load(Relaxed) >> (node % 64) & 1 == 1)
    }

    /// An id that probably names one thing as a source and another as a destination. `columns` are
    /// the names of the two ends.
    pub fn doubtful_id<'a>(&self, columns: [&str; 2], ids: &'a IdTable) -> Option<&'a str> {
        let shared = (0..ids.len()).find(|&node| self.has(0, node) && self.has(1, node))?;
        let is_doubtful = names::are_of_two_kinds(columns) || self.are_numbered_apart(ids);
        is_doubtful.then(|| ids.id(shared))
    }

    /// Whether each end is numbered from 0 or 1 without a gap, and one goes much further. The
    /// numbers of two tables do that, and then some edge joins a number to itself.
    fn are_numbered_apart(&self, ids: &IdTable) -> bool {
        let range = |end: usize| {
            let mut count = 0;
            let mut greatest = 0;
            for node in (0..ids.len()).filter(|&node| self.has(end, node)) {
                count += 1;
                greatest = ids.id(node).parse::<u64>().ok()?.max(greatest);
            }
            // A few things have no edge.
            (count >= MIN_RANGE && greatest <= count + count / 10).then_some(count)
        };
        let ranges = || range(0).zip(range(1));
        // In a tree that is numbered from its root, the parents are such a range too.
        let edges = self.edges.load(Relaxed);
        let are_apart = |(a, b): (u64, u64)| 4 * a.max(b) >= 5 * a.min(b) && edges > a.max(b);
        self.has_self_loop.load(Relaxed) && ranges().is_some_and(are_apart)
    }
}
