//! The cells of a table's label, and the classes that they come to.

use std::collections::HashMap;

use graphmill_dataset::{MAX_CLASSES, TaskKind};

use super::batch::Cell;
use super::ids::IdTable;
use super::label_form::LabelForm;
use super::lists::for_each_item;
use super::values::{Reading, is_missing, is_null, read_list, without_zero_fraction};
use crate::EarlierLabels;
use crate::label_rows::{LabelRows, UNKNOWN};
use crate::shown;

/// From this many labelled rows on, labels that are mostly different cannot be classes.
const FEW_ROWS: usize = 50;

/// The labels as they are read, a row per node.
pub(super) struct LabelCells {
    form: LabelForm,
    /// How the user says that the lists are of classes.
    task_option: String,
    rows: u32,
    /// The rows that have a label.
    labelled: Vec<u32>,
    /// Each different class, numbered as it comes.
    names: IdTable,
    /// Those numbers: one for each labelled row, or in sets as many as it lists.
    codes: Vec<u32>,
    /// In sets, where each labelled row's codes end.
    ends: Vec<usize>,
    /// In place of all those, the flags of the labelled rows.
    flags: Vec<i8>,
    list: Vec<f32>,
}

/// The labels of all rows.
pub(super) struct Classes {
    pub rows: LabelRows,
    /// Of each class; flags that have none are numbered.
    pub names: Vec<String>,
    /// Labels that the earlier data set has no class for.
    pub unseen: usize,
}

pub(super) fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

impl LabelCells {
    pub fn new(form: LabelForm, task_option: String) -> Self {
        Self {
            form,
            task_option,
            rows: 0,
            labelled: Vec::new(),
            names: IdTable::default(),
            codes: Vec::new(),
            ends: Vec::new(),
            flags: Vec::new(),
            list: Vec::new(),
        }
    }

    /// Takes in the next row, and returns whether it has a label.
    pub fn add(&mut self, cell: Cell<'_>) -> Result<bool, String> {
        let is_empty = match (self.form, cell) {
            (LabelForm::Classes, _) => is_null(&cell.text()),
            (_, Cell::Text(text)) => is_missing(text),
            _ => false,
        };
        if !is_empty {
            match self.form {
                LabelForm::Classes => self.add_class(without_zero_fraction(&cell.text()))?,
                LabelForm::Flags => self.add_flags(cell)?,
                LabelForm::Sets { separator } => self.add_set(cell, separator)?,
            }
            self.labelled.push(self.rows);
        }
        self.rows += 1;
        Ok(!is_empty)
    }

    fn add_class(&mut self, name: &str) -> Result<(), String> {
        let code = match self.names.node(name) {
            Some(code) => code,
            None if self.names.len() as usize == MAX_CLASSES => {
                return Err(format!(
                    "over {MAX_CLASSES} different labels; if they are amounts, set {} to regression",
                    self.task_option
                ));
            }
            None => self.names.add(name)?,
        };
        self.codes.push(code);
        Ok(())
    }

    fn add_set(&mut self, cell: Cell<'_>, separator: char) -> Result<(), String> {
        let mut added = Ok(());
        for_each_item(cell, separator, |item| {
            if added.is_ok() {
                added = self.add_class(item);
            }
        })
        .map_err(|problem| format!("the label {problem}"))?;
        self.ends.push(self.codes.len());
        added
    }

    fn add_flags(&mut self, cell: Cell<'_>) -> Result<(), String> {
        let is_list = read_list(cell, &mut self.list);
        let width = self.flag_width().unwrap_or(self.list.len().clamp(2, MAX_CLASSES));
        let is_flag = |item: &f32| *item == 0.0 || *item == 1.0 || item.is_nan();
        if !is_list || self.list.len() != width || !self.list.iter().all(is_flag) {
            return Err(format!(
                "the labels {} are not a list of {width} zeros and ones; set {} to multilabel \
                 if the cells list classes, to classification if each is one, or to regression",
                shown(&cell.text()),
                self.task_option
            ));
        }
        let flag = |item: &f32| if item.is_nan() { UNKNOWN as i8 } else { *item as i8 };
        self.flags.extend(self.list.iter().map(flag));
        Ok(())
    }

    fn flag_width(&self) -> Option<usize> {
        self.flags.len().checked_div(self.labelled.len())
    }

    /// About the memory that it and the [`Classes`] take, if those have `least_width` or more.
    pub fn bytes(&self, least_width: usize) -> u64 {
        let width = match self.form {
            LabelForm::Classes => size_of::<i32>(),
            LabelForm::Flags => self.flag_width().unwrap_or(0),
            LabelForm::Sets { .. } => least_width.max(self.names.len() as usize),
        };
        let held = 4 * (self.labelled.len() + self.codes.len()) + 8 * self.ends.len();
        (held + self.flags.len()) as u64 + u64::from(self.rows) * width as u64
    }

    /// Numbers the classes, as `earlier` does if it is given. An error is the end of a sentence on
    /// the column.
    pub fn finish(self, earlier: Option<&EarlierLabels>) -> Result<Classes, String> {
        let Some(earlier) = earlier else { return self.with_own_classes() };
        let names = earlier.names.clone();
        let is_multilabel = earlier.kind == TaskKind::Multilabel;
        match self.form {
            LabelForm::Classes if is_multilabel => {
                Err("has classes, and not lists of labels".into())
            }
            LabelForm::Classes => Ok(self.with_classes(names)),
            LabelForm::Sets { .. } if is_multilabel => Ok(self.with_classes(names)),
            LabelForm::Flags if is_multilabel && self.flag_width() == Some(names.len()) => {
                Ok(self.with_classes(names))
            }
            _ => Err("has lists of labels that do not fit the other labels".into()),
        }
    }

    fn with_own_classes(self) -> Result<Classes, String> {
        let names = match self.form {
            LabelForm::Flags => numbered(self.flag_width().unwrap_or(0)),
            _ => self.sorted_names(),
        };
        if names.is_empty() {
            return Err("has no label at all".into());
        }
        let is_class = self.form == LabelForm::Classes;
        if !is_class && names.len() == 1 {
            return Err("lists only one class; give it as a column of 0 and 1".into());
        }
        let task_option = self.task_option.clone();
        let classes = self.with_classes(names);
        let labelled = classes.rows.known_nodes().count();
        if is_class && labelled >= FEW_ROWS && 2 * classes.names.len() > labelled {
            return Err(format!(
                "is nearly unique, so it holds no classes; if it holds amounts, set {task_option} \
                 to regression"
            ));
        }
        Ok(classes)
    }

    /// The classes in order: by value if they are numbers, and else by their text.
    fn sorted_names(&self) -> Vec<String> {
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

    /// For each code, its place among `names`, in whatever letter case.
    fn classes_by_code(&self, names: &[String]) -> Vec<Option<usize>> {
        let exact: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
        let folded = names.iter().map(|name| name.to_ascii_lowercase()).zip(0..names.len());
        let folded: HashMap<_, _> = folded.rev().collect();
        let class =
            |name: &str| exact.get(name).or(folded.get(&name.to_ascii_lowercase())).copied();
        self.names.iter().map(class).collect()
    }

    fn with_classes(self, names: Vec<String>) -> Classes {
        let by_code = self.classes_by_code(&names);
        let width = if self.form == LabelForm::Classes { 1 } else { names.len() };
        let mut rows = LabelRows::unknown(self.rows as usize, width);
        let mut start = 0;
        for (at, &row) in self.labelled.iter().enumerate() {
            let cells = row as usize * width..(row as usize + 1) * width;
            match self.form {
                LabelForm::Classes => {
                    let class = by_code[self.codes[at] as usize];
                    rows.classes[cells.start] = class.map_or(UNKNOWN, |class| class as i32);
                }
                LabelForm::Flags => {
                    rows.flags[cells].copy_from_slice(&self.flags[at * width..][..width])
                }
                LabelForm::Sets { .. } => {
                    let flags = &mut rows.flags[cells];
                    flags.fill(0);
                    let codes = &self.codes[start..self.ends[at]];
                    codes.iter().flat_map(|&it| by_code[it as usize]).for_each(|it| flags[it] = 1);
                    start = self.ends[at];
                }
            }
        }
        let is_unseen =
            |&&code: &&u32| by_code[code as usize].is_none() && !is_missing(self.names.id(code));
        Classes { rows, names, unseen: self.codes.iter().filter(is_unseen).count() }
    }
}
