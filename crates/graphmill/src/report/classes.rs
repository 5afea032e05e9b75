//! The sections that show which classes a model gets right.

use graphmill_dataset::Split;
use maud::{Markup, html};

use super::axis::Axis;
use super::elements::{bar, count, legible, name, nodes_of, score, section};
use super::plot::{Place, Plot};
use crate::task::{ByClass, ClassTally, TaskRecord, Thresholds, largest, ratio};

/// The most classes that get a row of scores.
const LISTED_CLASSES: usize = 100;
/// Names up to this long stand upright above their column.
const SHORT_NAME: usize = 4;

pub(super) fn sections(by_class: &ByClass<'_>, split: Split, record: &TaskRecord) -> Markup {
    html! {
        @if !record.is_multilabel() { (confusion(by_class, split, record)) }
        (scores(by_class, split, record))
        @if let Some(thresholds) = &by_class.thresholds {
            (curve_and_thresholds(thresholds, split, record))
        }
    }
}

fn confusion(by_class: &ByClass<'_>, split: Split, record: &TaskRecord) -> Markup {
    let mut names: Vec<_> =
        by_class.matrix_classes.iter().map(|&it| record.class_name(it)).collect();
    let mut note =
        format!("{} by true class (rows) and predicted class (columns).", nodes_of(split));
    if names.len() < by_class.matrix.len() {
        let all = count(record.classes as u64);
        note += &format!(
            " The {} largest of {all} classes are shown, and the others together.",
            names.len()
        );
        names.push("(others)".into());
    }
    let has_long_names = names.iter().any(|name| name.chars().count() > SHORT_NAME);
    let table = html! {
        div.scroll { table.matrix.turned[has_long_names].large[names.len() > 10] {
            thead { tr { td {} @for text in &names { th scope="col" { (name(text)) } } } }
            tbody { @for (actual, (text, row)) in names.iter().zip(&by_class.matrix).enumerate() {
                tr {
                    th scope="row" { (name(text)) }
                    @for (predicted, &nodes) in row.iter().enumerate() {
                        // The root keeps small shares, which most mistakes are, visible.
                        @let shade = ratio(nodes, row.iter().sum()).unwrap_or(0.0).sqrt();
                        @let is_right = actual == predicted && actual < by_class.matrix_classes.len();
                        td.right[is_right].dark[shade > 0.75].zero[nodes == 0]
                            style=(format!("--shade:{shade:.2}")) { (count(nodes)) }
                    }
                }
            } }
        } }
    };
    section("confusion", "Confusion matrix", &note, table)
}

fn scores(by_class: &ByClass<'_>, split: Split, record: &TaskRecord) -> Markup {
    let listed = largest(&by_class.classes, LISTED_CLASSES);
    let (heading, [class, classes, size], rule) = match record.is_multilabel() {
        false => {
            ("Scores per class", ["Class", "classes", "Nodes"], "each is given its likeliest class")
        }
        true => (
            "Scores per label",
            ["Label", "labels", "Positives"],
            "each is given the labels with a probability above 0.5",
        ),
    };
    let mut note = format!("{}; {rule}.", nodes_of(split));
    if listed.len() < by_class.classes.len() {
        let all = count(by_class.classes.len() as u64);
        note += &format!(" The {} largest of {all} {classes} are shown.", listed.len());
    }
    let table = html! {
        div.scroll.tall { table {
            thead { tr {
                @for text in [class, size, "Precision", "Recall", "F1"] { th { (text) } }
                td.bar {}
            } }
            tbody { @for class in listed {
                @let ClassTally { actual, predicted, right } = by_class.classes[class];
                @let f1 = ratio(2 * right, actual + predicted);
                tr {
                    th scope="row" { (name(&record.class_name(class))) }
                    td { (count(actual)) }
                    td { (score(ratio(right, predicted))) }
                    td { (score(ratio(right, actual))) }
                    td { (score(f1)) }
                    (bar(f1))
                }
            } }
        } }
    };
    section("classes", heading, &note, table)
}

fn curve_and_thresholds(thresholds: &Thresholds, split: Split, record: &TaskRecord) -> Markup {
    let class = legible(&record.class_name(thresholds.class));
    let note = format!(
        "{}; each is flagged as “{class}” if its probability is at least the threshold.",
        nodes_of(split)
    );
    let places =
        thresholds.curve().filter_map(|it| Some(Place { x: it.recall?, y: it.precision? }));
    let plot =
        Plot { axis: Axis::around([0.0, 1.0].into_iter()), across: "Recall", up: "Precision" };
    let table = html! {
        div.scroll { table {
            thead { tr {
                @for text in ["Threshold", "Flagged", "Precision", "Recall", "F1"] { th { (text) } }
            } }
            tbody { @for (threshold, flagged) in thresholds.listed() {
                tr {
                    th scope="row" { (threshold) }
                    td { (count(flagged.nodes)) }
                    td { (score(flagged.precision)) }
                    td { (score(flagged.recall)) }
                    td { (score(flagged.f1)) }
                }
            } }
        } }
    };
    html! {
        (section("curve", "Precision and recall", &note, plot.line(&places.collect::<Vec<_>>())))
        (section("thresholds", "Thresholds", &note, table))
    }
}
