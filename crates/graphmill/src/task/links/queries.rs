//! The pairs of a data set as queries and answers.

use std::ops::Range;

use graphmill_dataset::{Dataset, End, Id, LinkTask, Pair, Split, TargetRelation, Time};

use super::record::LinkRecord;
use crate::{Error, Result};

/// One end of a pair, which asks for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    /// Twice the relation's number in the task, and one more if the source is asked for.
    pub kind: u32,
    /// The place of the end that is known.
    pub node: u32,
}

impl Query {
    /// The relation's number in the task.
    pub fn relation(self) -> u32 {
        self.kind / 2
    }

    pub fn asks_for_destination(self) -> bool {
        self.kind.is_multiple_of(2)
    }
}

/// A query and the place of an answer to it, right or wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Answered {
    pub query: Query,
    pub answer: u32,
}

/// The task of one data set, for a model that was trained on that or on an older one.
pub(crate) struct Links<'a> {
    pub dataset: &'a Dataset,
    pub stored: &'a LinkTask,
    /// Per node type, its places. Those of a type that no pair has at an end are none.
    places: Vec<Range<u32>>,
    /// Per relation of the task, its number in training.
    trained_as: Vec<u32>,
    /// Later pairs are not known yet, and later nodes are no candidates.
    pub now: Option<Time>,
}

impl<'a> Links<'a> {
    pub fn new(record: &LinkRecord, dataset: &'a Dataset) -> Result<Self> {
        let (stored, trained_as) = record.fit(dataset)?;
        let mut places = Vec::new();
        let mut first = 0_u32;
        for (node_type, nodes) in dataset.node_types().iter().enumerate() {
            let is_end = |it: &TargetRelation| [it.source, it.destination].contains(&node_type);
            let count = if stored.relations.iter().any(is_end) { nodes.count } else { 0 };
            let end = first.checked_add(count).filter(|&end| end < u32::MAX).ok_or_else(|| {
                Error::in_file(
                    dataset.path(),
                    "the ends of the links are over 2^32 - 2 nodes in all",
                )
            })?;
            places.push(first..end);
            first = end;
        }
        Ok(Self { dataset, stored, places, trained_as, now: None })
    }

    /// The same, as it is at one time.
    pub fn at(self, now: Option<Time>) -> Self {
        Self { now, ..self }
    }

    fn has_come(&self, times: Option<&[Time]>, at: usize) -> bool {
        self.now.zip(times).is_none_or(|(now, times)| times[at] <= now)
    }

    /// Whether the node at `place` is there yet.
    pub fn exists(&self, place: u32) -> bool {
        let node_type = self.places.partition_point(|places| places.end <= place);
        let times = self.dataset.node_types()[node_type].times.as_ref().map(|times| times.values());
        self.has_come(times, (place - self.places[node_type].start) as usize)
    }

    pub fn place_count(&self) -> u32 {
        self.places.last().map_or(0, |last| last.end)
    }

    pub fn places_of(&self, node_type: usize) -> Range<u32> {
        self.places[node_type].clone()
    }

    /// The user's id of the node at `place`.
    pub fn id_at(&self, place: u32) -> Result<Id<'a>> {
        let node_type = self.places.partition_point(|places| places.end <= place);
        Ok(self.dataset.node_types()[node_type].ids.get(place - self.places[node_type].start)?)
    }

    pub fn target(&self, relation: u32) -> &'a TargetRelation {
        &self.stored.relations[relation as usize]
    }

    /// The name of a relation of the task, without its node types.
    pub fn relation_name(&self, relation: u32) -> String {
        let triplet = self.dataset.triplet(self.target(relation).relation);
        triplet.split(':').nth(1).unwrap_or_default().into()
    }

    pub fn has_relations(&self) -> bool {
        self.stored.relations.len() > 1
    }

    /// Whether there is one relation, and it lies within one node type.
    pub fn is_plain(&self) -> bool {
        !self.has_relations() && self.target(0).source == self.target(0).destination
    }

    /// The ends that a pair is asked for. One relation with a direction, such as purchases, is only
    /// asked for its destinations, unless its makers ask for sources too.
    pub fn asked_ends(&self) -> &'static [End] {
        let has_wrong_sources = self.stored.wrong_ends(Split::Valid, End::Source).is_some();
        if self.has_relations() || self.target(0).is_symmetric() || has_wrong_sources {
            &[End::Destination, End::Source]
        } else {
            &[End::Destination]
        }
    }

    /// The query for the destinations of node number `source` in a `relation` of the task.
    pub fn query_from(&self, relation: u32, source: u32) -> Query {
        Query { kind: 2 * relation, node: self.places[self.target(relation).source].start + source }
    }

    /// `pair` as a query for one `end`, and that end as its answer.
    pub fn ask(&self, pair: Pair, end: End) -> Answered {
        let target = self.target(pair.relation);
        let forward = self.query_from(pair.relation, pair.source);
        let destination = self.places[target.destination].start + pair.destination;
        if end == End::Destination {
            return Answered { query: forward, answer: destination };
        }
        // Without a direction, asking for either end is the same question.
        let kind = forward.kind + u32::from(!target.is_symmetric());
        Answered { query: Query { kind, node: destination }, answer: forward.node }
    }

    /// The node type of the answers to `query`.
    pub fn answer_type(&self, query: Query) -> usize {
        let target = self.target(query.relation());
        if query.asks_for_destination() { target.destination } else { target.source }
    }

    /// The places that can answer `query`.
    pub fn candidates(&self, query: Query) -> Range<u32> {
        self.places_of(self.answer_type(query))
    }

    /// The query's own node, where that is no candidate. In a knowledge graph it is one, as
    /// published scores have it.
    pub fn excluded(&self, query: Query) -> Option<u32> {
        self.is_plain().then_some(query.node)
    }

    /// The number of the decoder's vector for `query`.
    pub fn vector(&self, query: Query) -> u32 {
        2 * self.trained_as[query.relation() as usize] + query.kind % 2
    }

    /// Shows `visit` every pair of `splits`, asked for each of `ends`.
    pub fn for_each(
        &self,
        splits: &[Split],
        ends: &[End],
        mut visit: impl FnMut(Answered),
    ) -> Result {
        for &split in splits {
            let pairs = self.stored.pairs(split).iter().enumerate();
            for (_, pair) in pairs.filter(|&(at, _)| self.has_come(self.stored.times(split), at)) {
                let pair = pair?;
                ends.iter().for_each(|&end| visit(self.ask(pair, end)));
            }
        }
        Ok(())
    }
}
