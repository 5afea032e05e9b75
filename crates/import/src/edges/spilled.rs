//! The second half of sorting: runs on disk into a relation, a few buckets at a time.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use graphmill_base::{IoContext, Monitor, Result};
use graphmill_dataset::{Csc, CscWriter};
use rayon::prelude::*;

use super::{BUCKET_BITS, Rules, SortKey, Tally, counting_sort, place_in_bucket};

pub(super) const STAGE: &str = "sorting edges";

pub(super) struct Run {
    pub shift: u32,
    /// Where each of its buckets starts in the spill file, counted in keys, and where it ends.
    pub starts: Vec<u64>,
}

pub(super) struct Spilled {
    pub rules: Rules,
    pub destinations: u32,
    pub shift: u32,
    /// How many keys may be in memory at once. A destination counts as one too.
    pub most_keys: usize,
    pub file: File,
    pub folder: PathBuf,
    pub runs: Vec<Run>,
}

pub(super) fn read_keys(
    file: &File,
    at: Range<u64>,
    keys: &mut Vec<SortKey>,
) -> std::io::Result<()> {
    let old = keys.len();
    keys.resize(old + (at.end - at.start) as usize, 0);
    let bytes = bytemuck::cast_slice_mut(&mut keys[old..]);
    file.read_exact_at(bytes, at.start * size_of::<SortKey>() as u64)
}

impl Spilled {
    pub fn buckets(&self) -> usize {
        self.destinations.div_ceil(1 << self.shift) as usize
    }

    /// Where a bucket lies in each run, whose own buckets may be finer.
    pub fn slices(&self, bucket: usize) -> impl Iterator<Item = Range<u64>> {
        self.runs.iter().map(move |run| {
            let start = |bucket: usize| {
                run.starts[(bucket << (self.shift - run.shift)).min(1 << BUCKET_BITS)]
            };
            start(bucket)..start(bucket + 1)
        })
    }

    pub fn nodes(&self, bucket: usize) -> usize {
        (self.destinations as usize - (bucket << self.shift)).min(1 << self.shift)
    }

    fn keys(&self, bucket: usize) -> usize {
        self.slices(bucket).map(|it| (it.end - it.start) as usize).sum()
    }

    pub fn write(&self, relation: &mut CscWriter, monitor: Monitor<'_>) -> Result<Tally> {
        let (mut tally, mut first) = (Tally::default(), 0);
        while first < self.buckets() {
            monitor.advance(STAGE, first as u64, self.buckets() as u64)?;
            let mut held = 0;
            let fits = |&bucket: &usize| {
                held += self.keys(bucket) + self.nodes(bucket);
                held <= self.most_keys
            };
            let candidates = (first..self.buckets()).take(4 * rayon::current_num_threads());
            let count = candidates.take_while(fits).count();
            if count == 0 {
                tally.add(self.merge_bucket(first, relation, monitor)?);
            }
            let group = (first..first + count).into_par_iter().map(|it| self.sort_bucket(it));
            for (offsets, sources, part) in group.collect::<Result<Vec<_>>>()? {
                relation.append(Csc { offsets: &offsets, sources: &sources })?;
                tally.add(part);
            }
            first += count.max(1);
        }
        Ok(tally)
    }

    fn sort_bucket(&self, bucket: usize) -> Result<(Vec<u64>, Vec<u32>, Tally)> {
        let mut dealt = Vec::with_capacity(self.keys(bucket));
        for slice in self.slices(bucket) {
            read_keys(&self.file, slice, &mut dealt).cannot("read from", &self.folder)?;
        }
        let by_destination = dealt.iter().map(|&key| (place_in_bucket(key, self.shift), key));
        let (mut keys, starts) = counting_sort(self.nodes(bucket), by_destination);
        drop(dealt);

        let (mut offsets, mut sources) = (vec![0], Vec::with_capacity(keys.len()));
        let mut tally = Tally::default();
        for bounds in starts.windows(2) {
            let list = &mut keys[bounds[0]..bounds[1]];
            list.sort_unstable();
            for same_pair in list.chunk_by(|a, b| a >> 1 == b >> 1) {
                let mirrored = same_pair.iter().map(|key| key & 1).sum();
                let copies = tally.copies(self.rules, same_pair.len() as u64 - mirrored, mirrored);
                sources.extend(std::iter::repeat_n((same_pair[0] >> 1) as u32, copies as usize));
            }
            offsets.push(sources.len() as u64);
        }
        Ok((offsets, sources, tally))
    }
}
