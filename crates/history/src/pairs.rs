//! Examples that are pairs of nodes, and the edges that the two nodes of a pair had before.

use graphmill_dataset::{Dataset, MAX_TIME, NEVER, Table, Time, Times};
use graphmill_sample::Error;

use crate::describe::{AGE_VALUES, Out, count_input};
use crate::past::{HiddenEdge, Past, Sight, search};
use crate::scales::damped;

/// The values that [`PairPast::evidence`] gives.
pub const PAIR_EVIDENCE: usize = 2 * (1 + AGE_VALUES);
/// The means of a pair's earlier edges are those of the latest this many.
const LATEST_OF_A_PAIR: usize = 32;

/// Pairs whose label is asked for: the labelled edges of a data set, or any others.
#[derive(Clone, Copy)]
pub struct Pairs<'a> {
    /// The source and the destination of each.
    pub ends: &'a [[u32; 2]],
    /// The time of each, if the edges have times. A pair sees only what is strictly earlier.
    pub times: Option<&'a [Time]>,
    /// A row for each, laid out as the table of the edges is. Only the known columns are read.
    pub features: Option<&'a Table>,
    /// Whether they are the rows of that table, which the graph may hold.
    pub are_stored: bool,
}

impl<'a> Pairs<'a> {
    /// The labelled edges of `dataset`, if it has such a task.
    pub fn stored(dataset: &'a Dataset) -> Option<Self> {
        let examples = dataset.task()?.examples.edges()?;
        let table = &dataset.edge_tables()[examples.table];
        Some(Self {
            ends: examples.ends(),
            times: table.times.as_ref().map(Times::values),
            features: table.features.as_ref(),
            are_stored: true,
        })
    }

    /// That of pair number `row`, where `table` is that of the labelled edges.
    pub(crate) fn sight(&self, row: u32, table: usize) -> Sight {
        let own = HiddenEdge { table, row, ends: self.ends[row as usize] };
        match self.times {
            // Where nothing says when an edge is, nothing can be known to come before it.
            Some(times) if times[row as usize] == NEVER => Sight::until(-MAX_TIME),
            Some(times) => Sight::until(times[row as usize].saturating_sub(1)),
            None => Sight { time: Time::MAX, hidden: self.are_stored.then_some(own) },
        }
    }
}

/// The earlier edges between two nodes, in one relation.
pub struct PairPast<'a> {
    pub(crate) past: &'a Past<'a>,
    relation: usize,
}

impl Past<'_> {
    /// Those in `relation`, whose edges must have rows.
    pub fn between(&self, relation: usize) -> PairPast<'_> {
        PairPast { past: self, relation }
    }
}

impl PairPast<'_> {
    /// The places of the edges from one of `ends` to the other that lie within `sight`, but for any
    /// that it hides. A list has those of one source in the order of time.
    fn places(&self, ends: [u32; 2], sight: &Sight) -> Result<std::ops::Range<usize>, Error> {
        let [source, destination] = ends;
        let entries = &self.past.relations[self.relation];
        let lists = entries.relation.lists;
        let span = lists.span(destination).ok_or(Error::Damaged { relation: self.relation })?;
        let sources = lists.stored_sources();
        let start = search(span.clone(), |at| sources[at] < source);
        let is_seen = |at| {
            sources[at] == source && entries.at(at).is_some_and(|it| entries.time(it) <= sight.time)
        };
        Ok(start..search(start..span.end, is_seen))
    }

    /// The number of edges from one of `ends` to the other up to and including `time`.
    pub fn count(&self, ends: [u32; 2], time: Time) -> Result<usize, Error> {
        Ok(self.places(ends, &Sight::until(time))?.len())
    }

    /// `ends`, and then the same the other way round, if that can be an edge too.
    fn directions(&self, [source, destination]: [u32; 2]) -> [Option<[u32; 2]>; 2] {
        let relation = &self.past.relations[self.relation].relation;
        let is_within_type = relation.source == relation.destination;
        [Some([source, destination]), is_within_type.then_some([destination, source])]
    }

    /// For each direction, how many edges `ends` had up to and including `time`, and how long ago
    /// the latest was.
    pub fn evidence(&self, ends: [u32; 2], time: Time) -> Result<[f32; PAIR_EVIDENCE], Error> {
        let mut values = [0.0; PAIR_EVIDENCE];
        let mut out = Out(&mut values);
        let entries = &self.past.relations[self.relation];
        for ends in self.directions(ends).into_iter().flatten() {
            let places = self.places(ends, &Sight::until(time))?;
            out.push(count_input(places.len()));
            let latest = places.last().map(|at| self.past.entry(self.relation, at)).transpose()?;
            self.past.write_age(&mut out, latest.map(|entry| entries.time(entry)), time);
        }
        Ok(values)
    }

    /// The values that [`describe`](Self::describe) writes.
    pub(crate) fn width(&self) -> usize {
        let is_timed = self.past.relations[self.relation].is_timed();
        let means = self.past.history.relations[self.relation].summed.of_edges.len();
        let directions = self.directions([0, 0]).into_iter().flatten().count();
        directions * (1 + usize::from(is_timed) * AGE_VALUES + means)
    }

    /// The same as the evidence, and the means of those edges' columns.
    pub(crate) fn describe(
        &self,
        ends: [u32; 2],
        sight: &Sight,
        out: &mut Out<'_>,
    ) -> Result<(), Error> {
        let entries = &self.past.relations[self.relation];
        let summed = &self.past.history.relations[self.relation].summed;
        for ends in self.directions(ends).into_iter().flatten() {
            let places = self.places(ends, sight)?;
            let own_row = sight.hidden.filter(|hidden| hidden.ends == ends).map(|it| it.row);
            let mut sums = vec![0.0; summed.width()];
            let mut latest = None;
            let mut taken = 0;
            for place in places.clone().rev() {
                let entry = self.past.entry(self.relation, place)?;
                if taken == LATEST_OF_A_PAIR {
                    break;
                }
                if entry.row != own_row {
                    latest = latest.or(Some(entries.time(entry)));
                    entries.add_to(&mut sums, summed, entry, 1.0);
                    taken += 1;
                }
            }
            // Without times, the count stops where it might include the pair's own edge.
            out.push(count_input(if entries.is_timed() { places.len() } else { taken }));
            if entries.is_timed() {
                self.past.write_age(out, latest, sight.time);
            }
            for (sum, column) in sums.iter().zip(&summed.of_edges) {
                out.push(damped((sum / taken.max(1) as f64) as f32 * column.scale.scale));
            }
        }
        Ok(())
    }
}
