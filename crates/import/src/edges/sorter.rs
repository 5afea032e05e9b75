//! The first half of sorting: edges into runs on disk.

use std::path::{Path, PathBuf};

use graphmill_base::{IoContext, Monitor, Result, WriteBehind};
use graphmill_dataset::CscWriter;
use rayon::prelude::*;

use super::spilled::{Run, Spilled};
use super::{BUCKET_BITS, DESTINATION_SHIFT, Rules, SortKey, Tally, bucket_shift, counting_sort};

const MAX_RUN_EDGES: usize = 1 << 21;
/// Each run has an index in memory, so a small budget goes to fewer runs at once, and not to shorter ones.
const MIN_RUN_EDGES: usize = 1 << 19;
const MAX_RUNS_AT_ONCE: usize = 16;
/// An edge as it was pushed, and its two keys.
const BYTES_PER_DEALT_EDGE: usize = 24;
/// The two keys of an edge in each of the runs that wait for the disk.
const BYTES_PER_QUEUED_EDGE: usize = 80;

pub(crate) struct EdgeSorter {
    rules: Rules,
    pending: Vec<(u32, u32)>,
    run_edges: usize,
    batch_edges: usize,
    spill: WriteBehind<SortKey>,
    folder: PathBuf,
    runs: Vec<Run>,
}

impl EdgeSorter {
    /// Holds at most about `memory` bytes, and keeps its temporary files in `folder`.
    pub fn new(rules: Rules, memory: usize, folder: &Path) -> Result<Self> {
        let affordable =
            (memory / MIN_RUN_EDGES).saturating_sub(BYTES_PER_QUEUED_EDGE) / BYTES_PER_DEALT_EDGE;
        let at_once = rayon::current_num_threads().min(MAX_RUNS_AT_ONCE).min(affordable).max(1);
        let run_edges = memory / (at_once * BYTES_PER_DEALT_EDGE + BYTES_PER_QUEUED_EDGE);
        let run_edges = run_edges.clamp(1, MAX_RUN_EDGES);
        let spill = tempfile::tempfile_in(folder).and_then(WriteBehind::new);
        Ok(Self {
            rules,
            pending: Vec::new(),
            run_edges,
            batch_edges: run_edges * at_once,
            spill: spill.cannot("write to", folder)?,
            folder: folder.into(),
            runs: Vec::new(),
        })
    }

    #[inline]
    pub fn push(&mut self, source: u32, destination: u32) -> Result<()> {
        self.pending.push((source, destination));
        if self.pending.len() == self.batch_edges { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let runs: Vec<_> =
            self.pending.par_chunks(self.run_edges).map(|it| self.deal(it)).collect();
        for (keys, starts, shift) in runs {
            let base = self.runs.last().map_or(0, |run| run.starts[1 << BUCKET_BITS]);
            self.spill.write(keys).cannot("write to", &self.folder)?;
            self.runs
                .push(Run { shift, starts: starts.iter().map(|&it| base + it as u64).collect() });
        }
        self.pending.clear();
        Ok(())
    }

    /// Frees the memory, for a sorter that has all its edges and must wait.
    pub fn rest(&mut self) -> Result<()> {
        self.flush()?;
        self.pending = Vec::new();
        Ok(())
    }

    /// Each run fits its buckets to its own destinations, so their number need not be known yet.
    fn deal(&self, run: &[(u32, u32)]) -> (Vec<SortKey>, Vec<usize>, u32) {
        let symmetric = self.rules.symmetric;
        let shift = bucket_shift(
            run.iter().fold(0, |all, &(a, b)| all | b | if symmetric { a } else { 0 }),
        );
        let keyed = |source: u32, destination: u32, mirror: u64| {
            let key = u64::from(destination) << DESTINATION_SHIFT | u64::from(source) << 1 | mirror;
            ((destination >> shift) as usize, key)
        };
        let mirrored = if symmetric { run } else { &[] };
        let mirrors = mirrored.iter().filter(|(a, b)| a != b).map(|&(a, b)| keyed(b, a, 1));
        let keys = run.iter().map(|&(a, b)| keyed(a, b, 0)).chain(mirrors);
        let (keys, starts) = counting_sort(1 << BUCKET_BITS, keys);
        (keys, starts, shift)
    }

    /// Appends all edges to `relation`. Every destination is below `destinations`.
    pub fn finish(
        mut self,
        destinations: u32,
        relation: &mut CscWriter,
        monitor: Monitor<'_>,
    ) -> Result<Tally> {
        self.rest()?;
        let Self { rules, batch_edges, spill, folder, runs, .. } = self;
        let (file, shift) =
            (spill.finish().cannot("write to", &folder)?, bucket_shift(destinations));
        let most_keys = 2 * batch_edges;
        Spilled { rules, destinations, shift, most_keys, file, folder, runs }
            .write(relation, monitor)
    }
}
