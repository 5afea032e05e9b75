//! Whether a column of labels holds classes, lists of classes, or a flag for each class.

use super::batch::Cell;
use super::lists::{ListSigns, for_each_item, inside_brackets};
use super::values::{Reading, is_missing, read_list};
use crate::TaskType;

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
    /// Cells such as `1,234`, which may be a number with its thousands marked.
    grouped_numbers: u64,
    list: Vec<f32>,
}

impl LabelSigns {
    pub fn add(&mut self, cell: Cell<'_>) {
        let (number, is_bracketed, commas) = match cell {
            Cell::Text(text) if is_missing(text) => return,
            Cell::Text(text) => {
                (text.parse().ok(), inside_brackets(text).is_some(), text.matches(',').count())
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
        } else if commas > 0 {
            self.grouped_numbers += u64::from(Reading::Point.value(cell).is_some());
        }
        if number.is_none() && read_list(cell, &mut self.list) && self.list.len() > 1 {
            self.plain_lists += u64::from(is_bracketed || commas > 1);
            let is_flag = |item: &f32| *item == 0.0 || *item == 1.0 || item.is_nan();
            let width = *self.flag_width.get_or_insert(self.list.len());
            self.flag_lists += u64::from(self.list.len() == width && self.list.iter().all(is_flag));
        }
    }

    /// `has_decimal_commas` says that `1,5` is likely to be a number in this table.
    pub fn form(&self, task: Option<TaskType>, has_decimal_commas: bool) -> LabelForm {
        let sets = LabelForm::Sets { separator: self.lists.separator() };
        let are_flags = self.flag_lists == self.filled && self.filled > 0;
        let may_be_numbers = self.grouped_numbers == self.lists.index_lists
            || (has_decimal_commas && self.plain_lists == 0);
        match task {
            Some(TaskType::Classification) => LabelForm::Classes,
            Some(TaskType::Multilabel) if are_flags => LabelForm::Flags,
            Some(TaskType::Multilabel) => sets,
            None if are_flags && self.plain_lists == 0 => LabelForm::Classes,
            None if are_flags => LabelForm::Flags,
            None if self.lists.are_index_lists() && !may_be_numbers => sets,
            // Flags with a flaw, which reading them will name.
            None if self.plain_lists > 0 => LabelForm::Flags,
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
