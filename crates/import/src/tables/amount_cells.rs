//! The cells of a table's labels, where those are amounts.

use super::batch::Cell;
use super::rows::Row;
use super::table::Table;
use super::unlabelled::Unlabelled;
use super::values::{Reading, read_list};
use crate::Result;
use crate::amount_summary::AmountSummary;
use crate::label_rows::{LabelRows, check_amount};

#[derive(Clone, Copy)]
pub(super) enum AmountForm {
    Number(Reading),
    /// Each cell lists that many targets.
    List {
        width: usize,
    },
}

/// A column that holds one or more targets of a regression.
#[derive(Clone, Copy)]
pub(super) struct AmountColumn {
    pub column: usize,
    pub form: AmountForm,
}

impl AmountColumn {
    pub fn width(&self) -> usize {
        match self.form {
            AmountForm::Number(_) => 1,
            AmountForm::List { width } => width,
        }
    }

    fn target_names(&self, table: &Table) -> Vec<String> {
        let name = &table.names[self.column];
        match self.form {
            AmountForm::Number(_) => vec![name.clone()],
            AmountForm::List { width } => (0..width).map(|item| format!("{name}_{item}")).collect(),
        }
    }
}

/// The amounts as they are read, a row per node.
pub(super) struct AmountCells<'a> {
    columns: &'a [AmountColumn],
    width: usize,
    amounts: Vec<f64>,
    list: Vec<f32>,
}

impl<'a> AmountCells<'a> {
    pub fn new(columns: &'a [AmountColumn]) -> Self {
        let width = columns.iter().map(AmountColumn::width).sum();
        Self { columns, width, amounts: Vec::new(), list: Vec::new() }
    }

    /// Takes in the next row. The first pass has seen that each cell is of its form, or empty.
    pub fn add(&mut self, row: Row<'_>, unlabelled: Unlabelled<'_>) -> Result<()> {
        for own in self.columns {
            let cell = row.cell(own.column);
            let cell = if unlabelled.find(cell).is_some() { Cell::Text("") } else { cell };
            let start = self.amounts.len();
            match own.form {
                AmountForm::Number(reading) => self.amounts.extend(reading.value(cell)),
                AmountForm::List { .. } if read_list(cell, &mut self.list) => {
                    self.amounts.extend(self.list.iter().copied().map(f64::from));
                }
                AmountForm::List { .. } => {}
            }
            self.amounts.resize(start + own.width(), f64::NAN);
            for &amount in &self.amounts[start..] {
                check_amount(amount).map_err(|problem| row.error(own.column, problem))?;
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        (self.amounts.capacity() * size_of::<f64>()) as u64
    }

    pub fn target_names(&self, table: &Table) -> Vec<String> {
        self.columns.iter().flat_map(|column| column.target_names(table)).collect()
    }

    /// What the cells of each column have come to.
    pub fn summaries(&self) -> Vec<(usize, AmountSummary)> {
        let mut first = 0;
        let mut summaries = Vec::new();
        for own in self.columns {
            let targets = first..first + own.width();
            first = targets.end;
            summaries.push((own.column, AmountSummary::of(&self.amounts, self.width, targets)));
        }
        summaries
    }

    pub fn into_rows(self) -> LabelRows {
        LabelRows::of_amounts(self.amounts, self.width)
    }
}
