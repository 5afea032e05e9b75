//! Whether a column of labels holds classes, lists of classes, or a flag for each class.

use std::collections::HashSet;

use graphmill_dataset::MAX_CLASSES;

use super::batch::Cell;
use super::lists::{ListSigns, for_each_item, inside_brackets};
use super::values::{is_missing, read_list};
use crate::TaskType;
use crate::label_rows::has_fraction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LabelForm {
    Classes,
    /// `[0, 1, 1]`.
    Flags,
    /// `1,2` or `Drama|War`.
    Sets {
        separator: char,
    },
}

/// What the cells of the label show of their form.
#[derive(Default)]
pub(super) struct LabelSigns {
    lists: ListSigns,
    /// Cells that are not empty.
    filled: u64,
    /// Lists of numbers that can be nothing else, since they have brackets or three items.
    plain_lists: u64,
    /// Lists of zeros and ones as long as the first, and that length.
    flag_lists: u64,
    flag_width: Option<usize>,
    /// Cells in brackets, and whether any has several items.
    bracketed: u64,
    has_several_in_brackets: bool,
    /// The lists of two numbers without brackets, until one of them has come in both orders.
    pairs: HashSet<[u32; 2]>,
    has_reversed_pair: bool,
    has_fraction_in_list: bool,
    list: Vec<f32>,
}

impl LabelSigns {
    pub fn add(&mut self, cell: Cell<'_>) {
        let (number, is_bracketed, commas) = match cell {
            Cell::Text(text) if is_missing(text) => return,
            Cell::Text(text) => {
                // Round brackets hold ranges and pairs, which are classes.
                let is_bracketed = text.starts_with(['[', '{']) && inside_brackets(text).is_some();
                (text.parse().ok(), is_bracketed, text.matches(',').count())
            }
            Cell::Number(number) => (Some(number), false, 0),
            Cell::List(_) => (None, true, 0),
        };
        self.filled += 1;
        self.lists.add(cell, number);
        if is_bracketed {
            let mut items = 0;
            // A cell that cannot be split is reported when the labels are read.
            let _ = for_each_item(cell, ',', |_| items += 1);
            self.bracketed += 1;
            self.has_several_in_brackets |= items > 1;
        }
        if number.is_none() && read_list(cell, &mut self.list) && self.list.len() > 1 {
            self.plain_lists += u64::from(is_bracketed || commas > 1);
            if let [first, second] = self.list[..] {
                self.add_pair([first, second].map(f32::to_bits));
            }
            self.has_fraction_in_list |= self.list.iter().any(|&it| has_fraction(it.into()));
            let is_flag = |item: &f32| *item == 0.0 || *item == 1.0 || item.is_nan();
            let width = *self.flag_width.get_or_insert(self.list.len());
            self.flag_lists += u64::from(self.list.len() == width && self.list.iter().all(is_flag));
        }
    }

    fn add_pair(&mut self, [first, second]: [u32; 2]) {
        self.has_reversed_pair |= self.pairs.contains(&[second, first]) && first != second;
        if self.pairs.len() < MAX_CLASSES {
            self.pairs.insert([first, second]);
        }
    }

    /// Whether most cells are plainly lists of numbers, and one of those has a fraction.
    pub fn are_lists_of_amounts(&self) -> bool {
        self.has_fraction_in_list && 2 * self.plain_lists > self.filled
    }

    /// The form of labels that are classes. `has_decimal_commas` says that `1,5` is likely to be a number in this table.
    pub fn form(&self, task: Option<TaskType>, has_decimal_commas: bool) -> LabelForm {
        let sets = LabelForm::Sets { separator: self.lists.separator() };
        let are_flags = self.flag_lists == self.filled && self.filled > 0;
        // `1,5` alone may be a number. As classes, `1,5` and `5,1` would be the worse mistake.
        let are_lists = self.plain_lists > 0 || (self.has_reversed_pair && !has_decimal_commas);
        match task {
            Some(TaskType::Classification | TaskType::Regression | TaskType::Link) => {
                LabelForm::Classes
            }
            Some(TaskType::Multilabel) if are_flags => LabelForm::Flags,
            Some(TaskType::Multilabel) => sets,
            None if are_flags && self.plain_lists == 0 => LabelForm::Classes,
            None if are_flags => LabelForm::Flags,
            None if self.lists.are_index_lists() && are_lists => sets,
            // Flags with a flaw, which reading them will name.
            None if 2 * self.plain_lists > self.filled => LabelForm::Flags,
            None if self.has_several_in_brackets && self.bracketed == self.filled => sets,
            None => LabelForm::Classes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LabelForm::{Classes, Flags, Sets};
    use super::*;

    fn form(cells: &[&str], task: Option<TaskType>) -> LabelForm {
        let mut signs = LabelSigns::default();
        cells.iter().for_each(|text| signs.add(Cell::Text(text)));
        signs.form(task, false)
    }

    #[test]
    fn each_way_of_writing_labels_has_its_form() {
        let with_commas = Sets { separator: ',' };
        assert_eq!(form(&["1,2", "2,1", "4", ""], None), with_commas);
        assert_eq!(form(&["3,2,1", "0"], None), with_commas);
        assert_eq!(form(&["[0,1]", "[1]", "[]"], None), Sets { separator: '|' });
        assert_eq!(form(&["['a', 'b']", "['b']"], None), Sets { separator: '|' });
        assert_eq!(form(&["[0,1]", "[1,0]"], None), Flags);
        assert_eq!(form(&["0,1,1", "0,2,1"], None), Flags);
        assert_eq!(form(&["0,1", "1,0"], None), Classes);
        assert_eq!(form(&["1", "1,5", "2", "4,5"], None), Classes);
        assert_eq!(form(&["(Asia, East)", "(Asia, West)"], None), Classes);
        assert_eq!(form(&["[0, 10)", "[10, 20)", "[20, 50]"], None), Classes);
        assert_eq!(form(&["1,234", "567"], None), Classes);
        assert_eq!(form(&["Drama|War", "War"], None), Classes);
    }

    #[test]
    fn the_task_overrules_the_cells() {
        assert_eq!(form(&["1,2", "2,1"], Some(TaskType::Classification)), Classes);
        assert_eq!(form(&["0,1", "1,0"], Some(TaskType::Multilabel)), Flags);
        assert_eq!(form(&["a;b", "b"], Some(TaskType::Multilabel)), Sets { separator: ';' });
    }
}
