//! The lists of a graph with many relations.
//!
//! Offsets for each relation would take room for every pair of a relation and a node, and most such
//! pairs have no edge. So all relations into one node type share one list per node, and each edge
//! names its relation.

mod spill;
mod writer;

use std::path::Path;

use graphmill_base::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::spill::{Spill, SpillWriter};
pub(crate) use self::writer::MergedWriter;
use crate::array::Array;
use crate::npy::Dtype;
use crate::{ArrayEntry, Csc};

/// A graph with more relations than these has its lists merged.
pub const FEW_RELATIONS: usize = 64;

/// The edges of all relations into one node type.
#[derive(Clone, Copy, Debug)]
pub struct Merged<'a> {
    /// The edges into a node are in the order of their relations, and then of their sources.
    pub(crate) csc: Csc<'a>,
    /// It is as long as the sources.
    pub(crate) relations: &'a [u32],
}

impl<'a> Merged<'a> {
    /// The relation of each edge, in the order of their destinations.
    pub fn relations(&self) -> &'a [u32] {
        self.relations
    }

    /// Each relation that has edges in `row`, with their sources; or `None` if the row is damaged.
    #[inline]
    pub(crate) fn lists_of(&self, row: u32) -> Option<impl Iterator<Item = (usize, &'a [u32])>> {
        let span = self.csc.span(row)?;
        let mut relations = &self.relations[span.clone()];
        let mut sources = &self.csc.sources[span];
        // Out of order, a search for one relation would find other edges than this walk does.
        if !relations.is_sorted() {
            return None;
        }
        Some(std::iter::from_fn(move || {
            let relation = *relations.first()?;
            let count = match relations.get(1) {
                Some(&next) if next == relation => relations.partition_point(|&it| it == relation),
                _ => 1,
            };
            relations = &relations[count..];
            Some((relation as usize, sources.split_off(..count)?))
        }))
    }
}

/// The arrays of a [`Merged`] in a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MergedEntry {
    pub offsets: ArrayEntry,
    pub relations: ArrayEntry,
    pub sources: ArrayEntry,
}

impl MergedEntry {
    pub fn arrays(&self) -> [&ArrayEntry; 3] {
        [&self.offsets, &self.relations, &self.sources]
    }
}

/// The same, mapped.
#[derive(Debug)]
pub(crate) struct MergedArrays {
    offsets: Array,
    relations: Array,
    sources: Array,
}

impl MergedArrays {
    /// Maps the lists of that many `rows`.
    pub fn open(folder: &Path, entry: &MergedEntry, rows: u32) -> Result<Self> {
        let sources = Array::open(folder, &entry.sources)?.expect(Dtype::U32, &[None])?;
        let edges = sources.entry.shape[0];
        let relations =
            Array::open(folder, &entry.relations)?.expect(Dtype::U32, &[Some(edges)])?;
        let offsets = Array::open_offsets(folder, &entry.offsets, rows, edges)?;
        Ok(Self { offsets, relations, sources })
    }

    pub fn arrays(&self) -> [&Array; 3] {
        [&self.offsets, &self.relations, &self.sources]
    }

    pub fn view(&self) -> Merged<'_> {
        let csc = Csc { offsets: self.offsets.values(), sources: self.sources.values() };
        Merged { csc, relations: self.relations.values() }
    }
}
