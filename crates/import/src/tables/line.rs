//! One row of a batch.

use std::fmt::Display;

use super::batch::{Batch, Cell};
use super::values::is_null;
use crate::Error;

/// A row of one file.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub batch: &'a Batch,
    pub row: usize,
}

impl<'a> Line<'a> {
    pub fn all(batches: &'a [Batch]) -> impl Iterator<Item = Self> {
        batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| Self { batch, row }))
    }

    #[inline]
    pub fn cell(self, column: usize) -> Cell<'a> {
        self.batch.cell(self.row, column)
    }

    /// Whether any of its cells in `columns` has a value.
    pub fn has_any(self, columns: [usize; 2]) -> bool {
        columns.iter().any(|&column| !is_null(&self.cell(column).text()))
    }

    pub fn error(self, problem: impl Display) -> Error {
        self.batch.error(self.row, problem)
    }
}
