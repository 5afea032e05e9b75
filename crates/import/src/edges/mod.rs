//! Edges in any order into CSC, on all cores and in bounded memory.
//!
//! Runs of edges are dealt into buckets by destination and spilled to a temporary file. Each bucket
//! is then read back, sorted in memory and appended to the relation; one that is too large for
//! that is merged from sorted pieces.

mod held;
mod merge;
mod sorter;
mod spilled;

pub(crate) use held::write_held;
pub(crate) use sorter::EdgeSorter;

/// The low 31 bits of the destination, the source, and whether the edge is only the mirror of a
/// stored one. In this order from the high bits down, so that sorting a bucket's keys sorts its edges.
type SortKey = u64;
const DESTINATION_SHIFT: u32 = 33;
const BUCKET_BITS: u32 = 10;

/// What becomes of the edges that are pushed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    /// Add missing reverse edges: each direction of a pair ends up as frequent as the more
    /// frequent of the two.
    pub symmetric: bool,
    /// Keep one of each repeated edge.
    pub deduplicate: bool,
}

/// What became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub added: u64,
    pub dropped: u64,
}

impl Tally {
    /// How often a pair is written that was pushed `stored` times, and its reverse `mirrored` times.
    #[inline]
    fn copies(&mut self, rules: Rules, stored: u64, mirrored: u64) -> u64 {
        let copies = if rules.deduplicate { 1 } else { stored.max(mirrored) };
        self.added += copies.saturating_sub(stored);
        self.dropped += stored.saturating_sub(copies);
        copies
    }

    pub fn add(&mut self, other: Self) {
        (self.added, self.dropped) = (self.added + other.added, self.dropped + other.dropped);
    }
}

/// A bucket holds 2^shift consecutive destinations, and there are at most 2^10 buckets.
fn bucket_shift(largest_destination: u32) -> u32 {
    (u32::BITS - largest_destination.leading_zeros()).saturating_sub(BUCKET_BITS)
}

fn place_in_bucket(key: SortKey, shift: u32) -> usize {
    (key >> DESTINATION_SHIFT) as usize & ((1 << shift) - 1)
}

/// Groups keys by their bin; returns them, and where each bin starts and the last one ends.
fn counting_sort(
    bins: usize,
    items: impl Iterator<Item = (usize, SortKey)> + Clone,
) -> (Vec<SortKey>, Vec<usize>) {
    let mut starts = vec![0; bins + 1];
    items.clone().for_each(|(bin, _)| starts[bin + 1] += 1);
    (0..bins).for_each(|bin| starts[bin + 1] += starts[bin]);
    let (mut keys, mut next) = (vec![0; starts[bins]], starts.clone());
    items.for_each(|(bin, key)| {
        keys[next[bin]] = key;
        next[bin] += 1;
    });
    (keys, starts)
}

#[cfg(test)]
mod tests {
    use graphmill_base::Monitor;
    use graphmill_dataset::{CscBuf, DatasetWriter};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The small budgets make many runs, and buckets that have to be merged.
        #[test]
        fn matches_a_plain_sort(
            nodes in prop_oneof![1..8u32, 1020..1030u32, 3000..9000u32],
            pairs in prop::collection::vec(any::<(u32, u32)>(), 0..300),
            (symmetric, deduplicate) in any::<(bool, bool)>(),
            memory in prop_oneof![1..2000usize, 2000..100_000usize],
        ) {
            // Ids grow on the way, as they do when a table's edges introduce the nodes.
            let bounds = (1..).map(|at| nodes.min(at * 40));
            let stored: Vec<_> = pairs.iter().zip(bounds).map(|((a, b), it)| (a % it, b % it)).collect();
            let folder = tempfile::tempdir().unwrap();
            let mut writer = DatasetWriter::create(&folder.path().join("data"), "test").unwrap();
            writer.add_node_type("node", nodes);
            let rules = Rules { symmetric, deduplicate };
            let mut sorter = EdgeSorter::new(rules, memory, folder.path()).unwrap();
            stored.iter().for_each(|&(a, b)| sorter.push(a, b).unwrap());
            let mut relation = writer.relation(0, "to", 0).unwrap();
            let tally = sorter.finish(nodes, &mut relation, Monitor::silent()).unwrap();
            writer.add_relation(relation).unwrap();

            let mut edges = stored.clone();
            if deduplicate {
                edges.sort();
                edges.dedup();
            }
            let kept = edges.len();
            for (a, b) in if symmetric { edges.clone() } else { Vec::new() } {
                let count = |edge| edges.iter().filter(|&&other| other == edge).count();
                if count((b, a)) < count((a, b)) {
                    edges.push((b, a));
                }
            }
            let (added, dropped) = ((edges.len() - kept) as u64, (stored.len() - kept) as u64);
            prop_assert_eq!(tally, Tally { added, dropped });
            let has_self_loops = edges.iter().any(|(a, b)| a == b);
            let (dataset, expected) = (writer.finish(true).unwrap(), CscBuf::from_edges(nodes, edges));
            let (found, expected) = (dataset.graph().relations[0], expected.view());
            let csc = found.lists.separate().unwrap();
            prop_assert_eq!((csc.offsets, csc.sources), (expected.offsets, expected.sources));
            prop_assert_eq!(found.has_self_loops, has_self_loops);
        }
    }
}
