//! The inputs that only one view has. `docs/time.md` lists them.
//!
//! Stored models rest on the order and the form of these values.

use std::f64::consts::TAU;

use graphmill_dataset::{ALWAYS, DAY, EdgeExamples, Period, RowsOf, Time};
use graphmill_sample::Error;

use crate::Pairs;
use crate::past::{Past, Sight};
use crate::rows::Rows;
use crate::scales::{TableScales, damped};
use crate::timeline::Summed;

/// An age is told against each of these multiples of the task's unit of time.
const AGE_SCALES: [f32; 6] = [1.0 / 64.0, 1.0 / 8.0, 1.0, 4.0, 16.0, 64.0];
pub(crate) const AGE_VALUES: usize = AGE_SCALES.len();
/// Powers of a share, which tell its whole range, its last third and its last tenth; and what is
/// taken off each, to put its usual value near zero.
const ERA_POWERS: [(i32, f32); 3] = [(1, 1.0), (4, 1.0), (16, 0.0)];
/// The time of day and of the week are each a point on a circle.
const CYCLES: [Time; 2] = [DAY, 7 * DAY];

/// A row of zeros that is filled from the left.
pub(crate) struct Out<'a>(pub &'a mut [f32]);

impl<'a> Out<'a> {
    /// The next `count` values, which stay zero unless the caller fills them in.
    #[inline]
    pub fn take(&mut self, count: usize) -> &'a mut [f32] {
        self.0.split_off_mut(..count).expect("the row is as wide as its parts")
    }

    #[inline]
    pub fn push(&mut self, value: f32) {
        self.take(1)[0] = value;
    }
}

/// A count as an input.
#[inline]
pub(crate) fn count_input(count: usize) -> f32 {
    if count == 0 { 0.0 } else { 0.5 * (count as f32).ln_1p() }
}

/// The edge by which a view was reached, where that has a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arrival {
    pub relation: u32,
    pub row: u32,
}

/// The values that tell when a row of `table` was: its age, its hour and weekday, and its dates.
fn time_width(table: &TableScales) -> usize {
    usize::from(table.is_timed) * AGE_VALUES + clock_width(table)
}

fn clock_width(table: &TableScales) -> usize {
    usize::from(table.has_hours) * 2 * CYCLES.len() + table.dates.len()
}

/// Writes the hour and weekday of the row that has this `time`, and the distance from `now` of
/// each date that `value_of` gives for a column.
fn write_clock(
    out: &mut Out<'_>,
    table: &TableScales,
    [time, now]: [Time; 2],
    value_of: impl Fn(usize) -> Option<f32>,
) {
    for cycle in CYCLES.into_iter().filter(|_| table.has_hours) {
        let (sine, cosine) = (TAU * time.rem_euclid(cycle) as f64 / cycle as f64).sin_cos();
        out.push(sine as f32);
        out.push(cosine as f32);
    }
    let today = now as f64 / DAY as f64;
    for date in &table.dates {
        let input = |days: f32| date.scale.apply((f64::from(days) - today) as f32);
        out.push(value_of(date.column).map_or(0.0, input));
    }
}

/// Writes the means of `summed` over `count` edges, whose sums are `ends` less `starts`.
#[inline]
fn write_means(out: &mut Out<'_>, summed: &Summed, [starts, ends]: [&[f64]; 2], count: usize) {
    let share = 1.0 / count as f64;
    for (at, (mean, column)) in out.take(ends.len()).iter_mut().zip(summed.columns()).enumerate() {
        let sum = ends[at] - starts.get(at).unwrap_or(&0.0);
        *mean = damped((sum * share) as f32 * column.scale.scale);
    }
}

impl Past<'_> {
    /// Writes how long before `now` something happened. Each value is 1 for the present and falls
    /// towards 0, which is also what it is if nothing `happened`.
    #[inline]
    pub(crate) fn write_age(&self, out: &mut Out<'_>, happened: Option<Time>, now: Time) {
        let values = out.take(AGE_VALUES);
        if let Some(time) = happened.filter(|&time| time != ALWAYS) {
            let units = now.saturating_sub(time) as f32 / self.history.scales.unit as f32;
            values
                .iter_mut()
                .zip(AGE_SCALES)
                .for_each(|(value, scale)| *value = scale / (scale + units));
        }
    }

    fn write_time(
        &self,
        out: &mut Out<'_>,
        rows: Rows<'_>,
        table: &TableScales,
        row: u32,
        now: Time,
    ) {
        if table.is_timed {
            self.write_age(out, Some(rows.time(row)), now);
        }
        write_clock(out, table, [rows.time(row), now], |column| Some(rows.value(row, column)));
    }

    fn era_width(&self) -> usize {
        usize::from(self.history.scales.training.is_some()) * ERA_POWERS.len()
    }

    /// Writes how far into the training period `now` is, so that a model can tell what was usual
    /// long ago from what is usual lately. Any later time counts as the period's end.
    fn write_era(&self, out: &mut Out<'_>, now: Time) {
        let Some(Period { first, last }) = self.history.scales.training else { return };
        let share = now.saturating_sub(first) as f64 / last.saturating_sub(first) as f64;
        for (power, shift) in ERA_POWERS {
            out.push(2.0 * (share.clamp(0.0, 1.0) as f32).powi(power) - shift);
        }
    }

    fn summary_width(&self, relation: usize) -> usize {
        let means = self.history.relations[relation].summed.width();
        let windows = self.history.scales.windows.len();
        match self.relations[relation].is_timed() {
            true => (1 + windows) * (1 + means) + means + 2 * AGE_VALUES,
            false => 1 + means,
        }
    }

    /// Writes the count and the means of all edges into `node` that lie within `sight`. Where they
    /// have times, the same follows for each window, then the latest edge's values and its age, and
    /// the age of the first.
    fn write_summary(
        &self,
        out: &mut Out<'_>,
        relation: usize,
        node: u32,
        sight: &Sight,
    ) -> Result<(), Error> {
        let out = &mut Out(out.take(self.summary_width(relation)));
        let seen = self.seen(relation, node, sight)?;
        if seen.count == 0 {
            return Ok(());
        }
        let history = &self.history.relations[relation];
        let summed = &history.summed;
        out.push(count_input(seen.count));
        let Some(list) = seen.timed else {
            let mut sums = history.timeline.as_ref().map_or(&[][..], |it| it.totals(node)).to_vec();
            if let Some(place) = seen.skipped_place() {
                self.relations[relation].add_to(
                    &mut sums,
                    summed,
                    self.entry(relation, place)?,
                    -1.0,
                );
            }
            write_means(out, summed, [&[], &sums], seen.count);
            return Ok(());
        };

        let width = summed.width();
        let sums_of =
            |entries: usize| &list.sums[entries.saturating_sub(1) * width..entries * width];
        let write_from = |out: &mut Out<'_>, first: usize| {
            write_means(out, summed, [sums_of(first), sums_of(seen.count)], seen.count - first);
        };
        write_from(out, 0);
        let mut first = 0;
        for window in self.history.scales.windows.iter().rev() {
            let start = sight.time.saturating_sub(*window);
            let within = first + list.times[first..].partition_point(|&time| time <= start);
            out.push(count_input(seen.count - within));
            // An empty window has the means of the next wider one.
            first = if within < seen.count { within } else { first };
            write_from(out, first);
        }
        write_from(out, seen.count - 1);
        self.write_age(out, list.times.last().copied(), sight.time);
        self.write_age(out, list.times.first().copied(), sight.time);
        Ok(())
    }

    /// The rows and the scales of the table of the edges of `relation`, which has one.
    fn edge_table(&self, relation: usize) -> (Rows<'_>, &TableScales) {
        let has_rows = "the relation's edges have rows";
        let number = self.dataset.edge_rows(relation).expect(has_rows).table;
        (
            self.relations[relation].edges.expect(has_rows).0,
            self.history.table(RowsOf::Edges(number)),
        )
    }

    fn arrival_width(&self, relation: usize) -> usize {
        let (_, table) = self.edge_table(relation);
        1 + table.values.len() + time_width(table)
    }

    /// The number of inputs of a view of each node type, and then of a pair if edges are labelled.
    pub fn widths(&self) -> Vec<usize> {
        let of_nodes = self.history.nodes.iter().map(|nodes| {
            let summaries = nodes.summarized.iter().map(|&relation| self.summary_width(relation));
            let arrivals = nodes.arrivals.iter().map(|&relation| self.arrival_width(relation));
            self.era_width() + time_width(&nodes.scales) + summaries.chain(arrivals).sum::<usize>()
        });
        let of_pairs = self.edge_examples().map(|examples| {
            let known: usize = examples.known.iter().map(|columns| columns.len()).sum();
            let (_, table) = self.edge_table(examples.relation);
            known + clock_width(table) + self.between(examples.relation).width()
        });
        of_nodes.chain(of_pairs).collect()
    }

    pub(crate) fn edge_examples(&self) -> Option<&EdgeExamples> {
        self.dataset.task()?.examples.edges()
    }

    /// Writes the inputs of one view of `node` into `row`, which is zeros.
    pub(crate) fn describe(
        &self,
        node_type: usize,
        node: u32,
        sight: &Sight,
        arrival: Option<Arrival>,
        row: &mut [f32],
    ) -> Result<(), Error> {
        let nodes = &self.history.nodes[node_type];
        let rows = self.nodes[node_type];
        let out = &mut Out(row);
        self.write_era(out, sight.time);
        let own = out.take(time_width(&nodes.scales));
        // An example may ask about a node that is yet to come, and must not see its row.
        if rows.time(node) <= sight.time {
            self.write_time(&mut Out(own), rows, &nodes.scales, node, sight.time);
        }
        for &relation in &nodes.summarized {
            self.write_summary(out, relation, node, sight)?;
        }
        for &relation in &nodes.arrivals {
            let own = &mut Out(out.take(self.arrival_width(relation)));
            if let Some(Arrival { row, .. }) = arrival.filter(|it| it.relation as usize == relation)
            {
                let (rows, table) = self.edge_table(relation);
                own.push(1.0);
                let values = own.take(table.values.len());
                rows.read(row, values);
                table.apply(values);
                self.write_time(own, rows, table, row, sight.time);
            }
        }
        Ok(())
    }

    /// Writes the inputs of pair number `pair`: its known columns, its hour, and its earlier edges.
    pub(crate) fn describe_pair(
        &self,
        pairs: &Pairs<'_>,
        pair: u32,
        sight: &Sight,
        row: &mut [f32],
    ) -> Result<(), Error> {
        let examples = self.edge_examples().expect("pairs are examples of labelled edges");
        let (_, table) = self.edge_table(examples.relation);
        let known_value = |column: usize| {
            let is_known = examples.known.iter().any(|columns| columns.contains(&column));
            let features = pairs.features.filter(|_| is_known)?;
            let mut value = [0.0];
            features.values().read(pair as usize * features.width() + column, &mut value);
            Some(value[0])
        };
        let out = &mut Out(row);
        for column in examples.known.iter().flat_map(Clone::clone) {
            out.push(known_value(column).map_or(0.0, |value| table.values[column].apply(value)));
        }
        let time = pairs.times.map_or(sight.time, |times| times[pair as usize]);
        write_clock(out, table, [time, time], known_value);
        self.between(examples.relation).describe(pairs.ends[pair as usize], sight, out)
    }
}
