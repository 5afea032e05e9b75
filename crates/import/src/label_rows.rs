//! The labels of many nodes in memory, and reading them from an array.

use std::slice::Chunks;

use graphmill_dataset::{Labels, MAX_AMOUNT, MAX_CLASSES, TaskKind};

use crate::builder::Builder;
use crate::files::{Chunk, Numbers};
use crate::{Result, TaskType};

pub(crate) const UNKNOWN: i32 = -1;

/// A row of labels for each of some nodes. Only the values of its `kind` are filled.
pub(crate) struct LabelRows {
    pub kind: TaskKind,
    pub classes: Vec<i32>,
    pub flags: Vec<i8>,
    pub amounts: Vec<f64>,
    pub width: usize,
}

impl LabelRows {
    /// Reads one column of classes, several of 0 and 1, or amounts. Unless the user has named the
    /// task, numbers are amounts if any has a fraction.
    pub fn read(table: Numbers, builder: &Builder<'_>) -> Result<Self> {
        if builder.options.task == Some(TaskType::Regression) {
            return Self::read_amounts(table, builder);
        }
        // Amounts take up to eight times the memory, so they are only read if they must be.
        let twin = table.twin()?;
        let mut is_misfit = false;
        match Self::read_classes(table, builder, &mut is_misfit) {
            Err(misfit) if is_misfit && builder.options.task.is_none() => {
                let rows = Self::read_amounts(twin, builder)?;
                if rows.amounts.iter().any(|&it| has_fraction(it)) { Ok(rows) } else { Err(misfit) }
            }
            classes => classes,
        }
    }

    /// NaN and an empty cell mean "unknown".
    fn read_amounts(table: Numbers, builder: &Builder<'_>) -> Result<Self> {
        let mut rows = Self::of_amounts(Vec::new(), 1);
        table.read::<f64>(builder.monitor(), "reading labels", |chunk| {
            rows.width = checked_width(&chunk)?;
            let bytes = size_of::<f64>() * (rows.amounts.len() + chunk.values.len());
            builder.budget().spare(bytes as u64, "reading the labels")?;
            for (at, &amount) in chunk.values.iter().enumerate() {
                check_amount(amount).map_err(|problem| chunk.error(at, problem))?;
            }
            rows.amounts.extend(chunk.values);
            Ok(())
        })?;
        Ok(rows)
    }

    /// A negative number means "unknown" too. `is_misfit` is set if a number is the cause of failure.
    fn read_classes(table: Numbers, builder: &Builder<'_>, is_misfit: &mut bool) -> Result<Self> {
        builder.budget().spare(4 * table.rows().unwrap_or(0), "reading the labels")?;
        let mut rows = Self::unknown(0, 1);
        table.read::<f64>(builder.monitor(), "reading labels", |chunk| {
            rows.width = checked_width(&chunk)?;
            rows.kind = kind_of_classes(chunk.width);
            let (limit, expected) = match chunk.width {
                1 => (MAX_CLASSES, format!("a whole number below {MAX_CLASSES}")),
                _ => (2, "0 or 1, as several label columns must be".into()),
            };
            for (at, &value) in chunk.values.iter().enumerate() {
                let is_valid = value.fract() == 0.0 && value < limit as f64;
                if !is_valid && !value.is_nan() {
                    *is_misfit = true;
                    let problem = format!(
                        "the label {value} is not {expected}; if the labels are amounts, set the \
                         task to regression"
                    );
                    return Err(chunk.error(at, problem));
                }
                let label = if value >= 0.0 { value as i32 } else { UNKNOWN };
                if chunk.width == 1 {
                    rows.classes.push(label)
                } else {
                    rows.flags.push(label as i8)
                }
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// The same, of a table that must have a row for each node of a type.
    pub fn read_per_node(table: Numbers, node_type: usize, builder: &Builder<'_>) -> Result<Self> {
        let path = table.path().to_owned();
        let rows = Self::read(table, builder)?;
        builder.expect_rows(node_type, rows.rows() as u64, &path)?;
        Ok(rows)
    }

    pub fn of_classes(classes: Vec<i32>) -> Self {
        Self { classes, ..Self::unknown(0, 1) }
    }

    pub fn of_amounts(amounts: Vec<f64>, width: usize) -> Self {
        Self { amounts, ..Self::empty(TaskKind::Regression, width) }
    }

    /// That many `rows` of unknown classes, or of flags if they are wider than one.
    pub fn unknown(rows: usize, width: usize) -> Self {
        Self::empty(kind_of_classes(width), width).blank(rows)
    }

    fn empty(kind: TaskKind, width: usize) -> Self {
        Self { kind, classes: Vec::new(), flags: Vec::new(), amounts: Vec::new(), width }
    }

    /// That many unknown `rows` of the same kind and width.
    pub fn blank(&self, rows: usize) -> Self {
        let mut blank = Self::empty(self.kind, self.width);
        blank.resize(rows);
        blank
    }

    /// The labels of just the rows that are `kept`.
    pub fn select(&self, kept: &[u32]) -> Self {
        fn select<T: Copy>(values: &[T], width: usize, kept: &[u32]) -> Vec<T> {
            let row = |&row: &u32| values.get(row as usize * width..(row as usize + 1) * width);
            kept.iter().filter_map(row).flatten().copied().collect()
        }
        Self {
            classes: select(&self.classes, self.width, kept),
            flags: select(&self.flags, self.width, kept),
            amounts: select(&self.amounts, self.width, kept),
            ..*self
        }
    }

    pub fn rows(&self) -> usize {
        (self.classes.len() + self.flags.len() + self.amounts.len()) / self.width
    }

    pub fn bytes(&self) -> u64 {
        (size_of_val(&*self.classes) + self.flags.len() + size_of_val(&*self.amounts)) as u64
    }

    /// Whether a last column holds nothing though others do, as when each line ends in a comma.
    pub fn ends_in_an_empty_column(&self) -> bool {
        let is_known = |at: usize| match self.view() {
            Labels::Classes(classes) => classes[at] >= 0,
            Labels::Flags { values, .. } => values[at] >= 0,
            Labels::Amounts { values, .. } => !values[at].is_nan(),
        };
        let mut cells = 0..self.rows() * self.width;
        let mut last = cells.clone().skip(self.width - 1).step_by(self.width);
        self.width > 1 && cells.any(is_known) && !last.any(is_known)
    }

    /// Cuts the rows to `rows`, or adds unknown ones.
    pub fn resize(&mut self, rows: usize) {
        let cells = rows * self.width;
        match self.kind {
            TaskKind::Multiclass => self.classes.resize(cells, UNKNOWN),
            TaskKind::Multilabel => self.flags.resize(cells, UNKNOWN as i8),
            TaskKind::Regression => self.amounts.resize(cells, f64::NAN),
        }
    }

    pub fn known_nodes(&self) -> impl Iterator<Item = u32> {
        (0..self.rows() as u32).filter(|&node| self.view().is_known(node))
    }

    /// Gives `nodes` the known rows of `rows`, which is like `self` and as long as `nodes`.
    /// Returns a node that had another label already.
    pub fn assign(&mut self, nodes: &[u32], rows: &Self) -> Option<u32> {
        fn merge<T: Copy + PartialEq>(
            all: &mut [T],
            nodes: &[u32],
            rows: Chunks<'_, T>,
            is_known: fn(T) -> bool,
        ) -> Option<u32> {
            for (&node, row) in nodes.iter().zip(rows) {
                let cells = all[node as usize * row.len()..].iter_mut().zip(row);
                for (old, &new) in cells.filter(|(_, new)| is_known(**new)) {
                    if is_known(*old) && *old != new {
                        return Some(node);
                    }
                    *old = new;
                }
            }
            None
        }
        let width = self.width;
        match self.kind {
            TaskKind::Multiclass => {
                merge(&mut self.classes, nodes, rows.classes.chunks(width), |it| it >= 0)
            }
            TaskKind::Multilabel => {
                merge(&mut self.flags, nodes, rows.flags.chunks(width), |it| it >= 0)
            }
            TaskKind::Regression => {
                merge(&mut self.amounts, nodes, rows.amounts.chunks(width), |it| !it.is_nan())
            }
        }
    }

    pub fn view(&self) -> Labels<'_> {
        let width = self.width;
        match self.kind {
            TaskKind::Multiclass => Labels::Classes(&self.classes),
            TaskKind::Multilabel => Labels::Flags { values: &self.flags, width },
            TaskKind::Regression => Labels::Amounts { values: &self.amounts, width },
        }
    }
}

fn kind_of_classes(width: usize) -> TaskKind {
    if width == 1 { TaskKind::Multiclass } else { TaskKind::Multilabel }
}

fn checked_width(chunk: &Chunk<'_, f64>) -> Result<usize> {
    if chunk.width > MAX_CLASSES {
        return Err(chunk.error(0, format!("over the limit of {MAX_CLASSES} labels per node")));
    }
    Ok(chunk.width)
}

/// Refuses what cannot be the label of a regression. NaN is no label, and passes.
pub(crate) fn check_amount(amount: f64) -> Result<(), String> {
    if amount.abs() > MAX_AMOUNT {
        return Err(format!(
            "the label {amount:e} is infinite or beyond {MAX_AMOUNT:e}; mend it, or leave it empty"
        ));
    }
    Ok(())
}

pub(crate) fn has_fraction(number: f64) -> bool {
    number.is_finite() && number.fract() != 0.0
}
