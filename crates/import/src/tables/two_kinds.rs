//! Noticing edges between two kinds of thing that are read as one, so that user 1 is item 1.

use super::ids::IdTable;
use super::names;

/// With fewer ids at an end, they may fill a range by chance.
const MIN_RANGE: u64 = 20;

/// Which nodes have been seen at each end of the edges.
#[derive(Default)]
pub(super) struct SeenEnds {
    /// A bit per node, for the sources and for the destinations.
    seen: [Vec<u64>; 2],
    edges: u64,
    has_self_loop: bool,
}

impl SeenEnds {
    #[inline]
    pub fn add(&mut self, source: u32, destination: u32) {
        self.edges += 1;
        self.has_self_loop |= source == destination;
        for (words, node) in self.seen.iter_mut().zip([source, destination]) {
            let word = node as usize / 64;
            if word >= words.len() {
                words.resize(word + 1, 0);
            }
            words[word] |= 1 << (node % 64);
        }
    }

    fn has(&self, end: usize, node: u32) -> bool {
        self.seen[end].get(node as usize / 64).is_some_and(|word| word >> (node % 64) & 1 == 1)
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
        let are_apart = |(a, b): (u64, u64)| 4 * a.max(b) >= 5 * a.min(b) && self.edges > a.max(b);
        self.has_self_loop && ranges().is_some_and(are_apart)
    }
}
