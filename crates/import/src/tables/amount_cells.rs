//! The cells of a table's labels, where those are amounts.

use std::ops::Range;

use super::batch::Cell;
use super::rows::Row;
use super::schema::Schema;
use super::table::Table;
use super::unlabelled::Unlabelled;
use super::values::{Reading, read_list};
use crate::Result;
use crate::label_rows::{LabelRows, check_amount};

/// Numbers that tables often have in place of an amount that nobody knows.
const PLACEHOLDERS: [f64; 10] =
    [-1.0, -9.0, -99.0, -999.0, -9999.0, -99999.0, 99.0, 999.0, 9999.0, 99999.0];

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
    pub fn summaries(&self) -> Vec<ColumnSummary> {
        let mut first = 0;
        let mut summaries = Vec::new();
        for own in self.columns {
            summaries.push(self.summary(own, first..first + own.width()));
            first += own.width();
        }
        summaries
    }

    fn summary(&self, own: &AmountColumn, targets: Range<usize>) -> ColumnSummary {
        let cells = || self.amounts.chunks(self.width).map(|row| &row[targets.clone()]);
        let known = || cells().flatten().copied().filter(|amount| !amount.is_nan());
        let range = Span::of(known());
        let placeholder = range.and_then(|range| {
            let ends = [range.least, range.greatest].into_iter();
            ends.filter(|end| PLACEHOLDERS.contains(end)).find(|&end| {
                let is_repeated = known().filter(|&amount| amount == end).count() > 1;
                let others = Span::of(known().filter(|&amount| amount != end));
                is_repeated && others.is_some_and(|others| others.is_far_from(end))
            })
        });
        let empty = cells().filter(|cell| cell.iter().all(|amount| amount.is_nan())).count();
        ColumnSummary { column: own.column, width: own.width(), range, empty, placeholder }
    }

    pub fn into_rows(self) -> LabelRows {
        LabelRows::of_amounts(self.amounts, self.width)
    }
}

#[derive(Clone, Copy)]
struct Span {
    least: f64,
    greatest: f64,
}

impl Span {
    fn of(amounts: impl Iterator<Item = f64>) -> Option<Self> {
        let spans = amounts.map(|amount| Self { least: amount, greatest: amount });
        spans.reduce(|a, b| Self {
            least: a.least.min(b.least),
            greatest: a.greatest.max(b.greatest),
        })
    }

    /// Whether `amount` is the only negative one, or lies further out than the span is long.
    fn is_far_from(self, amount: f64) -> bool {
        let distance = (self.least - amount).max(amount - self.greatest);
        (amount < 0.0 && self.least >= 0.0) || distance > self.greatest - self.least
    }
}

/// What one column of amounts holds.
pub(super) struct ColumnSummary {
    pub column: usize,
    width: usize,
    /// `None` if all its cells are empty.
    range: Option<Span>,
    empty: usize,
    /// A number that seems to stand for "no label".
    placeholder: Option<f64>,
}

impl ColumnSummary {
    pub fn is_empty(&self) -> bool {
        self.range.is_none()
    }

    /// Its line in the summary of the table.
    pub fn describe(&self) -> String {
        let mut text = match self.width {
            1 => "the label: a number to predict".into(),
            width => format!("the labels: {width} numbers to predict"),
        };
        text.extend(self.range.map(|it| format!(", from {} to {}", it.least, it.greatest)));
        text.extend((self.empty > 0).then(|| format!("; {} rows are unlabelled", self.empty)));
        text
    }

    pub fn warning(&self, table: &Table, schema: &Schema) -> Option<String> {
        let title = table.title(self.column);
        if let Some(only) = self.range.filter(|range| range.least == range.greatest) {
            return Some(format!(
                "the label, {title}, is always {}, so nothing can be learned",
                only.least
            ));
        }
        self.placeholder.map(|number| {
            format!(
                "in the label, {title}, {number} stands apart from the other amounts; if it means \
                 no label, say so with {}",
                schema.flag("unlabelled")
            )
        })
    }
}
