//! The neighbour lists of one relation, in either of the two ways that they are stored.

use std::ops::Range;

use graphmill_base::prefetch;

use crate::merged::Merged;
use crate::{Csc, CscBuf};

/// The neighbour lists of one relation. A row is the place of a destination among those that are held.
///
/// Large arrays are not read when a data set is opened, so readers check what they take from them.
#[derive(Clone, Copy, Debug)]
pub struct Lists<'a> {
    csc: Csc<'a>,
    share: Option<Share<'a>>,
    /// One for each of the sources.
    weights: Option<&'a [f32]>,
}

/// What tells the edges of one relation from the others in merged lists.
#[derive(Clone, Copy, Debug)]
struct Share<'a> {
    /// The relation of each edge.
    relations: &'a [u32],
    own: u32,
    edge_count: u64,
}

impl<'a> From<Csc<'a>> for Lists<'a> {
    fn from(csc: Csc<'a>) -> Self {
        Self { csc, share: None, weights: None }
    }
}

impl<'a> Lists<'a> {
    /// Those of `relation` within `merged`.
    pub(crate) fn within(merged: Merged<'a>, relation: usize, edge_count: u64) -> Self {
        let share = Share { relations: merged.relations, own: relation as u32, edge_count };
        Self { csc: merged.csc, share: Some(share), weights: None }
    }

    /// The same lists, with a weight for each of their [`stored_sources`](Self::stored_sources).
    pub fn with_weights(self, weights: Option<&'a [f32]>) -> Self {
        assert!(weights.is_none_or(|it| it.len() == self.csc.sources.len()));
        Self { weights, ..self }
    }

    /// Those weights, if the edges have any.
    pub fn stored_weights(&self) -> Option<&'a [f32]> {
        self.weights
    }

    /// Its arrays, if it shares them with no other relation.
    pub fn separate(&self) -> Option<Csc<'a>> {
        self.share.is_none().then_some(self.csc)
    }

    /// The arrays that it shares with other relations, if it does.
    pub fn merged(&self) -> Option<Merged<'a>> {
        Some(Merged { csc: self.csc, relations: self.share?.relations })
    }

    /// The number of edges. Of merged lists in a part, it is that of the whole graph.
    pub fn edge_count(&self) -> u64 {
        self.share.map_or(self.csc.sources.len() as u64, |share| share.edge_count)
    }

    /// The number of lists.
    pub fn rows(&self) -> u32 {
        self.csc.offsets.len() as u32 - 1
    }

    /// The sources in the list of `row`, or `None` if the offsets are damaged.
    #[inline]
    pub fn neighbors(&self, row: u32) -> Option<&'a [u32]> {
        self.csc.sources.get(self.span(row)?)
    }

    /// Where the list of `row` lies in [`stored_sources`](Self::stored_sources), or `None` if the
    /// offsets are damaged.
    #[inline]
    pub fn span(&self, row: u32) -> Option<Range<usize>> {
        let all = self.csc.span(row)?;
        let Some(share) = &self.share else { return Some(all) };
        let relations = &share.relations[all.clone()];
        let before = relations.partition_point(|&relation| relation < share.own);
        let count = relations[before..].partition_point(|&relation| relation == share.own);
        let start = all.start + before;
        Some(start..start + count)
    }

    /// The array that the lists lie in. It may hold those of other relations too.
    pub fn stored_sources(&self) -> &'a [u32] {
        self.csc.sources
    }

    /// Asks for the memory that says where the list of `row` lies.
    #[inline]
    pub fn prefetch(&self, row: u32) {
        prefetch(self.csc.offsets, row as usize);
    }

    /// A copy in arrays of its own, or `None` if the offsets are damaged.
    pub fn to_separate(&self) -> Option<CscBuf> {
        let mut copy = CscBuf::from_edges(0, []);
        for row in 0..self.rows() {
            copy.push(self.neighbors(row)?);
        }
        Some(copy)
    }
}
