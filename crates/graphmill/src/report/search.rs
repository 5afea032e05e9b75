//! The sections of a run that `tune` has chosen: what the graph adds, and the trials.

use maud::{Markup, html};

use super::elements::{count, duration, legible, legible_within, metric_name, score, section};
use crate::run::{Conclusion, SearchRecord};
use crate::runtime::Outcome;

const MAX_COMMAND_CHARACTERS: usize = 4000;

pub(super) fn sections(search: &SearchRecord, outcome: &Outcome) -> Markup {
    html! { @if let Some(conclusion) = &search.conclusion {
        (without_edges(conclusion, outcome))
        (trials(search, conclusion, outcome))
    } }
}

fn without_edges(conclusion: &Conclusion, outcome: &Outcome) -> Markup {
    let alone = conclusion.without_edges;
    let row = |name: &str, valid, test| {
        html! { tr { th scope="row" { (name) } td { (score(valid)) } td { (score(test)) } } }
    };
    let table = html! {
        div.scroll { table {
            thead { tr { th { (metric_name(outcome.metric)) } th { "Validation" } th { "Test" } } }
            tbody {
                (row("With the graph", outcome.valid, outcome.test))
                (row("Without edges", alone.valid, alone.test))
            }
        } }
    };
    let note = "The winning model was trained once more, and saw each node alone.";
    section("without-edges", "What the graph adds", note, table)
}

fn trials(search: &SearchRecord, conclusion: &Conclusion, outcome: &Outcome) -> Markup {
    let table = html! {
        p { code { bdi { (legible_within(&conclusion.command, MAX_COMMAND_CHARACTERS)) } } }
        div.scroll { table {
            thead { tr {
                th { "Trial" } th.words { "Idea" } th { (metric_name(outcome.metric)) }
                th.words { "End" } th { "Steps" } th { "Time" }
            } }
            tbody { @for trial in search.trials.iter().map(|it| &it.report) { tr {
                th scope="row" { (trial.trial) }
                td.words { (legible(&trial.idea)) }
                td { (score(trial.valid)) }
                td.words {
                    @if trial.trial == conclusion.winner { strong { "won" } } @else { (trial.end) }
                }
                td { (count(trial.steps)) }
                td { (duration(trial.seconds)) }
            } } }
        } }
    };
    let note = "Validation alone chose among these, so the winner's validation score flatters it \
                and its test score does not. This command trains the winner again.";
    section("trials", "Trials", note, table)
}
