//! Streaming merged lists into their three files.

use std::path::Path;

use graphmill_base::{IoContext, Result};

use super::MergedEntry;
use crate::ArrayWriter;
use crate::npy::Element;

/// Writes the edges into one node type, row after row.
pub(crate) struct MergedWriter {
    offsets: ArrayWriter<u64>,
    relations: ArrayWriter<u32>,
    sources: ArrayWriter<u32>,
    rows: u32,
    edges: u64,
}

fn create<T: Element>(folder: &Path, node_type: usize, part: &str) -> Result<ArrayWriter<T>> {
    let path = folder.join(format!("incoming-{node_type}.{part}.npy"));
    // A preview may still map an earlier one, which must not be cut short.
    if path.exists() {
        std::fs::remove_file(&path).cannot("remove", &path)?;
    }
    ArrayWriter::create(path)
}

impl MergedWriter {
    pub fn create(folder: &Path, node_type: usize) -> Result<Self> {
        let mut offsets = create(folder, node_type, "offsets")?;
        offsets.append(&[0])?;
        let relations = create(folder, node_type, "relations")?;
        let sources = create(folder, node_type, "sources")?;
        Ok(Self { offsets, relations, sources, rows: 0, edges: 0 })
    }

    /// Adds an edge to the current row.
    pub fn push(&mut self, relation: usize, source: u32) -> Result<()> {
        self.edges += 1;
        self.relations.append(&[relation as u32])?;
        self.sources.append(&[source])
    }

    /// Ends the current row.
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        self.offsets.append(&[self.edges])
    }

    /// Ends all rows before `row`.
    pub fn skip_to(&mut self, row: u32) -> Result<()> {
        (self.rows..row).try_for_each(|_| self.end_row())
    }

    pub fn finish(self) -> Result<MergedEntry> {
        Ok(MergedEntry {
            offsets: self.offsets.finish(None)?,
            relations: self.relations.finish(None)?,
            sources: self.sources.finish(None)?,
        })
    }
}
