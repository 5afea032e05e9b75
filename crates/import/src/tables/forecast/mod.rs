//! `[forecast]`: labels that are made from what happened next.

mod calendar;
mod events;
mod target;

use graphmill_dataset::{MAX_AMOUNT, MAX_NODES, Period, Split, Time};

use self::calendar::{Calendar, Windows, period_without_strays};
pub(super) use self::events::Database;
use self::events::Event;
use self::target::{Aggregate, Target};
use super::examples::{TimedTask, find_type, read_length};
use super::schema::Forecast;
use super::task::Task;
use crate::builder::Builder;
use crate::label_rows::LabelRows;
use crate::splits::Splits;
use crate::{Result, invalid, shown};

/// A node, a time, a label and a place in a split, while their lists grow.
const BYTES_PER_EXAMPLE: u64 = 48;

/// Makes the examples of one time after another.
struct Labeller<'a> {
    aggregate: Aggregate,
    horizon: Time,
    active_within: Option<Time>,
    /// When each node came to be, if they have times.
    births: Option<&'a [Time]>,
    /// For each node.
    events: Vec<&'a [Event]>,
}

impl Labeller<'_> {
    /// `None` if `node` has no example at `time`.
    fn label(&self, node: u32, time: Time) -> Option<f64> {
        let events = self.events[node as usize];
        let (past, future) = events.split_at(events.partition_point(|event| event.time <= time));
        let is_active = |within: Time| past.last().is_some_and(|last| last.time > time - within);
        let exists = self.births.is_none_or(|births| births[node as usize] <= time);
        if !exists || !self.active_within.is_none_or(is_active) {
            return None;
        }
        let within = &future[..future.partition_point(|event| event.time <= time + self.horizon)];
        let label = self.aggregate.of(within.iter().map(|event| event.value))?;
        Some(label.clamp(-MAX_AMOUNT, MAX_AMOUNT))
    }
}

fn events_by_node(events: &[Event], count: u32) -> Vec<&[Event]> {
    let mut by_node = vec![&events[..0]; count as usize];
    for own in events.chunk_by(|a, b| a.node == b.node) {
        by_node[own[0].node as usize] = own;
    }
    by_node
}

/// The data covers this `period`.
pub(super) fn make(
    spec: &Forecast,
    database: Database<'_>,
    period: Period,
    builder: &mut Builder<'_>,
) -> Result<TimedTask> {
    let Database { schema, nodes, .. } = database;
    let refusal = |problem: String| invalid(schema.place(), format!("[forecast]: {problem}"));
    let flags = ["--split-ratio", "--split-by", "--split-column", "--seed", "--unlabelled"];
    builder.options.refuse(&flags, "a forecast, which is split at valid-from and test-from")?;
    let node_type = find_type(schema, "[forecast]", &spec.r#type, nodes)?;
    let target = Target::read(&spec.target).ok_or_else(|| {
        refusal(format!("`target` is {}; expected {}", shown(&spec.target), Target::FORMS))
    })?;
    let horizon = read_length(schema, "horizon", &spec.horizon, builder)?;
    let active_within =
        spec.active_within.as_ref().map(|it| read_length(schema, "active-within", it, builder));
    let events = database.events(spec, node_type, target.column, builder)?;

    // Newer tables only need to be scored, and may end anywhere.
    let is_for_training = !builder.job.follows_earlier();
    let times = events.iter().map(|event| event.time);
    let of_events = period_without_strays(times.clone().collect());
    if let Some((all, usual)) = Period::of(times).zip(of_events).filter(|(all, usual)| all != usual)
    {
        let stray = if all.first < usual.first { all.first } else { all.last };
        builder.warnings.push(format!(
            "a few rows of '{}' lie far outside {}, such as one at {}; no examples are made for \
             their times, which are probably wrong",
            spec.events,
            usual.show(builder.scale()),
            builder.scale().show(stray)
        ));
    }
    if of_events.is_none() && is_for_training {
        return Err(refusal(format!(
            "no row of '{}' is about a node of '{}'",
            spec.events, spec.r#type
        )));
    }
    let calendar = Calendar {
        scale: builder.scale(),
        horizon,
        events: of_events.unwrap_or(period),
        end: period.last,
    };
    let starts = calendar.starts(builder.cutoffs()?);
    if let Some(problem) = calendar.problem(starts).filter(|_| is_for_training) {
        return Err(refusal(problem));
    }
    let windows = calendar.windows(starts);
    let count = nodes[node_type].count();
    let times: u64 = windows.iter().map(|windows| windows.count as u64).sum();
    if times.saturating_mul(count.max(1).into()) > MAX_NODES {
        return Err(refusal(format!(
            "{count} nodes at {times} times, one in each horizon of {}, are over the limit of \
             {MAX_NODES}; give a longer `horizon`, or mend any stray times",
            calendar.events.show(calendar.scale)
        )));
    }

    let labeller = Labeller {
        aggregate: target.aggregate,
        horizon,
        active_within: active_within.transpose()?,
        births: nodes[node_type].times.as_ref().map(|times| &*times.values),
        events: events_by_node(&events, count),
    };
    let examples = labeller.examples(windows, builder)?;
    let is_empty = |split: &Split| is_for_training && examples.splits[*split as usize].is_empty();
    if let Some(split) = Split::ALL.into_iter().find(is_empty) {
        let [valid, test] = starts.map(|time| calendar.scale.show(time));
        return Err(refusal(format!(
            "no node has an example in the {split} split, where validation begins at {valid} and \
             the test at {test}; give another `valid-from` or `test-from`"
        )));
    }
    let task = match target.aggregate.is_yes_or_no() {
        true => {
            let labels =
                LabelRows::of_classes(examples.labels.iter().map(|&it| it as i32).collect());
            Task { labels, class_names: None, classes: 2, splits: examples.splits }
        }
        false => {
            let class_names = Some(vec![spec.target.trim().into()]);
            Task {
                labels: LabelRows::of_amounts(examples.labels, 1),
                class_names,
                classes: 1,
                splits: examples.splits,
            }
        }
    };
    Ok(TimedTask {
        node_type,
        nodes: examples.nodes,
        times: examples.times,
        horizon: Some(horizon),
        task,
    })
}

#[derive(Default)]
struct Examples {
    nodes: Vec<u32>,
    times: Vec<Time>,
    labels: Vec<f64>,
    splits: Splits,
}

impl Labeller<'_> {
    /// In the order of time, and then of the nodes.
    fn examples(&self, windows: [Windows; 3], builder: &Builder<'_>) -> Result<Examples> {
        let mut examples = Examples::default();
        for (split, Windows { first, count }) in windows.into_iter().enumerate() {
            for window in 0..count {
                builder.monitor().advance("making labels", window as u64, count as u64)?;
                let time = first + window * self.horizon;
                for node in 0..self.events.len() as u32 {
                    let Some(label) = self.label(node, time) else { continue };
                    examples.splits[split].push(examples.nodes.len() as u32);
                    examples.nodes.push(node);
                    examples.times.push(time);
                    examples.labels.push(label);
                }
                builder.budget().spare(
                    examples.nodes.len() as u64 * BYTES_PER_EXAMPLE,
                    "holding the examples",
                )?;
            }
        }
        Ok(examples)
    }
}
