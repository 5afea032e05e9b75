//! The sections that show how near a regression comes.

use graphmill_dataset::Split;
use maud::{Markup, html};

use super::axis::Axis;
use super::elements::{count, legible, metric_name, name, nodes_of, score, section};
use super::plot::{Place, Plot};
use crate::task::{ByTarget, TaskRecord};

/// The most targets that get a row of scores.
const LISTED_TARGETS: usize = 100;

pub(super) fn sections(by_target: &ByTarget<'_>, split: Split, record: &TaskRecord) -> Markup {
    html! {
        @for target in 0..by_target.points.len() {
            (predicted_against_true(by_target, target, split, record))
        }
        @if record.classes > 1 { (scores(by_target, split, record)) }
    }
}

fn predicted_against_true(
    by_target: &ByTarget<'_>,
    target: usize,
    split: Split,
    record: &TaskRecord,
) -> Markup {
    let points = by_target.points[target].iter();
    let places: Vec<_> = points.map(|it| Place { x: it.actual, y: it.predicted }).collect();
    let axis = Axis::around(places.iter().flat_map(|place| [place.x, place.y]));
    let heading = match record.classes {
        1 => "Predicted against true".into(),
        _ => format!("Predicted against true: {}", legible(&record.class_name(target))),
    };
    let note = format!(
        "{}, {} of them. A perfect model would put all on the line.",
        nodes_of(split),
        count(places.len() as u64)
    );
    let plot = Plot { axis, across: "true", up: "Predicted" };
    section(&format!("predicted-{target}"), &heading, &note, plot.dots(&places))
}

fn scores(by_target: &ByTarget<'_>, split: Split, task: &TaskRecord) -> Markup {
    let mut note = format!("{}; errors are in each target's own units.", nodes_of(split));
    if task.classes > LISTED_TARGETS {
        note +=
            &format!(" The first {LISTED_TARGETS} of {} are shown.", count(task.classes as u64));
    }
    let table = html! {
        div.scroll.tall { table {
            thead { tr { th { "Target" } @for &metric in task.metrics() { th { (metric_name(metric)) } } } }
            tbody { @for target in 0..task.classes.min(LISTED_TARGETS) {
                tr {
                    th scope="row" { (name(&task.class_name(target))) }
                    @for &metric in task.metrics() {
                        td { (score(by_target.errors.score_of(target, metric))) }
                    }
                }
            } }
        } }
    };
    section("targets", "Scores per target", &note, table)
}
