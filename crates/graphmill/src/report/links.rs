//! The sections on a model of links: its metrics, and a few of its recommendations.

use graphmill_dataset::Split;
use maud::{Markup, html};

use super::elements::{metric_name, name, score, section};
use crate::infer::LinkFindings;

fn split_name(split: Split) -> &'static str {
    if split == Split::Test { "test" } else { "validation" }
}

pub(super) fn sections(findings: &LinkFindings) -> Markup {
    html! {
        (by_metric(findings))
        @if !findings.examples.is_empty() { (recommendations(findings)) }
    }
}

fn by_metric(findings: &LinkFindings) -> Markup {
    let table = html! {
        div.scroll { table {
            thead { tr { th { "Metric" } th { "Model" } th { "Baseline" } th.words { "Ranked against" } } }
            tbody { @for found in &findings.metrics {
                tr {
                    th scope="row" { (metric_name(found.metric)) }
                    td { (score(Some(found.score))) }
                    td { (score(found.baseline)) }
                    td.words { (found.against) }
                }
            } }
        } }
    };
    let note = format!(
        "The {} pairs. The baseline ranks by {}.",
        split_name(findings.split),
        findings.baseline
    );
    section("metrics", "All metrics", &note, table)
}

fn recommendations(findings: &LinkFindings) -> Markup {
    let examples = &findings.examples;
    let has_relations = examples.iter().any(|example| example.relation.is_some());
    let longest = examples.iter().map(|example| example.answers.len()).max().unwrap_or(0);
    let table = html! {
        div.scroll { table {
            thead { tr {
                th { "For" }
                @if has_relations { th.words { "Relation" } }
                @for rank in 1..=longest { th.words { (rank) } }
            } }
            tbody { @for example in examples {
                tr {
                    th scope="row" { (name(&example.source)) }
                    @if let Some(relation) = &example.relation { td.words { (name(relation)) } }
                    @for answer in &example.answers {
                        td.words { @if answer.is_right { mark { (name(&answer.id)) } } @else { (name(&answer.id)) } }
                    }
                }
            } }
        } }
    };
    let split = split_name(findings.split);
    let note = format!(
        "The best new candidates of some nodes, taken at even steps through the {split} pairs. \
         Those that the {split} pairs have are marked."
    );
    section("recommendations", "Example recommendations", &note, table)
}
