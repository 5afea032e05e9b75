//! Writing a task on links whose pairs are in memory.

use graphmill_dataset::{ArrayEntry, LinkSplitEntry, NewLinks, Pair, PairsWriter};
use graphmill_dataset::{Split, TargetRelation};
use rayon::prelude::*;

use crate::builder::{Builder, Triplet};
use crate::edges::Rules;
use crate::{Error, Result};

/// What carries messages from the destination of a training pair to its source.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Reverse {
    Nothing,
    /// Pairs have no direction, and the relation has each both ways.
    Itself,
    /// A new relation, whose name is the target's after `rev_`.
    Added,
    /// A relation that the source has declared.
    Declared(Triplet),
}

/// A relation whose edges are to be predicted.
pub(crate) struct Target {
    pub triplet: Triplet,
    pub reverse: Reverse,
}

#[derive(Default)]
pub(crate) struct LinkSplit {
    pub pairs: Vec<Pair>,
    pub negatives: Option<Vec<Pair>>,
    /// These two are written already, since they are far larger than the pairs.
    pub wrong_sources: Option<ArrayEntry>,
    pub wrong_destinations: Option<ArrayEntry>,
}

#[derive(Default)]
pub(crate) struct Links {
    pub targets: Vec<Target>,
    /// Those of the table that held the ends.
    pub columns: Option<[String; 2]>,
    pub metric: Option<String>,
    /// The training pairs may repeat and come in any order. The others are stored as they are.
    pub splits: [LinkSplit; 3],
}

/// The form of a pair without a direction that is the same whichever way it was given.
pub(crate) fn in_one_direction(pair: Pair) -> Pair {
    let Pair { relation, source, destination } = pair;
    Pair { relation, source: source.min(destination), destination: source.max(destination) }
}

impl Target {
    pub fn is_symmetric(&self) -> bool {
        self.reverse == Reverse::Itself
    }
}

impl Links {
    /// `pair` as the training pairs have it.
    pub fn as_stored(&self, pair: Pair) -> Pair {
        let is_symmetric = self.targets[pair.relation as usize].is_symmetric();
        if is_symmetric { in_one_direction(pair) } else { pair }
    }

    /// Writes the target relations, their reverses and the splits.
    pub fn store(mut self, builder: &mut Builder<'_>) -> Result<()> {
        let mut train = std::mem::take(&mut self.splits[Split::Train as usize].pairs);
        train.par_iter_mut().for_each(|pair| *pair = self.as_stored(*pair));
        train.par_sort_unstable();
        train.dedup();
        let relations = self.store_graph(&train, builder)?;
        self.splits[Split::Train as usize].pairs = train;

        self.store_splits(relations, builder)
    }

    /// Writes the splits as they are, for target `relations` that have been written.
    pub fn store_splits(
        self,
        relations: Vec<TargetRelation>,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let [train, valid, test] =
            Split::ALL.map(|split| self.store_split(split, relations.len(), builder));
        let splits = [train?, valid?, test?];
        set_links(builder, NewLinks { relations, metric: self.metric, splits })
    }

    fn store_graph(
        &self,
        train: &[Pair],
        builder: &mut Builder<'_>,
    ) -> Result<Vec<TargetRelation>> {
        let held = size_of_val(train) as u64;
        let mut relations = Vec::new();
        for (number, target) in (0..).zip(&self.targets) {
            let rules = Rules { symmetric: target.is_symmetric(), deduplicate: false };
            let edges = pairs_of(train, number).iter().map(|it| [it.source, it.destination]);
            let columns = self.columns.clone();
            let relation = builder.add_held(target.triplet.clone(), edges, rules, columns, held)?;
            let Triplet { source, destination, .. } = target.triplet;
            let reverse = target.is_symmetric().then_some(relation);
            relations.push(TargetRelation { relation, reverse, source, destination });
        }
        for (number, target) in (0..).zip(&self.targets) {
            let triplet = match &target.reverse {
                Reverse::Nothing | Reverse::Itself => continue,
                Reverse::Added => builder.declare_reverse(&target.triplet),
                Reverse::Declared(triplet) => triplet.clone(),
            };
            let rules = Rules { symmetric: false, deduplicate: false };
            let edges = pairs_of(train, number).iter().map(|it| [it.destination, it.source]);
            let reverse = builder.add_held(triplet, edges, rules, None, held)?;
            relations[number as usize].reverse = Some(reverse);
        }
        let has_triples = |target: &Target| {
            target.reverse == Reverse::Added && target.triplet.source == target.triplet.destination
        };
        if self.targets.iter().any(has_triples) {
            let direction = "pairs keep their direction, and a rev_ relation for each relation \
                             carries messages back (import --directed adds none)";
            builder.direction = Some(direction.into());
        }
        Ok(relations)
    }

    fn store_split(
        &self,
        split: Split,
        relations: usize,
        builder: &Builder<'_>,
    ) -> Result<LinkSplitEntry> {
        let own = &self.splits[split as usize];
        let write = |mut writer: PairsWriter, pairs: &[Pair]| {
            pairs.iter().try_for_each(|&pair| writer.push(pair))?;
            writer.finish()
        };
        let write_negatives =
            |pairs| write(builder.writer.link_negatives(split, relations)?, pairs);
        Ok(LinkSplitEntry {
            pairs: write(builder.writer.link_pairs(split, relations)?, &own.pairs)?,
            negatives: own.negatives.as_deref().map(write_negatives).transpose()?,
            wrong_sources: own.wrong_sources.clone(),
            wrong_destinations: own.wrong_destinations.clone(),
            times: None,
        })
    }
}

/// Those of the sorted `pairs` that are of `relation`.
fn pairs_of(pairs: &[Pair], relation: u32) -> &[Pair] {
    let start = pairs.partition_point(|pair| pair.relation < relation);
    let end = pairs.partition_point(|pair| pair.relation <= relation);
    &pairs[start..end]
}

/// Makes `links`, whose arrays are written, the task of the data set.
pub(super) fn set_links(builder: &mut Builder<'_>, links: NewLinks) -> Result<()> {
    for (split, entry) in Split::ALL.into_iter().zip(&links.splits) {
        let note = match split {
            _ if entry.pairs.shape[0] > 0 => continue,
            Split::Train => {
                let problem = "the training split has no pairs, so there is nothing to learn from";
                return Err(Error::Usage(problem.into()));
            }
            Split::Valid => "the valid split has no pairs, so no model can be chosen by its score",
            Split::Test => "the test split has no pairs, so there will be no test score",
        };
        builder.notes.push(note.into());
    }
    builder.has_task = true;
    builder.writer.set_links(links);
    Ok(())
}
