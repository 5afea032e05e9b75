//! Columns that seem to have been written after the time of their row. A table that was exported
//! today has today's totals and dates in rows that an example of last year can see.

use graphmill_dataset::{
    Column, ColumnEncoding, DAY, Dataset, Examples, NEVER, Period, Time, TimeScale, Times,
};

use super::sample::{self, Sample};
use super::{Features, Inspection, Subject, listed, subjects};
use crate::Result;

/// Fewer rows may fit by chance.
const MIN_ROWS: usize = 20;
/// A column that agrees this well with the final number of a row's events is made from them.
const MIN_CORRELATION: f64 = 0.9;

/// All that ever happens to one row in one relation.
struct Events {
    count: f64,
    /// The time of the last, if it is not also that of the first.
    last: Option<Time>,
}

/// The sampled values of one column, but for those that stand for empty cells.
struct Cells {
    /// Places in the sample.
    rows: Vec<usize>,
    values: Vec<f64>,
}

impl Cells {
    fn of(subject: &Subject<'_>, sample: &Sample) -> Self {
        let all = sample.values(subject.features.start).into_iter().enumerate();
        let filled = all.filter(|&(_, value)| Some(value) != subject.fill());
        let (rows, values) = filled.map(|(row, value)| (row, f64::from(value))).unzip();
        Self { rows, values }
    }

    /// Whether more than half of these dates, among those whose row has a time, `fit` that time.
    fn mostly(&self, time_of: impl Fn(usize) -> Option<Time>, fit: fn(f64) -> bool) -> bool {
        let days_after =
            |(&row, date): (&usize, &f64)| Some(date - time_of(row)? as f64 / DAY as f64);
        let distances: Vec<_> = self.rows.iter().zip(&self.values).filter_map(days_after).collect();
        let fitting = distances.iter().filter(|&&days| fit(days)).count();
        distances.len() >= MIN_ROWS && 2 * fitting > distances.len()
    }

    /// Whether they are dates that lie after the `times` of their `rows`.
    fn are_late(&self, times: &Times, rows: &[u32]) -> bool {
        let time_of = |at: usize| Some(times.values()[rows[at] as usize]).filter(|&it| it != NEVER);
        // Stored dates are exact to a few minutes.
        self.mostly(time_of, |days| days > 0.01)
    }
}

/// The place of each value in their order. Equal ones share the mean of theirs.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = |value: &f64| {
        (sorted.partition_point(|it| it < value) + sorted.partition_point(|it| it <= value)) as f64
    };
    values.iter().map(rank).collect()
}

/// Spearman's. It is NaN if either never varies.
fn rank_correlation(first: &[f64], second: &[f64]) -> f64 {
    let [first, second] = [first, second].map(|values| {
        let middle = values.len() as f64;
        ranks(values).into_iter().map(|rank| rank - middle).collect::<Vec<_>>()
    });
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(&first, &second) / (dot(&first, &first) * dot(&second, &second)).sqrt()
}

/// Those of each of `nodes`, if the edges of `relation` come in time.
fn events(dataset: &Dataset, number: usize, nodes: &[u32]) -> Option<Vec<Events>> {
    let relation = dataset.relation(number);
    let rows = dataset.edge_rows(number);
    let of_edges =
        rows.and_then(|it| Some((dataset.edge_tables()[it.table].times.as_ref()?, it.rows)));
    let of_sources = dataset.node_types()[relation.source].times.as_ref();
    let (times, rows) = of_edges.or(of_sources.map(|it| (it, relation.lists.stored_sources())))?;
    let of_node = |&node: &u32| {
        let rows = &rows[relation.lists.span(node)?];
        let period = Period::of(rows.iter().map(|&it| times.values()[it as usize]));
        let last = period.filter(|it| it.last - it.first > DAY).map(|it| it.last);
        Some(Events { count: rows.len() as f64, last })
    };
    nodes.iter().map(of_node).collect()
}

fn is_date(subject: &Subject<'_>) -> bool {
    let is_plain_date = |column: &Column| {
        matches!(column.encoding, ColumnEncoding::Time { .. }) && column.transform.is_none()
    };
    subject.column.is_some_and(is_plain_date)
}

/// The first feature of each column that holds a number or a date.
fn scalars<'a>(subjects: &'a [Subject<'a>]) -> Vec<&'a Subject<'a>> {
    let mut scalars: Vec<_> = subjects.iter().filter(|it| it.is_number() || is_date(it)).collect();
    scalars.dedup_by_key(|subject| subject.column.map(std::ptr::from_ref));
    scalars
}

impl Inspection<'_> {
    fn hindsight_warning(&self, subject: &Subject<'_>, evidence: &str) -> String {
        format!(
            "{} seems to be written after its row's time: {evidence}. Examples would see the \
             future through it; unless it is known that early, {}",
            subject.title(),
            self.removal(&[subject])
        )
    }

    pub(super) fn of_hindsight(&self, features: &Features<'_>) -> Result<Vec<String>> {
        let dataset = self.dataset;
        let Some(scale) = dataset.time_scale() else { return Ok(Vec::new()) };
        let nodes = sample::any_nodes(features.nodes.count, features.table);
        let sample = Sample::read(features.table, &nodes)?;
        let incoming = (0..dataset.graph().relations.len()).filter(|&it| {
            dataset.relation(it).destination == features.node_type && !dataset.is_single(it)
        });
        let relations: Vec<_> = incoming
            .filter_map(|it| Some((dataset.triplet(it), events(dataset, it, &nodes)?)))
            .collect();

        let evidence = |subject: &Subject<'_>| {
            let cells = Cells::of(subject, &sample);
            let is_date = is_date(subject) && scale == TimeScale::Calendar;
            let own_times = features.nodes.times.as_ref().filter(|_| is_date);
            if own_times.is_some_and(|times| cells.are_late(times, &nodes)) {
                return Some("most of its dates are later".into());
            }
            relations.iter().find_map(|(name, events)| {
                if is_date {
                    let is_last = cells.mostly(|row| events[row].last, |days| days.abs() <= 1.0);
                    return is_last
                        .then(|| format!("it is the date of the row's last edge in {name}"));
                }
                let counts: Vec<_> = cells.rows.iter().map(|&row| events[row].count).collect();
                let is_spread =
                    cells.rows.iter().filter(|&&row| events[row].last.is_some()).count()
                        >= MIN_ROWS;
                let follows =
                    is_spread && rank_correlation(&cells.values, &counts) >= MIN_CORRELATION;
                follows.then(|| format!("it follows the final number of the row's edges in {name}"))
            })
        };
        let warning = |subject| Some(self.hindsight_warning(subject, &evidence(subject)?));
        Ok(scalars(&features.subjects).into_iter().filter_map(warning).collect())
    }

    pub(super) fn of_late_edge_dates(&self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let is_calendar = self.dataset.time_scale() == Some(TimeScale::Calendar);
        for edges in self.dataset.edge_tables().iter().filter(|_| is_calendar) {
            let Some((table, times)) = edges.features.as_ref().zip(edges.times.as_ref()) else {
                continue;
            };
            let rows = sample::any_nodes(edges.count, table);
            let sample = Sample::read(table, &rows)?;
            let subjects = subjects(edges.columns.as_ref(), table.width());
            for subject in scalars(&subjects).into_iter().filter(|subject| is_date(subject)) {
                if Cells::of(subject, &sample).are_late(times, &rows) {
                    warnings.push(format!(
                        "in '{}', {} seems to be written after its row's time: most of its dates are \
                         later. Unless it is known that early, leave it out of the features",
                        edges.name,
                        subject.title()
                    ));
                }
            }
        }
        Ok(warnings)
    }
}

fn example_times(dataset: &Dataset) -> Option<&Times> {
    let of_table = |table: usize| dataset.edge_tables()[table].times.as_ref();
    let Some(task) = dataset.task() else {
        return of_table(dataset.edge_rows(dataset.links()?.relations[0].relation)?.table);
    };
    match &task.examples {
        Examples::Nodes => dataset.node_types()[task.node_type].times.as_ref(),
        Examples::Timed(timed) => Some(&timed.times),
        Examples::Edges(edges) => of_table(edges.table),
    }
}

/// A warning about tables that tell only the day. An example at a day's start sees all of that day,
/// which is its future if its label or the other tables go by the hour.
pub(super) fn of_days(dataset: &Dataset) -> Option<String> {
    let examples = example_times(dataset)?.values();
    let mut asked = examples.to_vec();
    asked.iter_mut().for_each(|time| *time -= time.rem_euclid(DAY));
    asked.sort_unstable();
    asked.dedup();
    let of_nodes = dataset.node_types().iter().map(|it| (&it.name, &it.times));
    let of_edges = dataset.edge_tables().iter().map(|it| (&it.name, &it.times));
    let tables =
        of_nodes.chain(of_edges).filter_map(|(name, it)| Some((name, it.as_ref()?.values())));
    let is_day = |time: &Time| time % DAY == 0 || *time == NEVER;
    let (by_day, by_hour): (Vec<_>, Vec<_>) =
        tables.partition(|(_, times)| times.iter().all(is_day));
    let goes_by_hours = !by_hour.is_empty() || !examples.iter().all(is_day);
    // Edges that are examples see nothing of their own time.
    let sees_own_time = dataset.task().is_some_and(|task| task.examples.edges().is_none());
    let meets_example = |times: &[Time]| {
        let is_hidden = !sees_own_time && examples.iter().all(is_day);
        !is_hidden && times.iter().any(|time| asked.binary_search(time).is_ok())
    };
    let names: Vec<_> = by_day
        .iter()
        .filter(|(_, times)| meets_example(times))
        .map(|(name, _)| format!("'{name}'"))
        .collect();
    let is_calendar = dataset.time_scale() == Some(TimeScale::Calendar);
    (is_calendar && goes_by_hours && !names.is_empty()).then(|| {
        format!(
            "the times of {} tell only the day, so an example sees such rows from later on its own \
             day; if they tell its label, date them at the day's end",
            listed(names)
        )
    })
}
