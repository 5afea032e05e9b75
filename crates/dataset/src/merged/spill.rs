//! Relations arrive one after another, and merged lists go node by node. In between, the edges wait
//! in a temporary file, where each relation is a sorted run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphmill_base::{Error, IoContext, Result};

use super::{MergedEntry, MergedWriter};

/// A source and a destination.
type Edge = [u32; 2];

/// The edges that are written or read at once.
const BUFFERED_EDGES: usize = 1 << 16;
/// What the buffers of all runs hold together while they are merged.
const MERGED_EDGES: usize = 4 << 20;
const MIN_BUFFERED_EDGES: usize = 64;

struct SpillFile {
    file: File,
    folder: PathBuf,
}

fn byte_of(edge: u64) -> u64 {
    edge * size_of::<Edge>() as u64
}

/// The edges of the relations that wait to be merged.
pub(crate) struct Spill {
    file: Arc<SpillFile>,
    /// Per relation, where its edges lie.
    runs: Vec<Range<u64>>,
    end: u64,
}

/// Adds the edges of one relation, in the order of their destinations.
pub(crate) struct SpillWriter {
    file: Arc<SpillFile>,
    written: Range<u64>,
    pending: Vec<Edge>,
}

impl SpillWriter {
    pub fn push(&mut self, source: u32, destination: u32) -> Result<()> {
        self.pending.push([source, destination]);
        if self.pending.len() == BUFFERED_EDGES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let SpillFile { file, folder } = &*self.file;
        let bytes = bytemuck::cast_slice(&self.pending);
        file.write_all_at(bytes, byte_of(self.written.end)).cannot("write to", folder)?;
        self.written.end += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

/// Reads one run.
struct Cursor<'a> {
    file: &'a SpillFile,
    unread: Range<u64>,
    capacity: usize,
    /// The next edges, the very next one last.
    buffered: Vec<Edge>,
}

impl Cursor<'_> {
    /// Takes the next edge, if there is one and its destination passes `is_wanted`.
    fn next_if(&mut self, is_wanted: impl FnOnce(u32) -> bool) -> Result<Option<Edge>> {
        self.refill()?;
        Ok(self.buffered.pop_if(|&mut [_, destination]| is_wanted(destination)))
    }

    fn next_destination(&mut self) -> Result<Option<u32>> {
        self.refill()?;
        Ok(self.buffered.last().map(|&[_, destination]| destination))
    }

    fn refill(&mut self) -> Result<()> {
        if !self.buffered.is_empty() || self.unread.is_empty() {
            return Ok(());
        }
        let SpillFile { file, folder } = self.file;
        let count = (self.unread.end - self.unread.start).min(self.capacity as u64);
        self.buffered.resize(count as usize, [0; 2]);
        let bytes = bytemuck::cast_slice_mut(&mut self.buffered);
        file.read_exact_at(bytes, byte_of(self.unread.start)).cannot("read from", folder)?;
        self.unread.start += count;
        self.buffered.reverse();
        Ok(())
    }
}

impl Spill {
    /// Starts a nameless file in `folder`.
    pub fn create(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).cannot("write to", folder)?;
        let file = Arc::new(SpillFile { file, folder: folder.into() });
        Ok(Self { file, runs: Vec::new(), end: 0 })
    }

    /// Starts a run after all others; [`add_run`](Self::add_run) ends it.
    pub fn start_run(&self) -> SpillWriter {
        let file = Arc::clone(&self.file);
        SpillWriter { file, written: self.end..self.end, pending: Vec::new() }
    }

    /// Completes the run of `relation`.
    pub fn add_run(&mut self, relation: usize, mut run: SpillWriter) -> Result<()> {
        assert_eq!(run.written.start, self.end, "relations are written one at a time");
        run.flush()?;
        self.end = run.written.end;
        self.runs.resize(self.runs.len().max(relation + 1), 0..0);
        self.runs[relation] = run.written;
        Ok(())
    }

    fn cursor(&self, relation: usize, capacity: usize) -> Cursor<'_> {
        let unread = self.runs[relation].clone();
        Cursor { file: &self.file, unread, capacity, buffered: Vec::new() }
    }

    /// Calls `visit(source, destination)` for each edge of `relation`.
    pub fn for_each_edge<E: From<Error>>(
        &self,
        relation: usize,
        mut visit: impl FnMut(u32, u32) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cursor = self.cursor(relation, BUFFERED_EDGES);
        while let Some([source, destination]) = cursor.next_if(|_| true)? {
            visit(source, destination)?;
        }
        Ok(())
    }

    /// Writes the lists of `relations`, which ascend and all point to one type of that many `nodes`.
    pub fn merge(
        &self,
        relations: &[usize],
        nodes: u32,
        mut out: MergedWriter,
    ) -> Result<MergedEntry> {
        let capacity = (MERGED_EDGES / relations.len()).clamp(MIN_BUFFERED_EDGES, BUFFERED_EDGES);
        let mut cursors: Vec<_> = relations.iter().map(|&it| self.cursor(it, capacity)).collect();
        // Each cursor by its next destination. Ties go to the earlier relation.
        let mut waiting = BinaryHeap::new();
        for (place, cursor) in cursors.iter_mut().enumerate() {
            waiting.extend(cursor.next_destination()?.map(|node| Reverse((node, place))));
        }
        while let Some(Reverse((node, place))) = waiting.pop() {
            let cursor = &mut cursors[place];
            out.skip_to(node)?;
            while let Some([source, _]) = cursor.next_if(|destination| destination == node)? {
                out.push(relations[place], source)?;
            }
            waiting.extend(cursor.next_destination()?.map(|node| Reverse((node, place))));
        }
        out.skip_to(nodes)?;
        out.finish()
    }
}
