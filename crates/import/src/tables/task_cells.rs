//! The cells of a table's labels and split, as they are read.

use graphmill_dataset::{MAX_CLASSES, Split};

use super::batch::{Batch, Cell};
use super::ids::IdTable;
use super::names;
use super::nodes::Listed;
use super::values::{Reading, is_missing, is_null, read_list, without_zero_fraction};
use crate::labels::UNKNOWN;
use crate::shown;
use crate::splits::Splits;

/// The cells of the columns that make the task, a row per node.
#[derive(Default)]
pub(super) struct Cells {
    /// Each distinct label, and each row's.
    pub names: IdTable,
    pub codes: Vec<i32>,
    /// In their place, if the labels are lists of 0 and 1: the rows that have one, and their flags.
    pub flagged: Vec<u32>,
    pub flags: Vec<i8>,
    pub stored: Splits,
    pub times: Vec<f64>,
}

impl Cells {
    fn add_label(&mut self, cell: Cell<'_>, list: &mut Vec<f32>) -> Result<bool, String> {
        let text = cell.text();
        let is_list = !matches!(cell, Cell::Text(text) if !text.starts_with(['[', '{']) && text.matches(',').count() < 2);
        if is_list && read_list(cell, list) && list.len() > 1 {
            let width = self
                .flags
                .len()
                .checked_div(self.flagged.len())
                .unwrap_or(list.len().min(MAX_CLASSES));
            if list.len() != width || list.iter().any(|&it| it != 0.0 && it != 1.0 && !it.is_nan())
            {
                return Err(format!(
                    "the labels {} are not a list of {width} zeros and ones",
                    shown(&text)
                ));
            }
            self.flags
                .extend(list.iter().map(|&it| if it.is_nan() { UNKNOWN as i8 } else { it as i8 }));
            self.flagged.push(self.codes.len() as u32);
            self.codes.push(UNKNOWN);
            return Ok(true);
        }
        let name = without_zero_fraction(&text);
        let code = match self.names.node(name) {
            _ if is_null(name) => UNKNOWN,
            Some(code) => code as i32,
            None if self.names.len() as usize == MAX_CLASSES => {
                return Err(format!(
                    "over {MAX_CLASSES} different labels; graphmill predicts classes, and not amounts"
                ));
            }
            None => self.names.add(name)? as i32,
        };
        self.codes.push(code);
        Ok(code != UNKNOWN)
    }

    pub fn add(
        &mut self,
        listed: &Listed<'_>,
        has_split: bool,
        batch: &Batch,
        row: usize,
    ) -> Result<(), String> {
        let (roles, node, mut list) = (&listed.roles, self.codes.len() as u32, Vec::new());
        let is_labelled = self.add_label(batch.cell(row, roles.label.unwrap_or(0)), &mut list)?;
        self.times.extend(
            roles
                .split_by
                .map(|it| listed.time_reading.value(batch.cell(row, it)).unwrap_or(f64::NAN)),
        );
        let mut splits = Vec::new();
        if let Some(text) = roles.split_column.map(|it| batch.cell(row, it).text()) {
            let outside = ["unused", "unlabelled", "unlabeled", "predict", "other"];
            match names::split(&text) {
                Some(split) => splits.push(split),
                None if is_missing(&text)
                    || outside.iter().any(|it| it.eq_ignore_ascii_case(&text)) => {}
                None => {
                    return Err(format!(
                        "the split {} is not train, valid, test or empty",
                        shown(&text)
                    ));
                }
            }
        } else if has_split {
            for &(column, split) in &roles.masks {
                let cell = batch.cell(row, column);
                let flag = ["f", "t"].iter().position(|it| *it == cell.text()).map(|it| it as f64);
                match flag.or(Reading::Point.value(cell)) {
                    Some(1.0) => splits.push(split),
                    Some(value) if value == 0.0 || value.is_nan() => {}
                    _ => {
                        let (cell, title) = (shown(&cell.text()), listed.table.title(column));
                        return Err(format!(
                            "{cell} in {title} is not true or false, as a split's mask is; --split-ratio draws a split"
                        ));
                    }
                }
            }
        }
        if !is_labelled && splits.contains(&Split::Train) {
            let id = shown(&batch.cell(row, roles.id).text());
            return Err(format!(
                "node {id} is in the training split but has no label; label or remove it, or draw a split with --split-ratio"
            ));
        }
        splits.into_iter().for_each(|split| self.stored[split as usize].push(node));
        Ok(())
    }

    /// The classes in order: by value if they are numbers, and else by their text.
    pub fn class_names(&self) -> Vec<String> {
        let number = |name: &str| Reading::Point.parse(name);
        let mut names: Vec<String> = self.names.iter().map(Into::into).collect();
        names.sort();
        if names.iter().any(|it| number(it).is_some())
            && names.iter().all(|it| number(it).is_some() || is_missing(it))
        {
            names.retain(|it| !is_missing(it));
            names.sort_by(|a, b| number(a).unwrap_or(0.0).total_cmp(&number(b).unwrap_or(0.0)));
        }
        names
    }
}
