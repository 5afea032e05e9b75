//! Writing edges that carry data. They are held in memory, since each keeps its row through the sort.

use graphmill_dataset::{ALWAYS, EdgeExamples, Time};
use rayon::prelude::*;

use crate::builder::{Builder, Triplet};
use crate::{Error, Result};

/// The ends, time and weight of a row while their lists grow, and its entry in one relation.
pub(crate) const BYTES_PER_ROW: u64 = 64;

/// The rows of one table of edges.
pub(crate) struct CarryingEdges<'a> {
    /// A row that has no edge in the graph has [`EdgeExamples::NO_NODE`].
    pub ends: &'a [[u32; 2]],
    pub times: Option<&'a [Time]>,
    pub weights: Option<&'a [f32]>,
    /// The number of the table in the data set, unless the edges have only weights.
    pub table: Option<usize>,
    /// Those that held the ends.
    pub columns: Option<[String; 2]>,
}

/// The relations that one table has become.
pub(crate) struct Written {
    pub relation: usize,
    pub reverse: Option<usize>,
}

/// In the order that a relation is written in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    destination: u32,
    source: u32,
    is_reversed: bool,
    time: Time,
    row: u32,
}

impl CarryingEdges<'_> {
    fn entries(&self, is_reversed: bool) -> impl Iterator<Item = Entry> {
        let rows = (0..).zip(self.ends).filter(|(_, ends)| ends[0] != EdgeExamples::NO_NODE);
        rows.map(move |(row, ends)| Entry {
            destination: ends[usize::from(!is_reversed)],
            source: ends[usize::from(is_reversed)],
            is_reversed,
            time: self.times.map_or(ALWAYS, |times| times[row as usize]),
            row,
        })
    }

    fn sorted(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
        let mut entries: Vec<_> = entries.collect();
        entries.par_sort_unstable();
        entries
    }

    /// Each direction of a pair becomes as frequent as the more frequent of the two.
    fn with_missing_reverses(&self) -> Vec<Entry> {
        let both = Self::sorted(self.entries(false).chain(self.entries(true)));
        let pairs = both.chunk_by(|a, b| (a.destination, a.source) == (b.destination, b.source));
        let kept = pairs.flat_map(|same| {
            let (stored, reversed) = same.split_at(same.partition_point(|it| !it.is_reversed));
            stored.iter().chain(reversed.iter().skip(stored.len()))
        });
        kept.copied().collect()
    }
}

/// Why `weight` cannot be that of an edge, as the end of a sentence.
pub(crate) fn weight_problem(weight: f32) -> Option<&'static str> {
    let problem = "is no weight, which is a finite number that is not negative; other values can \
                   be features of the edges";
    (!weight.is_finite() || weight < 0.0).then_some(problem)
}

impl Builder<'_> {
    /// Writes a relation, and any reverse that it needs. Where edges have rows, their direction is
    /// part of what they say, so the reverse is a relation of its own even within one node type.
    pub fn add_carrying(&mut self, triplet: Triplet, edges: &CarryingEdges<'_>) -> Result<Written> {
        if self.options.deduplicate {
            let flag = self.wording.option("deduplicate");
            let problem = "cannot choose among edges that carry data; merge such rows in the table";
            return Err(Error::Usage(format!("{flag} {problem}")));
        }
        self.budget().spare(edges.ends.len() as u64 * BYTES_PER_ROW, "holding the edges")?;
        let is_symmetric =
            self.is_undirected() && edges.table.is_none() && triplet.source == triplet.destination;
        let entries = match is_symmetric {
            true => edges.with_missing_reverses(),
            false => CarryingEdges::sorted(edges.entries(false)),
        };
        self.count_added(entries.iter().filter(|entry| entry.is_reversed).count() as u64);
        let relation =
            self.write_entries(triplet.clone(), entries, edges, edges.columns.clone())?;
        if is_symmetric || !self.is_undirected() {
            return Ok(Written { relation, reverse: is_symmetric.then_some(relation) });
        }
        let reverse = self.declare_reverse(&triplet);
        let reverse =
            self.write_entries(reverse, CarryingEdges::sorted(edges.entries(true)), edges, None)?;
        Ok(Written { relation, reverse: Some(reverse) })
    }

    fn write_entries(
        &mut self,
        triplet: Triplet,
        entries: Vec<Entry>,
        edges: &CarryingEdges<'_>,
        columns: Option<[String; 2]>,
    ) -> Result<usize> {
        self.monitor().check()?;
        let mut lists = self.start_relation(&triplet, columns)?;
        let mut sources = Vec::new();
        for list in entries.chunk_by(|a, b| a.destination == b.destination) {
            sources.clear();
            sources.extend(list.iter().map(|entry| entry.source));
            lists.skip_to(list[0].destination)?;
            lists.extend(&sources)?;
        }
        lists.skip_to(self.count(triplet.destination))?;
        let relation = self.add_settled(triplet, lists)?;

        let rows: Vec<_> = entries.into_iter().map(|entry| entry.row).collect();
        if let Some(table) = edges.table {
            self.writer.set_edge_rows(relation, table, &rows)?;
        }
        if let Some(weights) = edges.weights {
            let in_order: Vec<_> = rows.iter().map(|&row| weights[row as usize]).collect();
            self.writer.set_edge_weights(relation, &in_order)?;
        }
        Ok(relation)
    }
}
