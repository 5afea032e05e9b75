//! Telling the user what was made of each column.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use graphmill_dataset::{Column, ColumnEncoding, Transform, UnusedColumn};

use super::clock::Clock;
use super::table::Table;
use crate::shown;

/// For one column, or the side file.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub empty: u64,
    /// Values that the earlier data set has no feature for.
    pub unseen: u64,
}

/// Two of `values` that differ only in letter case or a final full stop, in words.
pub(super) fn look_alikes(values: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    values.iter().find_map(|value| {
        let earlier = seen.insert(value.trim_end_matches(['.', ' ']).to_lowercase(), value)?;
        Some(format!("{} and {}", shown(earlier), shown(value)))
    })
}

/// The columns whose `fates` say that they are left out, for the report of a run.
pub(super) fn unused_columns(table: &Table, fates: &[String]) -> Vec<UnusedColumn> {
    let unused = table.names.iter().zip(fates).filter_map(|(name, fate)| {
        Some(UnusedColumn { name: name.clone(), reason: fate.strip_prefix("unused: ")?.into() })
    });
    unused.collect()
}

pub(super) fn describe(column: &Column, clock: Option<Clock>, counts: Counts) -> String {
    use ColumnEncoding::*;
    let mut text = match &column.encoding {
        Number { .. } => "a number".into(),
        Time { .. } => "a time, as days since 1970".into(),
        List { fill } => format!("a list of {} numbers", fill.len()),
        Categories { values } => format!("{} categories, one-hot", values.len()),
        Commonest { values } => format!("the {} commonest categories and \"other\"", values.len()),
        Tags { values, has_other: false, .. } => format!("lists of any of {} items", values.len()),
        Tags { values, .. } => {
            format!("lists of the {} commonest items and \"other\"", values.len())
        }
        Words { width } => format!("words, hashed to {width} features"),
        Array { width } => format!("{width} numbers per node, in the nodes' order"),
        Indices { width } => format!("{width} features of 0 or 1"),
    };
    text.extend(clock.map(|clock| format!(", from {}", clock.name())));
    text.extend(column.transform.map(|transform| match transform {
        Transform::Log => ", as its logarithm".into(),
        Transform::Center(center) => format!(", less {center}"),
    }));
    if let Categories { values } = &column.encoding {
        text.extend(look_alikes(values).map(|it| format!("; {it} are two of them")));
    }

    let Counts { empty, unseen } = counts;
    let filling = match &column.encoding {
        Number { fill } => format!("the mean, {fill}"),
        Time { .. } => "the mean".into(),
        List { .. } => "the means".into(),
        _ => "zeros".into(),
    };
    text.extend((empty > 0).then(|| format!("; {empty} empty, filled with {filling}")));
    text.extend(column.marks_missing.then_some("; a flag marks empty cells"));
    text.extend((unseen > 0).then(|| match column.encoding {
        Commonest { .. } | Tags { has_other: true, .. } => format!("; {unseen} are \"other\""),
        _ => format!("; {unseen} unseen, left as zeros"),
    }));
    text
}

/// A line per column. A run of columns with the same fate shares one.
pub(super) fn summary(table: &Table, rows: u64, fates: &[String]) -> String {
    let (mut lines, mut first) = (Vec::new(), 0);
    let name = |column: usize| match &*table.names[column] {
        name if table.is_named(column) => name.chars().take(40).collect(),
        _ => format!("column {}", column + 1),
    };
    for run in fates.chunk_by(|a, b| a == b) {
        let last = first + run.len() - 1;
        match run.len() {
            ..=3 => lines.extend((first..=last).map(|column| (name(column), run[0].clone()))),
            count => lines.push((
                format!("{} to {}", name(first), name(last)),
                format!("{} ({count} columns)", run[0]),
            )),
        }
        first = last + 1;
    }
    let width = lines.iter().map(|it| it.0.chars().count()).max().unwrap_or(0);
    let lines: String =
        lines.iter().map(|(name, fate)| format!("\n  {name:width$}  {fate}")).collect();
    let comments = match table.comments_like_rows.load(Relaxed) {
        0 => String::new(),
        count => format!(
            "\n  {count} lines that start with # or % are taken as comments; quote the first cell of any that is a row"
        ),
    };
    format!("{}: {rows} rows, {}{lines}{comments}", table.path.display(), table.description)
}
