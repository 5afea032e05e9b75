//! The cells of a table that say which split a node or an edge is in.

use graphmill_dataset::Split;

use super::first_pass::Listed;
use super::names;
use super::rows::Row;
use super::values::{Reading, is_missing};
use crate::{Result, shown};

/// What a column of splits may call the nodes that are in none.
const OUTSIDE: [&str; 5] = ["unused", "unlabelled", "unlabeled", "predict", "other"];

/// The splits that the table puts the node of `row` in.
pub(super) fn splits_of(row: Row<'_>, listed: &Listed<'_>) -> Result<Vec<Split>> {
    match listed.roles.split_column {
        Some(column) => named_split(row, column).map(Vec::from_iter),
        None => masked_splits(row, listed),
    }
}

fn named_split(row: Row<'_>, column: usize) -> Result<Option<Split>> {
    split_named(&row.cell(column).text()).map_err(|problem| row.error(column, problem))
}

/// The split that a cell names, if it names any.
pub(super) fn split_named(text: &str) -> Result<Option<Split>, String> {
    match names::split(text) {
        Some(split) => Ok(Some(split)),
        None if is_missing(text) || OUTSIDE.iter().any(|it| it.eq_ignore_ascii_case(text)) => {
            Ok(None)
        }
        None => Err(format!("the split {} is not train, valid, test or empty", shown(text))),
    }
}

fn masked_splits(row: Row<'_>, listed: &Listed<'_>) -> Result<Vec<Split>> {
    let mut splits = Vec::new();
    for &(column, split) in &listed.roles.masks {
        let cell = row.cell(column);
        // As PostgreSQL writes them.
        let letter = ["f", "t"].iter().position(|it| *it == cell.text()).map(|it| it as f64);
        match letter.or(Reading::Point.value(cell)) {
            Some(1.0) => splits.push(split),
            Some(value) if value == 0.0 || value.is_nan() => {}
            _ => {
                let problem = format!(
                    "{} in {} is not true or false, as a split's mask is; --split-ratio draws a split",
                    shown(&cell.text()),
                    listed.rows.table.title(column)
                );
                return Err(row.error(column, problem));
            }
        }
    }
    Ok(splits)
}
