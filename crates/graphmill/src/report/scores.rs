//! The sections that show scores whatever the task: by metric, and by degree.

use graphmill_dataset::Split;
use maud::{Markup, html};

use super::elements::{bar, count, metric_name, nodes_of, score, section};
use crate::config::Metric;
use crate::run::RunRecord;
use crate::runtime::Outcome;
use crate::task::{Baseline, Breakdown, Task, TaskRecord};

/// Each metric that has a test score, beside what a trivial predictor gets.
pub(super) fn by_metric(outcome: &Outcome, task: &dyn Task, record: &TaskRecord) -> Markup {
    let row = |&metric: &Metric| {
        let model = *outcome.scores.get(&metric.to_string())?;
        // The splits have been read without an error to get that score.
        let baseline = Baseline::of(task, metric, Split::Test).ok().flatten();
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
    let note =
        "Test nodes. The baseline gives each the same answer, taken from the training nodes.";
    html! { @if !outcome.scores.is_empty() { (section("metrics", "All metrics", note, table)) } }
}

pub(super) fn by_degree(breakdown: &mut Breakdown<'_>, record: &RunRecord) -> Markup {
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
