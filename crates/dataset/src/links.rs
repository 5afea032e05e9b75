//! A task on pairs of nodes: which edges are to be predicted, their splits, and any given negatives.
//!
//! The graph's relations hold the training pairs alone, so a held-out pair carries no message and
//! counts in no degree. Where edges have times they hold all pairs, and each sees only earlier ones.

use std::collections::HashMap;
use std::path::Path;

use graphmill_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::array::Array;
use crate::manifest::Manifest;
use crate::npy::Dtype;
use crate::{ArrayEntry, MANIFEST_FILE, Split, Time};

/// An edge that may or may not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair {
    /// Its place in [`LinkTask::relations`].
    pub relation: u32,
    /// A node of that relation's source type.
    pub source: u32,
    /// A node of its destination type.
    pub destination: u32,
}

/// A relation whose edges are predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetRelation {
    /// Its number in the graph, where it has each training pair once.
    pub relation: usize,
    /// The relation that has each of those pairs once the other way round, if there is one. It is
    /// `relation` itself if pairs have no direction.
    pub reverse: Option<usize>,
    /// The node type of its sources.
    pub source: usize,
    /// The node type of its destinations.
    pub destination: usize,
}

impl TargetRelation {
    /// Whether a pair and its reverse are one. A split then lists it one way only.
    pub fn is_symmetric(&self) -> bool {
        self.reverse == Some(self.relation)
    }

    /// Whether only their direction tells a pair and its reverse apart, and not their node types.
    pub fn needs_direction(&self) -> bool {
        self.source == self.destination && !self.is_symmetric()
    }

    /// The node type at one `end`.
    pub fn node_type(&self, end: End) -> usize {
        if end == End::Source { self.source } else { self.destination }
    }
}

/// One end of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum End {
    Source,
    Destination,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LinksEntry {
    pub relations: Vec<TargetEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
    pub train: LinkSplitEntry,
    pub valid: LinkSplitEntry,
    pub test: LinkSplitEntry,
}

/// Both are triplets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TargetEntry {
    pub relation: String,
    pub reverse: Option<String>,
}

/// The arrays of one split of a task on links.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkSplitEntry {
    /// The edges, as a [`PairsWriter`](crate::PairsWriter) wrote them.
    pub pairs: ArrayEntry,
    /// Pairs that are not edges, against which all of the edges are ranked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub negatives: Option<ArrayEntry>,
    /// For each edge, a row of nodes that are not its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_sources: Option<ArrayEntry>,
    /// For each edge, a row of nodes that are not its destination.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_destinations: Option<ArrayEntry>,
    /// The time of each edge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<ArrayEntry>,
}

impl LinkSplitEntry {
    /// A split without negatives.
    pub fn of(pairs: ArrayEntry) -> Self {
        Self { pairs, negatives: None, wrong_sources: None, wrong_destinations: None, times: None }
    }
}

impl LinksEntry {
    pub fn arrays(&self) -> impl Iterator<Item = &ArrayEntry> {
        [&self.train, &self.valid, &self.test].into_iter().flat_map(|split| {
            let others =
                [&split.negatives, &split.wrong_sources, &split.wrong_destinations, &split.times];
            std::iter::once(&split.pairs).chain(others.into_iter().flatten())
        })
    }
}

/// The columns of an array of pairs. With a single relation, that needs no column.
pub(crate) fn pair_columns(relations: usize) -> usize {
    if relations == 1 { 2 } else { 3 }
}

#[derive(Debug)]
struct LinkSplit {
    pairs: Array,
    negatives: Option<Array>,
    /// By [`End`].
    wrong_ends: [Option<Array>; 2],
    times: Option<Array>,
}

impl LinkSplit {
    fn open(folder: &Path, entry: &LinkSplitEntry, relations: usize) -> Result<Self> {
        let columns = Some(pair_columns(relations) as u64);
        let open_pairs = |entry| Array::open(folder, entry)?.expect(Dtype::U32, &[None, columns]);
        let pairs = open_pairs(&entry.pairs)?;
        let count = pairs.entry.shape[0];
        if count > u64::from(u32::MAX) {
            return Err(pairs.damaged(format!("a split has at most {} pairs", u32::MAX)));
        }
        let open_ends = |entry: &Option<ArrayEntry>| {
            let open = |entry| Array::open(folder, entry)?.expect(Dtype::U32, &[Some(count), None]);
            entry.as_ref().map(open).transpose()
        };
        let open_times = |entry| Array::open(folder, entry)?.expect(Dtype::I64, &[Some(count)]);
        Ok(Self {
            times: entry.times.as_ref().map(open_times).transpose()?,
            negatives: entry.negatives.as_ref().map(open_pairs).transpose()?,
            wrong_ends: [open_ends(&entry.wrong_sources)?, open_ends(&entry.wrong_destinations)?],
            pairs,
        })
    }
}

/// The edges that are to be predicted.
#[derive(Debug)]
pub struct LinkTask {
    /// There is at least one.
    pub relations: Vec<TargetRelation>,
    /// The name of the metric that the source's makers judge it by, if they chose one.
    pub metric: Option<String>,
    node_counts: Vec<u32>,
    splits: [LinkSplit; 3],
}

impl LinkTask {
    /// That of `manifest`, if it has one. Its arrays are in `folder`.
    pub(crate) fn open(folder: &Path, manifest: &Manifest) -> Result<Option<Self>> {
        let Some(entry) = &manifest.links else { return Ok(None) };
        let damaged = |problem: String| Error::damaged(folder.join(MANIFEST_FILE), problem);
        let numbers: HashMap<_, _> =
            manifest.relations.iter().map(|it| it.triplet()).zip(0..).collect();
        let type_named = |name: &str| manifest.node_types.iter().position(|it| it.name == name);
        let without_reverse = |triplet: &str| {
            let relation: usize = *numbers.get(triplet)?;
            let source = type_named(&manifest.relations[relation].source)?;
            let destination = type_named(&manifest.relations[relation].destination)?;
            Some(TargetRelation { relation, reverse: None, source, destination })
        };
        let find = |triplet: &str| {
            without_reverse(triplet)
                .ok_or_else(|| damaged(format!("there is no relation '{triplet}'")))
        };
        let mut relations = Vec::new();
        for TargetEntry { relation, reverse } in &entry.relations {
            let target = find(relation)?;
            let reverse = reverse.as_deref().map(find).transpose()?;
            let ends_reversed = (target.destination, target.source);
            if reverse.is_some_and(|it| (it.source, it.destination) != ends_reversed) {
                return Err(damaged(format!("the reverse of '{relation}' joins other types")));
            }
            relations.push(TargetRelation { reverse: reverse.map(|it| it.relation), ..target });
        }
        if relations.is_empty() {
            return Err(damaged("the task on links has no relation".into()));
        }
        let open = |split| LinkSplit::open(folder, split, relations.len());
        let splits = [open(&entry.train)?, open(&entry.valid)?, open(&entry.test)?];
        let is_timed = manifest.time_scale.is_some();
        if splits.iter().any(|split| split.times.is_some() != is_timed) {
            return Err(damaged("only some of the graph and its pairs have times".into()));
        }
        let node_counts = manifest.node_types.iter().map(|nodes| nodes.count).collect();
        Ok(Some(Self { relations, metric: entry.metric.clone(), node_counts, splits }))
    }

    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.splits.iter().flat_map(|split| {
            let others = split.negatives.iter().chain(split.wrong_ends.iter().flatten());
            std::iter::once(&split.pairs).chain(others).chain(&split.times)
        })
    }

    /// The edges of `split`.
    pub fn pairs(&self, split: Split) -> Pairs<'_> {
        Pairs { task: self, array: &self.splits[split as usize].pairs }
    }

    /// The time of each of those edges, if they have times. A pair may then come more than once.
    pub fn times(&self, split: Split) -> Option<&[Time]> {
        self.splits[split as usize].times.as_ref().map(Array::values)
    }

    /// Whether its edges have times.
    pub fn is_timed(&self) -> bool {
        self.times(Split::Train).is_some()
    }

    /// The negatives that all edges of `split` share, if the source gave any.
    pub fn negatives(&self, split: Split) -> Option<Pairs<'_>> {
        let array = self.splits[split as usize].negatives.as_ref()?;
        Some(Pairs { task: self, array })
    }

    /// The nodes that stand in for one `end` of each edge of `split`, if the source gave any.
    pub fn wrong_ends(&self, split: Split, end: End) -> Option<WrongEnds<'_>> {
        let array = self.splits[split as usize].wrong_ends[end as usize].as_ref()?;
        Some(WrongEnds { pairs: self.pairs(split), end, array })
    }

    /// The number of nodes that one `end` of a pair of `relation` can be.
    fn count_at(&self, relation: u32, end: End) -> Option<u32> {
        let target = self.relations.get(relation as usize)?;
        Some(self.node_counts[target.node_type(end)])
    }
}

/// A stored list of pairs. Large arrays are not read when they are opened, so each pair is checked
/// as it is taken.
#[derive(Clone, Copy, Debug)]
pub struct Pairs<'a> {
    task: &'a LinkTask,
    array: &'a Array,
}

impl<'a> Pairs<'a> {
    /// Their number.
    pub fn len(&self) -> usize {
        self.array.entry.shape[0] as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Pair number `at`, which is below [`len`](Self::len).
    #[inline]
    pub fn get(&self, at: usize) -> Result<Pair> {
        let columns = pair_columns(self.task.relations.len());
        let row = &self.array.values::<u32>()[at * columns..][..columns];
        let relation = row.get(2).copied().unwrap_or(0);
        let exists = |node, end| self.task.count_at(relation, end).is_some_and(|it| node < it);
        if !(exists(row[0], End::Source) && exists(row[1], End::Destination)) {
            return Err(self.array.damaged(format!("pair {at} is out of range")));
        }
        Ok(Pair { relation, source: row[0], destination: row[1] })
    }

    /// All of them, in their order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Result<Pair>> + Clone + 'a {
        (0..self.len()).map(move |at| self.get(at))
    }
}

/// For each edge of a split, some nodes that are not the one at one of its ends.
#[derive(Clone, Copy, Debug)]
pub struct WrongEnds<'a> {
    pairs: Pairs<'a>,
    end: End,
    array: &'a Array,
}

impl<'a> WrongEnds<'a> {
    /// How many each edge has.
    pub fn width(&self) -> usize {
        self.array.entry.shape[1] as usize
    }

    /// Those of edge number `at`.
    pub fn of(&self, at: usize) -> Result<&'a [u32]> {
        let count = self.pairs.task.count_at(self.pairs.get(at)?.relation, self.end).unwrap_or(0);
        let nodes = &self.array.values::<u32>()[at * self.width()..][..self.width()];
        if nodes.iter().any(|&node| node >= count) {
            return Err(self.array.damaged(format!("a node in row {at} is out of range")));
        }
        Ok(nodes)
    }
}
