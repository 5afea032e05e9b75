//! The sections that show scores whatever the task: by metric, and by degree or time.

use std::collections::BTreeMap;

use graphmill_dataset::{Examples, Period, Split};
use maud::{Markup, html};

use super::chart::{Across, Curve, chart};
use super::elements::{bar, count, metric_name, nodes_of, score, section};
use crate::config::Metric;
use crate::run::RunRecord;
use crate::runtime::Outcome;
use crate::task::{Baseline, Breakdown, Grouping, PastMeans, Task, TaskRecord};

/// Each metric that has a test score, beside what a trivial predictor gets.
pub(super) fn by_metric(outcome: &Outcome, task: &dyn Task, record: &TaskRecord) -> Markup {
    let row = |&metric: &Metric| {
        let model = *outcome.scores.get(&metric.to_string())?;
        // The splits have been read without an error to get that score.
        let baseline = Baseline::of(task, metric, Split::Test, None).ok().flatten();
        Some(html! { tr {
            th scope="row" { (metric_name(metric)) }
            td { (score(Some(model))) }
            td { (score(baseline.map(|it| it.score))) }
            td.words { (baseline.map_or("", |it| it.answer)) }
        } })
    };
    let table = html! {
        div.scroll { table {
            thead { tr { th { "Metric" } th { "Model" } th { "Baseline" } th.words { "Which answers" } } }
            tbody { @for row in record.metrics().iter().filter_map(row) { (row) } }
        } }
    };
    let note = match task.dataset().task().map(|stored| &stored.examples) {
        Some(Examples::Timed(_)) => {
            "Test examples. The baseline is the better of one answer for all and each one's own past mean."
        }
        Some(Examples::Edges(_)) => {
            "Test edges. The baseline gives each the same answer, taken from the training edges."
        }
        _ => "Test nodes. The baseline gives each the same answer, taken from the training nodes.",
    };
    html! { @if !outcome.scores.is_empty() { (section("metrics", "All metrics", note, table)) } }
}

/// The scores of the bands of `breakdown`, if it has any to tell apart.
pub(super) fn by_band(
    breakdown: &mut Breakdown<'_>,
    task: &dyn Task,
    record: &RunRecord,
) -> Markup {
    match &breakdown.grouping {
        Grouping::Degrees(_) => by_degree(breakdown, record),
        Grouping::Periods(periods) => {
            over_time(&periods.clone(), breakdown, task, record.settings.metric)
        }
        Grouping::Nothing => Markup::default(),
    }
}

/// What each node's own past mean scores in each band, if the examples are timed ones.
fn of_past_means(
    breakdown: &Breakdown<'_>,
    task: &dyn Task,
    metric: Metric,
) -> Option<Vec<Option<f64>>> {
    let mut scorers: BTreeMap<_, _> =
        breakdown.bands.keys().map(|&band| (band, task.scorer(metric))).collect();
    // The splits have been read without an error to score the model.
    let added = PastMeans::of(task, None).ok()??.for_each(breakdown.split, |example, output| {
        if let Some(scorer) = breakdown.band_of(example).and_then(|band| scorers.get_mut(&band)) {
            scorer.add(&[example], output);
        }
    });
    added.ok().map(|()| scorers.values_mut().map(|scorer| scorer.score()).collect())
}

fn over_time(
    periods: &[Period],
    breakdown: &mut Breakdown<'_>,
    task: &dyn Task,
    metric: Metric,
) -> Markup {
    let Some(scale) = task.dataset().time_scale() else { return Markup::default() };
    let of_model: Vec<_> = breakdown.bands.values_mut().map(|band| band.scorer.score()).collect();
    let of_past = of_past_means(breakdown, task, metric);
    let curve = |name, scores: &[Option<f64>]| {
        let points =
            scores.iter().zip(1..).filter_map(|(score, at)| Some((f64::from(at), (*score)?)));
        Curve { name, points: points.collect() }
    };
    let curves =
        [curve("model", &of_model), curve("baseline", of_past.as_deref().unwrap_or_default())];
    let body = html! {
        @if of_model.len() > 1 { (chart(&metric_name(metric), &curves, Across { noun: "period", count: of_model.len() }, None)) }
        div.scroll.tall { table {
            thead { tr {
                th { "Period" } th { "Examples" } th { "Model" }
                @if of_past.is_some() { th { "Own past mean" } }
            } }
            tbody { @for (at, (&number, band)) in breakdown.bands.iter().enumerate() {
                tr {
                    th scope="row" { (at + 1) ". " (periods[number].show(scale)) }
                    td { (count(band.examples)) }
                    td { (score(of_model[at])) }
                    @if let Some(scores) = &of_past { td { (score(scores[at])) } }
                }
            } }
        } }
    };
    let split = if breakdown.split == Split::Test { "test" } else { "validation" };
    let mut note = format!("{} of the {split} examples, by their time.", metric_name(metric));
    note.extend(
        of_past
            .is_some()
            .then_some(" The baseline answers with the mean of each node's earlier labels."),
    );
    section("over-time", "Scores over time", &note, body)
}

fn by_degree(breakdown: &mut Breakdown<'_>, record: &RunRecord) -> Markup {
    let summed = if record.relations.len() > 1 { ", summed over the relations" } else { "" };
    let note = format!("{} by their number of incoming edges{summed}.", nodes_of(breakdown.split));
    let degrees = |band: usize| match band {
        0 | 1 => band.to_string(),
        _ => format!("{}–{}", count(1 << (band - 1)), count(u64::MAX >> (64 - band))),
    };
    let scores: Vec<_> = breakdown.bands.values_mut().map(|band| band.scorer.score()).collect();
    // Errors have no upper bound, so the largest fills its bar.
    let is_error = matches!(record.settings.metric, Metric::Mae | Metric::Rmse);
    let full = if is_error {
        scores.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max)
    } else {
        1.0
    };
    let table = html! {
        div.scroll { table {
            thead { tr { th { "Degree" } th { "Nodes" } th { (metric_name(record.settings.metric)) } td.bar {} } }
            tbody { @for ((&number, band), value) in breakdown.bands.iter().zip(scores) {
                tr {
                    th scope="row" { (degrees(number)) }
                    td { (count(band.examples)) }
                    td { (score(value)) }
                    (bar(value.map(|value| value / full)))
                }
            } }
        } }
    };
    section("degrees", "Scores by degree", &note, table)
}
