//! The small pieces that the sections of the report share.

use graphmill_dataset::Split;
use maud::{Markup, html};

use crate::config::Metric;
use crate::runtime::shown_score;

/// With this, the size of the page is bounded whatever the names.
const MAX_CHARACTERS: usize = 120;
pub(super) const UNDEFINED: &str = "–";

/// A user's text, shortened, and with the characters spelled out that would hide or reorder others.
/// Escaping markup is left to `maud`.
pub(super) fn legible(text: &str) -> String {
    legible_within(text, MAX_CHARACTERS)
}

/// The same, for a text of up to `most` characters.
pub(super) fn legible_within(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for (at, character) in text.chars().enumerate() {
        let steers_direction =
            matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            _ if at == most => return shown + "…",
            _ if character.is_control() || steers_direction => {
                shown.extend(character.escape_default())
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// A name in a table, cut to fit, and in full under the pointer.
pub(super) fn name(text: &str) -> Markup {
    let text = legible(text);
    html! { bdi.name title=(text) { (text) } }
}

/// With commas between the thousands.
pub(super) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub(super) fn score(value: Option<f64>) -> String {
    value.map_or(UNDEFINED.into(), shown_score)
}

pub(super) fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..59.95 => format!("{seconds:.1} s"),
        ..3599.5 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// A table cell with a bar that is `share` full.
pub(super) fn bar(share: Option<f64>) -> Markup {
    let percent = 100.0 * share.unwrap_or(0.0).clamp(0.0, 1.0);
    html! { td.bar { div { div style=(format!("width:{percent:.1}%")) {} } } }
}

pub(super) fn section(id: &str, heading: &str, note: &str, body: Markup) -> Markup {
    html! { section id=(id) { h2 { (heading) } p.note { (note) } (body) } }
}

pub(super) fn metric_name(metric: Metric) -> String {
    match metric {
        Metric::Accuracy => "Accuracy".into(),
        Metric::MacroF1 => "Macro F1".into(),
        Metric::RocAuc => "ROC AUC".into(),
        Metric::AveragePrecision => "Average precision".into(),
        Metric::R2 => "R²".into(),
        Metric::Hits(k) => format!("Hits@{k}"),
        Metric::Recall(k) => format!("Recall@{k}"),
        Metric::Mae | Metric::Rmse | Metric::Mrr | Metric::Ndcg(_) | Metric::Map(_) => {
            metric.to_string().to_uppercase()
        }
    }
}

pub(super) fn nodes_of(split: Split) -> &'static str {
    if split == Split::Test { "Test nodes" } else { "Validation nodes" }
}
