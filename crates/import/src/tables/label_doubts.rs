//! Warnings about classes that are probably not meant.

use std::collections::HashSet;

use super::batch::Cell;
use super::lists::{ListSigns, for_each_item};
use super::names;
use super::schema::Schema;
use super::summary::look_alikes;
use super::values::{Reading, is_missing};
use crate::{TaskType, shown};

const PLACEHOLDERS: [&str; 14] = [
    "missing",
    "nil",
    "no label",
    "not available",
    "not known",
    "tbd",
    "unclassified",
    "undefined",
    "undetermined",
    "unk",
    "unknown",
    "unlabeled",
    "unlabelled",
    "unspecified",
];
/// More numbers than this are amounts, unless they count from 0 or 1 as the codes of classes do.
const FEW_CLASSES: usize = 12;

/// The classes of one column.
pub(super) struct Doubts<'a> {
    pub classes: &'a [String],
    pub name: &'a str,
    /// What messages call the column.
    pub title: &'a str,
    pub task: Option<TaskType>,
    pub schema: &'a Schema,
}

impl Doubts<'_> {
    pub fn warnings(&self) -> Vec<String> {
        let alike = look_alikes(self.classes)
            .map(|pair| format!("in the label, {}, {pair} are taken as two classes", self.title));
        // The user who names the task has said what a cell is.
        let of_kind = || self.of_amounts().or_else(|| self.of_lists());
        let of_kind = if self.task.is_none() { of_kind() } else { None };
        [self.of_placeholders(), of_kind, alike].into_iter().flatten().collect()
    }

    fn of_placeholders(&self) -> Option<String> {
        let is_negative = |class: &&String| class.parse::<i64>().is_ok_and(|number| number < 0);
        // Of -1 and 1, or of -2 to 2, the negative ones are classes like the others.
        let is_lone_negative =
            self.classes.len() > 2 && self.classes.iter().filter(is_negative).count() == 1;
        let is_placeholder = |class: &&String| {
            let words = class.trim_matches(|it| "()<>[] ".contains(it)).replace('_', " ");
            is_missing(class)
                || PLACEHOLDERS.contains(&&*words.to_lowercase())
                || (is_lone_negative && is_negative(class))
        };
        let placeholder = self.classes.iter().find(is_placeholder)?;
        let mut option = self.schema.flag("unlabelled");
        let can_be_typed = placeholder.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
        if self.schema.origin.is_none() && can_be_typed {
            option += &format!(" {placeholder}");
        }
        Some(format!(
            "in the label, {}, {} is taken as a class; if it means no label, say so with {option}",
            self.title,
            shown(placeholder)
        ))
    }

    fn of_amounts(&self) -> Option<String> {
        let number = |class: &String| Reading::Point.parse(class).or(Reading::Comma.parse(class));
        let numbers: Vec<_> = self.classes.iter().map(number).collect::<Option<_>>()?;
        let least = numbers.iter().copied().reduce(f64::min)?;
        let greatest = numbers.iter().copied().reduce(f64::max)?;
        let count = numbers.len();
        let has_fractions = numbers.iter().any(|number| number.fract() != 0.0);
        // A code may be unused, and -1 is often one.
        let are_codes = (-1.0..=1.0).contains(&least) && greatest <= 1.25 * count as f64;
        let are_amounts = match count {
            ..=2 => false,
            _ if has_fractions => true,
            _ if names::is_amount(self.name) => count > FEW_CLASSES || !are_codes,
            _ => count > FEW_CLASSES && !are_codes,
        };
        are_amounts.then(|| {
            format!(
                "the label, {}, looks like amounts, from {least} to {greatest}, and its {count} \
                 values are taken as unrelated classes; put them into a few ranges, or confirm the \
                 classes by setting {} to classification",
                self.title,
                self.schema.flag("task")
            )
        })
    }

    /// Cells such as `Drama|War` are lists if one of their items is a class by itself too, or if
    /// two have the same items.
    fn of_lists(&self) -> Option<String> {
        let mut signs = ListSigns::default();
        self.classes.iter().for_each(|class| signs.add(Cell::Text(class), None));
        let classes: HashSet<_> = self.classes.iter().map(String::as_str).collect();
        let mut sets = HashSet::new();
        let is_list = |class: &&String| {
            let mut items = Vec::new();
            let _ = for_each_item(Cell::Text(class), signs.separator(), |it| items.push(it.into()));
            items.sort_unstable();
            let has_class = items.iter().any(|item: &String| classes.contains(&**item));
            items.len() > 1 && (has_class || !sets.insert(items))
        };
        let list = self.classes.iter().find(is_list)?;
        Some(format!(
            "in the label, {}, {} is taken as one class; set {} to multilabel if it lists several, \
             or else to classification",
            self.title,
            shown(list),
            self.schema.flag("task")
        ))
    }
}
