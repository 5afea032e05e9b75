//! Edges in any order into CSC, on all cores and without holding them in memory.
//!
//! Runs of edges are dealt into buckets by destination and spilled to a temporary file. Each
//! bucket is then read back, sorted while it fits a cache, and appended to the relation.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use graphmill_dataset::{Csc, CscWriter, IoContext, Monitor, Result, WriteBehind};
use rayon::prelude::*;

const BUCKET_BITS: u32 = 10;
const RUN_EDGES: usize = 1 << 21;
const MAX_RUNS_AT_ONCE: usize = 16;

/// Destination within its bucket, source, and whether the edge is only the mirror of a stored one.
/// In this order from the high bits down, so that sorting the numbers sorts the edges.
type SortKey = u64;
const DESTINATION_SHIFT: u32 = 33;

pub(crate) struct EdgeSorter {
    destinations: u32,
    /// A bucket holds 2^shift consecutive destinations.
    shift: u32,
    symmetric: bool,
    pending: Vec<(u32, u32)>,
    batch_edges: usize,
    spill: WriteBehind<SortKey>,
    spill_folder: PathBuf,
    /// Per run, where each of its buckets starts in the spill file, counted in keys, and its end.
    runs: Vec<Vec<u64>>,
    pushed: u64,
}

impl EdgeSorter {
    /// If `symmetric`, missing reverse edges are added: each direction of a pair ends up as
    /// frequent as the more frequent of the two.
    pub fn new(destinations: u32, symmetric: bool, folder: &Path) -> Result<Self> {
        Ok(Self {
            destinations,
            shift: (u32::BITS - destinations.leading_zeros()).saturating_sub(BUCKET_BITS),
            symmetric,
            pending: Vec::new(),
            batch_edges: RUN_EDGES * rayon::current_num_threads().min(MAX_RUNS_AT_ONCE),
            spill: tempfile::tempfile_in(folder)
                .and_then(WriteBehind::new)
                .cannot("write to", folder)?,
            spill_folder: folder.into(),
            runs: Vec::new(),
            pushed: 0,
        })
    }

    #[inline]
    pub fn push(&mut self, source: u32, destination: u32) -> Result<()> {
        self.pending.push((source, destination));
        if self.pending.len() == self.batch_edges { self.flush() } else { Ok(()) }
    }

    fn buckets(&self) -> usize {
        self.destinations.div_ceil(1 << self.shift) as usize
    }

    fn flush(&mut self) -> Result<()> {
        let runs: Vec<_> = self.pending.par_chunks(RUN_EDGES).map(|run| self.deal(run)).collect();
        for (keys, starts) in runs {
            let base = self.runs.last().map_or(0, |starts| starts[starts.len() - 1]);
            self.spill.write(keys).cannot("write to", &self.spill_folder)?;
            self.runs.push(starts.iter().map(|&start| base + start as u64).collect());
        }
        self.pushed += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }

    fn deal(&self, run: &[(u32, u32)]) -> (Vec<SortKey>, Vec<usize>) {
        let keyed = |source: u32, destination: u32, mirror: u64| {
            let within = u64::from(destination & ((1 << self.shift) - 1));
            let key = within << DESTINATION_SHIFT | u64::from(source) << 1 | mirror;
            ((destination >> self.shift) as usize, key)
        };
        let mirrored = if self.symmetric { run } else { &[] };
        let mirrors = mirrored.iter().filter(|(a, b)| a != b).map(|&(a, b)| keyed(b, a, 1));
        counting_sort(self.buckets(), run.iter().map(|&(a, b)| keyed(a, b, 0)).chain(mirrors))
    }

    /// Appends all edges to `relation`, and returns how many were pushed and how many were added.
    pub fn finish(mut self, relation: &mut CscWriter, monitor: Monitor<'_>) -> Result<(u64, u64)> {
        self.flush()?;
        let (buckets, at_once) = (self.buckets(), 4 * rayon::current_num_threads());
        let Self { destinations, shift, spill, spill_folder: folder, runs, pushed, .. } = { self };
        let file = Mutex::new(spill.finish().cannot("write to", &folder)?);
        let spilled = Spilled { destinations, shift, file, folder, runs };
        let mut written = 0;
        for first in (0..buckets).step_by(at_once) {
            monitor.advance("sorting edges", first as u64, buckets as u64)?;
            let group = (first..buckets.min(first + at_once)).into_par_iter();
            for (offsets, sources) in
                group.map(|it| spilled.sort_bucket(it)).collect::<Result<Vec<_>>>()?
            {
                relation.append(Csc { offsets: &offsets, sources: &sources })?;
                written += sources.len() as u64;
            }
        }
        Ok((pushed, written - pushed))
    }
}

/// The runs of an [`EdgeSorter`], once all are on disk.
struct Spilled {
    destinations: u32,
    shift: u32,
    file: Mutex<File>,
    folder: PathBuf,
    runs: Vec<Vec<u64>>,
}

impl Spilled {
    fn read_bucket(&self, bucket: usize) -> std::io::Result<Vec<SortKey>> {
        let length = |starts: &Vec<u64>| (starts[bucket + 1] - starts[bucket]) as usize;
        let mut keys = vec![0; self.runs.iter().map(length).sum()];
        let mut rest = keys.as_mut_slice();
        let mut spill = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        for starts in &self.runs {
            let (part, later) = rest.split_at_mut(length(starts));
            spill.seek(SeekFrom::Start(starts[bucket] * size_of::<SortKey>() as u64))?;
            spill.read_exact(bytemuck::cast_slice_mut(part))?;
            rest = later;
        }
        Ok(keys)
    }

    fn sort_bucket(&self, bucket: usize) -> Result<(Vec<u64>, Vec<u32>)> {
        let keys = self.read_bucket(bucket).cannot("read from", &self.folder)?;
        let nodes = (self.destinations as usize - (bucket << self.shift)).min(1 << self.shift);
        let by_destination = keys.iter().map(|&key| ((key >> DESTINATION_SHIFT) as usize, key));
        let (mut keys, starts) = counting_sort(nodes, by_destination);

        let (mut offsets, mut sources) = (vec![0], Vec::with_capacity(keys.len()));
        for bounds in starts.windows(2) {
            let list = &mut keys[bounds[0]..bounds[1]];
            list.sort_unstable();
            for same_pair in list.chunk_by(|a, b| a >> 1 == b >> 1) {
                let mirrors = same_pair.iter().filter(|&key| key & 1 == 1).count();
                let copies = mirrors.max(same_pair.len() - mirrors);
                sources.extend(std::iter::repeat_n((same_pair[0] >> 1) as u32, copies));
            }
            offsets.push(sources.len() as u64);
        }
        Ok((offsets, sources))
    }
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
    use graphmill_dataset::{CscBuf, DatasetWriter};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn matches_a_plain_sort(
            nodes in prop_oneof![1..8u32, 1020..1030u32, 3000..9000u32],
            pairs in prop::collection::vec(any::<(u32, u32)>(), 0..300),
            symmetric: bool,
            batch_edges in 1..400usize,
        ) {
            let mut edges: Vec<_> = pairs.iter().map(|(a, b)| (a % nodes, b % nodes)).collect();
            let folder = tempfile::tempdir().unwrap();
            let mut writer = DatasetWriter::create(&folder.path().join("data"), "test").unwrap();
            writer.add_node_type("node", nodes);
            let sorter = EdgeSorter::new(nodes, symmetric, folder.path()).unwrap();
            let mut sorter = EdgeSorter { batch_edges, ..sorter };
            edges.iter().for_each(|&(a, b)| sorter.push(a, b).unwrap());
            let mut relation = writer.relation(0, "to", 0).unwrap();
            let counts = sorter.finish(&mut relation, Monitor::silent()).unwrap();
            writer.add_relation(relation).unwrap();

            for (a, b) in if symmetric { edges.clone() } else { Vec::new() } {
                let count = |edge| edges.iter().filter(|&&other| other == edge).count();
                if count((b, a)) < count((a, b)) {
                    edges.push((b, a));
                }
            }
            prop_assert_eq!(counts, (pairs.len() as u64, (edges.len() - pairs.len()) as u64));
            let expected = CscBuf::from_edges(nodes, edges);
            let same = |csc: Csc<'_>| -> Result<bool> {
                Ok(csc.offsets == expected.view().offsets && csc.sources == expected.view().sources)
            };
            prop_assert!(writer.with_relation(0, same).unwrap());
        }
    }
}
