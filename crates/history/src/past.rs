//! What one example can see of each list.

use std::ops::Range;

use graphmill_base::Key;
use graphmill_dataset::{Dataset, Id, RowsOf, Time};
use graphmill_sample::Error;

use crate::History;
use crate::rows::Rows;
use crate::timeline::{Entries, Entry, TimedList};

/// How far an example sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sight {
    /// It sees what has a time up to and including this one.
    pub time: Time,
    /// Its own edge, where time does not hide that.
    pub(crate) hidden: Option<HiddenEdge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HiddenEdge {
    pub table: usize,
    pub row: u32,
    pub ends: [u32; 2],
}

impl Sight {
    /// All up to and including `time`.
    pub fn until(time: Time) -> Self {
        Self { time, hidden: None }
    }
}

/// A data set with its [`History`].
pub struct Past<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) history: &'a History,
    /// Per node type.
    pub(crate) nodes: Vec<Rows<'a>>,
    /// Per relation.
    pub(crate) relations: Vec<Entries<'a>>,
}

/// The edges into one node that one example sees, the latest last.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'a> {
    pub count: usize,
    /// Where the stored list starts.
    start: usize,
    /// The first `count` entries of its timeline, if the relation has one in the order of time.
    pub timed: Option<TimedList<'a>>,
    /// The place in the stored list of an edge that is hidden.
    pub skipped: Option<usize>,
}

impl Seen<'_> {
    /// Where edge number `at` of these lies among the relation's stored edges.
    #[inline]
    pub fn place(&self, at: usize) -> usize {
        match self.timed {
            Some(list) => self.start + list.places[at] as usize,
            None => {
                self.start + at + usize::from(self.skipped.is_some_and(|skipped| skipped <= at))
            }
        }
    }

    pub fn skipped_place(&self) -> Option<usize> {
        Some(self.start + self.skipped?)
    }
}

/// The first of `places` that is not `is_before`, which holds for just some at their start.
pub(crate) fn search(mut places: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !places.is_empty() {
        let middle = places.start + places.len() / 2;
        if is_before(middle) { places.start = middle + 1 } else { places.end = middle }
    }
    places.start
}

impl<'a> Past<'a> {
    /// `history` must have been opened for `dataset`.
    pub fn new(dataset: &'a Dataset, history: &'a History) -> Self {
        let node_types = 0..dataset.node_types().len();
        Self {
            dataset,
            history,
            nodes: node_types.map(|it| Rows::of(dataset, RowsOf::Nodes(it))).collect(),
            relations: (0..history.relations.len()).map(|it| Entries::of(dataset, it)).collect(),
        }
    }

    /// The edges of `relation` into `node` that lie within `sight`.
    #[inline]
    pub(crate) fn seen(
        &self,
        relation: usize,
        node: u32,
        sight: &Sight,
    ) -> Result<Seen<'a>, Error> {
        self.try_seen(relation, node, sight).ok_or(Error::Damaged { relation })
    }

    #[inline]
    fn try_seen(&self, relation: usize, node: u32, sight: &Sight) -> Option<Seen<'a>> {
        let entries = &self.relations[relation];
        let span = entries.relation.lists.span(node)?;
        let mut seen = Seen { count: span.len(), start: span.start, timed: None, skipped: None };
        match &self.history.relations[relation].timeline {
            Some(timeline) if entries.is_timed() => {
                let list = timeline.list(node)?;
                seen.count = list.times.partition_point(|&time| time <= sight.time);
                seen.timed = Some(TimedList { times: &list.times[..seen.count], ..list });
            }
            Some(_) => {
                seen.skipped = self.hidden_within(relation, node, span, sight);
                seen.count -= usize::from(seen.skipped.is_some());
            }
            None if span.is_empty() => {}
            // The key is a cell of the node's own row, and is hidden as long as that is.
            None if self.nodes[entries.relation.destination].time(node) > sight.time => {
                seen.count = 0
            }
            None => seen.count = usize::from(entries.time(entries.at(span.start)?) <= sight.time),
        }
        Some(seen)
    }

    /// The place of the hidden edge in the list of `node`, which lies at `span`.
    fn hidden_within(
        &self,
        relation: usize,
        node: u32,
        span: Range<usize>,
        sight: &Sight,
    ) -> Option<usize> {
        let hidden = sight.hidden.filter(|hidden| hidden.ends.contains(&node))?;
        let rows = self.dataset.edge_rows(relation).filter(|it| it.table == hidden.table)?.rows;
        let sources = self.relations[relation].relation.lists.stored_sources();
        hidden.ends.into_iter().find_map(|source| {
            let place = search(span.clone(), |at| (sources[at], rows[at]) < (source, hidden.row));
            (place < span.end && rows[place] == hidden.row).then(|| place - span.start)
        })
    }

    /// The edge at one `place` among the stored edges of `relation`.
    #[inline]
    pub(crate) fn entry(&self, relation: usize, place: usize) -> Result<Entry, Error> {
        self.relations[relation].at(place).ok_or(Error::Damaged { relation })
    }

    /// How many edges of `relation` into `node` lie within `sight`.
    pub fn degree(&self, relation: usize, node: u32, sight: Sight) -> Result<usize, Error> {
        Ok(self.seen(relation, node, &sight)?.count)
    }

    /// Extends `key` by a node. It goes by what the user calls the node, or else by its time, since
    /// its number changes when later rows come or go.
    pub fn with_node(&self, key: Key, node_type: usize, node: u32) -> Key {
        let rows = &self.nodes[node_type];
        if rows.times.is_some() && rows.columns.is_some_and(|columns| columns.unnamed) {
            return key.with(rows.time(node) as u64);
        }
        match self.dataset.node_types()[node_type].ids.get(node) {
            Ok(Id::Integer(id)) => key.with(id as u64),
            // Whether ids are stored as numbers depends on all of them.
            Ok(Id::Text(id)) => {
                id.parse::<i64>().map_or_else(|_| key.with_name(&id), |id| key.with(id as u64))
            }
            // Whatever writes the id reports the damage.
            Err(_) => key,
        }
    }
}
