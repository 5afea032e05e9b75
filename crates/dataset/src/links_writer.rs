//! Writing a task on links.

use graphmill_base::Result;

use crate::links::{LinkSplitEntry, LinksEntry, TargetEntry, pair_columns};
use crate::{ArrayEntry, ArrayWriter, DatasetWriter, End, Pair, Split, TargetRelation};

/// The task on links of a data set being written.
#[derive(Clone, Debug)]
pub struct NewLinks {
    /// They, and their reverses, have been written with the training pairs alone.
    pub relations: Vec<TargetRelation>,
    /// The name of the metric that the source's makers judge it by.
    pub metric: Option<String>,
    /// Training, validation and test.
    pub splits: [LinkSplitEntry; 3],
}

/// Streams a list of pairs.
pub struct PairsWriter {
    array: ArrayWriter<u32>,
    columns: usize,
    pending: Vec<u32>,
}

/// The values that are checksummed and copied in one go.
const PENDING_VALUES: usize = 1 << 14;

impl PairsWriter {
    /// Adds `pair` at the end.
    pub fn push(&mut self, pair: Pair) -> Result<()> {
        self.pending.extend(&[pair.source, pair.destination, pair.relation][..self.columns]);
        if self.pending.len() >= PENDING_VALUES {
            self.array.append(&self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<ArrayEntry> {
        self.array.append(&self.pending)?;
        self.array.finish(Some(self.columns))
    }
}

impl DatasetWriter {
    /// Starts the edges of `split`, in a task on that many `relations`.
    pub fn link_pairs(&self, split: Split, relations: usize) -> Result<PairsWriter> {
        self.pairs_in(format!("{split}.pairs.npy"), relations)
    }

    /// Starts the negatives that those edges share.
    pub fn link_negatives(&self, split: Split, relations: usize) -> Result<PairsWriter> {
        self.pairs_in(format!("{split}.negatives.npy"), relations)
    }

    /// Starts the matrix of the nodes that stand in for one `end` of each of those edges.
    pub fn link_wrong_ends(&self, split: Split, end: End) -> Result<ArrayWriter<u32>> {
        let ends = if end == End::Source { "sources" } else { "destinations" };
        self.array(format!("{split}.wrong-{ends}.npy"))
    }

    fn pairs_in(&self, file: String, relations: usize) -> Result<PairsWriter> {
        let columns = pair_columns(relations);
        Ok(PairsWriter { array: self.array(file)?, columns, pending: Vec::new() })
    }

    /// Makes links the task.
    pub fn set_links(&mut self, links: NewLinks) {
        let triplet = |relation: usize| self.manifest.relations[relation].triplet();
        let entry = |target: &TargetRelation| TargetEntry {
            relation: triplet(target.relation),
            reverse: target.reverse.map(triplet),
        };
        let relations = links.relations.iter().map(entry).collect();
        let [train, valid, test] = links.splits;
        self.manifest.links =
            Some(LinksEntry { relations, metric: links.metric, train, valid, test });
    }
}
