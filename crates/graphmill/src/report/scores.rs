//! The sections that show a [`Breakdown`].

use graphmill_dataset::Split;
use maud::{Markup, html};

use super::elements::{bar, count, name, score, section};
use crate::config::Metric;
use crate::run::RunRecord;
use crate::task::{Band, Breakdown, ClassTally, largest, ratio};

/// The most classes that get a row of scores.
const LISTED_CLASSES: usize = 100;
/// Names up to this long stand upright above their column.
const SHORT_NAME: usize = 4;

pub(super) fn metric_name(record: &RunRecord) -> &'static str {
    match record.settings.metric {
        Metric::Accuracy => "Accuracy",
        Metric::MacroF1 => "Macro F1",
        Metric::RocAuc => "ROC AUC",
        Metric::AveragePrecision => "Average precision",
    }
}

fn nodes(breakdown: &Breakdown<'_>) -> &'static str {
    if breakdown.split == Split::Test { "Test nodes" } else { "Validation nodes" }
}

pub(super) fn confusion(breakdown: &Breakdown<'_>, record: &RunRecord) -> Markup {
    let mut names: Vec<_> =
        breakdown.by_class.matrix_classes.iter().map(|&it| record.task.class_name(it)).collect();
    let mut note =
        format!("{} by true class (rows) and predicted class (columns).", nodes(breakdown));
    if names.len() < breakdown.by_class.matrix.len() {
        let all = count(record.task.classes as u64);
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
            tbody { @for (actual, (text, row)) in names.iter().zip(&breakdown.by_class.matrix).enumerate() {
                tr {
                    th scope="row" { (name(text)) }
                    @for (predicted, &nodes) in row.iter().enumerate() {
                        // The root keeps small shares, which most mistakes are, visible.
                        @let shade = ratio(nodes, row.iter().sum()).unwrap_or(0.0).sqrt();
                        @let is_right = actual == predicted && actual < breakdown.by_class.matrix_classes.len();
                        td.right[is_right].dark[shade > 0.75].zero[nodes == 0]
                            style=(format!("--shade:{shade:.2}")) { (count(nodes)) }
                    }
                }
            } }
        } }
    };
    section("confusion", "Confusion matrix", &note, table)
}

pub(super) fn by_class(breakdown: &Breakdown<'_>, record: &RunRecord) -> Markup {
    let listed = largest(&breakdown.by_class.classes, LISTED_CLASSES);
    let (heading, [class, classes, size], rule) = match record.task.is_multilabel() {
        false => {
            ("Scores per class", ["Class", "classes", "Nodes"], "each is given its likeliest class")
        }
        true => (
            "Scores per label",
            ["Label", "labels", "Positives"],
            "each is given the labels with a probability above 0.5",
        ),
    };
    let mut note = format!("{}; {rule}.", nodes(breakdown));
    if listed.len() < breakdown.by_class.classes.len() {
        let all = count(breakdown.by_class.classes.len() as u64);
        note += &format!(" The {} largest of {all} {classes} are shown.", listed.len());
    }
    let table = html! {
        div.scroll.tall { table {
            thead { tr {
                @for text in [class, size, "Precision", "Recall", "F1"] { th { (text) } }
                td.bar {}
            } }
            tbody { @for class in listed {
                @let ClassTally { actual, predicted, right } = breakdown.by_class.classes[class];
                @let f1 = ratio(2 * right, actual + predicted);
                tr {
                    th scope="row" { (name(&record.task.class_name(class))) }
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

pub(super) fn by_degree(breakdown: &mut Breakdown<'_>, record: &RunRecord) -> Markup {
    let summed = if record.relations.len() > 1 { ", summed over the relations" } else { "" };
    let note = format!("{} by their number of incoming edges{summed}.", nodes(breakdown));
    let degrees = |band: usize| match band {
        0 | 1 => band.to_string(),
        _ => format!("{}–{}", count(1 << (band - 1)), count(u64::MAX >> (64 - band))),
    };
    let table = html! {
        div.scroll { table {
            thead { tr { th { "Degree" } th { "Nodes" } th { (metric_name(record)) } td.bar {} } }
            tbody { @for (&band, Band { examples, scorer }) in &mut breakdown.bands {
                @let value = scorer.score();
                tr {
                    th scope="row" { (degrees(band)) }
                    td { (count(*examples)) }
                    td { (score(value)) }
                    (bar(value))
                }
            } }
        } }
    };
    section("degrees", "Scores by degree", &note, table)
}
