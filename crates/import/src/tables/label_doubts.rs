//! Warnings about classes that are probably not meant.

use std::collections::HashSet;

use super::batch::Cell;
use super::lists::{ListSigns, for_each_item, index};
use super::names;
use super::schema::Schema;
use super::summary::look_alikes;
use super::values::{Reading, has_digit, is_missing};
use crate::label_rows::has_fraction;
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
const MAX_NAMED: usize = 8;
/// More numbers than this are amounts, unless they count from 0 or 1 as the codes of classes do.
const FEW_CLASSES: usize = 12;

/// The classes of one column.
pub(super) struct Doubts<'a> {
    pub classes: &'a [String],
    pub name: &'a str,
    /// What messages call the column.
    pub title: &'a str,
    /// Whether the cells list any number of the classes.
    pub are_listed: bool,
    pub task: Option<TaskType>,
    pub schema: &'a Schema,
}

fn number(class: &str) -> Option<f64> {
    Reading::Point.parse(class).or(Reading::Comma.parse(class))
}

impl Doubts<'_> {
    pub fn warnings(&self) -> Vec<String> {
        let alike = look_alikes(self.classes)
            .map(|pair| format!("in the label, {}, {pair} are taken as two classes", self.title));
        // The user who names the task has said what a cell is.
        let of_kind =
            || self.of_spoilt_amounts().or_else(|| self.of_lists()).or_else(|| self.of_amounts());
        let of_kind = if self.task.is_none() && !self.are_listed { of_kind() } else { None };
        [self.of_placeholders(), of_kind, alike].into_iter().flatten().collect()
    }

    /// Whether `class` is a number that often stands for no label, and stands apart from the others.
    fn is_odd_number(&self, class: &str) -> bool {
        let has = |number: &str| self.classes.iter().any(|class| class == number);
        let digits = class.trim_start_matches('-');
        let is_all_nines = !digits.is_empty() && digits.bytes().all(|digit| digit == b'9');
        // Of -1 and 1, or of -2 to 2, the negative ones are classes like the others.
        let is_odd = || match class {
            "-1" => !has("-2"),
            _ => is_all_nines && class != "9" && !has(&format!("{}8", &class[..class.len() - 1])),
        };
        self.task != Some(TaskType::Classification) && self.classes.len() > 2 && is_odd()
    }

    fn of_placeholders(&self) -> Option<String> {
        let is_placeholder = |class: &&str| {
            let words = class.trim_matches(|it| "()<>[] ".contains(it)).replace('_', " ");
            is_missing(class)
                || PLACEHOLDERS.contains(&&*words.to_lowercase())
                || self.is_odd_number(class)
        };
        let classes = self.classes.iter().map(String::as_str);
        let placeholders: Vec<_> = classes.filter(is_placeholder).take(MAX_NAMED).collect();
        let named: Vec<_> = placeholders.iter().map(|class| shown(class)).collect();
        let problem = match &named[..] {
            [] => return None,
            [only] => format!("{only} is taken as a class; if it means"),
            _ => format!("{} are taken as classes; if they mean", named.join(" and ")),
        };
        let mut option = self.schema.flag("unlabelled");
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
        if self.schema.origin.is_none() && placeholders.concat().chars().all(is_plain) {
            option += &format!(" {}", placeholders.join(","));
        }
        Some(format!("in the label, {}, {problem} no label, say so with {option}", self.title))
    }

    /// Cells such as `#DIV/0!` or `(2.5)` keep numbers with fractions from being read as amounts.
    fn of_spoilt_amounts(&self) -> Option<String> {
        let others: Vec<_> = self.classes.iter().filter(|class| number(class).is_none()).collect();
        let has_fractions = self.classes.iter().filter_map(|it| number(it)).any(has_fraction);
        let are_few = 4 * others.len() < self.classes.len();
        let look_like_numbers = others.iter().all(|class| has_digit(class));
        let other = others.first().filter(|_| has_fractions && (are_few || look_like_numbers))?;
        Some(format!(
            "the label, {}, looks like amounts, but {} is no number, so all are taken as classes; \
             mend it or name it with {}, or confirm the classes by setting {} to classification",
            self.title,
            shown(other),
            self.schema.flag("unlabelled"),
            self.schema.flag("task")
        ))
    }

    fn of_amounts(&self) -> Option<String> {
        let numbers: Vec<_> = self.classes.iter().map(|it| number(it)).collect::<Option<_>>()?;
        let least = numbers.iter().copied().reduce(f64::min)?;
        let greatest = numbers.iter().copied().reduce(f64::max)?;
        let count = numbers.len();
        let has_fractions = numbers.iter().copied().any(has_fraction);
        // A code may be unused, and -1 is often one.
        let are_codes = (-1.0..=1.0).contains(&least) && greatest <= 1.25 * count as f64;
        let are_amounts = match count {
            ..=2 => false,
            _ if has_fractions => true,
            _ if names::is_amount_to_predict(self.name) => count > FEW_CLASSES || !are_codes,
            _ => count > FEW_CLASSES && !are_codes,
        };
        are_amounts.then(|| {
            format!(
                "the label, {}, looks like amounts, from {least} to {greatest}, and its {count} \
                 values are taken as unrelated classes; set {} to regression, or confirm the \
                 classes by setting it to classification",
                self.title,
                self.schema.flag("task")
            )
        })
    }

    /// Cells such as `Drama|War` are lists if one of their items is a class by itself too, or if
    /// two have the same items. `1,2` may always be one.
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
            let are_indices = items.iter().all(|item| index(item).is_some());
            items.len() > 1 && (has_class || are_indices || !sets.insert(items))
        };
        // Round brackets hold ranges and pairs.
        let list = self.classes.iter().filter(|class| !class.contains(['(', ')'])).find(is_list)?;
        Some(format!(
            "in the label, {}, {} is taken as one class; set {} to multilabel if it lists several, \
             or else to classification",
            self.title,
            shown(list),
            self.schema.flag("task")
        ))
    }
}
