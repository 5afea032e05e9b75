//! A bucket that does not fit in memory, as a hub's may not: sorted in pieces, which are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use graphmill_base::{IoContext, Monitor, Result};
use graphmill_dataset::CscWriter;
use rayon::prelude::*;

use super::spilled::{STAGE, Spilled, read_keys};
use super::{SortKey, Tally, place_in_bucket};

const SOURCES_PER_WRITE: usize = 1 << 16;

/// The rest of a sorted piece: some keys in memory, the next one last, and the others on disk.
struct Piece {
    held: Vec<SortKey>,
    unread: Range<u64>,
}

impl Piece {
    fn next(&mut self, file: &File, keys_per_read: u64) -> io::Result<Option<SortKey>> {
        if self.held.is_empty() {
            let end = self.unread.end.min(self.unread.start + keys_per_read);
            read_keys(file, std::mem::replace(&mut self.unread.start, end)..end, &mut self.held)?;
            self.held.reverse();
        }
        Ok(self.held.pop())
    }
}

impl Spilled {
    fn sorted_pieces(&self, bucket: usize, monitor: Monitor<'_>) -> Result<(File, Vec<Piece>)> {
        let mut file = tempfile::tempfile_in(&self.folder).cannot("write to", &self.folder)?;
        let (mut slices, mut keys) = (self.slices(bucket).peekable(), Vec::new());
        let mut pieces: Vec<Piece> = Vec::new();
        while let Some(slice) = slices.next() {
            read_keys(&self.file, slice, &mut keys).cannot("read from", &self.folder)?;
            let next_fits =
                |it: &Range<u64>| keys.len() + (it.end - it.start) as usize <= self.most_keys;
            if slices.peek().is_some_and(next_fits) {
                continue;
            }
            monitor.advance(STAGE, bucket as u64, self.buckets() as u64)?;
            keys.par_sort_unstable();
            file.write_all(bytemuck::cast_slice(&keys)).cannot("write to", &self.folder)?;
            let start = pieces.last().map_or(0, |piece| piece.unread.end);
            pieces.push(Piece { held: Vec::new(), unread: start..start + keys.len() as u64 });
            keys.clear();
        }
        Ok((file, pieces))
    }

    pub(super) fn merge_bucket(
        &self,
        bucket: usize,
        relation: &mut CscWriter,
        monitor: Monitor<'_>,
    ) -> Result<Tally> {
        let (file, mut pieces) = self.sorted_pieces(bucket, monitor)?;
        let keys_per_read = (self.most_keys / pieces.len().max(1)).max(1) as u64;
        let mut heads = BinaryHeap::new();
        for (number, piece) in pieces.iter_mut().enumerate() {
            let key = piece.next(&file, keys_per_read).cannot("read from", &self.folder)?;
            heads.extend(key.map(|key| Reverse((key, number))));
        }

        let (first, mut tally) = ((bucket << self.shift) as u32, Tally::default());
        let (mut destination, mut sources) = (first, Vec::new());
        while let Some(&Reverse((key, _))) = heads.peek() {
            let mut counts = [0, 0];
            while let Some(mut head) = heads.peek_mut().filter(|head| head.0.0 >> 1 == key >> 1) {
                counts[(head.0.0 & 1) as usize] += 1;
                match pieces[head.0.1]
                    .next(&file, keys_per_read)
                    .cannot("read from", &self.folder)?
                {
                    Some(next) => head.0.0 = next,
                    None => drop(PeekMut::pop(head)),
                }
            }
            let own = first + place_in_bucket(key, self.shift) as u32;
            for _ in 0..tally.copies(self.rules, counts[0], counts[1]) {
                if own != destination || sources.len() == SOURCES_PER_WRITE {
                    monitor.check()?;
                    relation.extend(&sources)?;
                    relation.skip_to(own)?;
                    sources.clear();
                    destination = own;
                }
                sources.push((key >> 1) as u32);
            }
        }
        relation.extend(&sources)?;
        relation.skip_to(first + self.nodes(bucket) as u32)?;
        Ok(tally)
    }
}
