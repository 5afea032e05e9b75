//! The non-zero values of a table that is mostly zeros, as word counts and one-hot columns are.

use rayon::prelude::*;

const ROWS_PER_TASK: usize = 256;

/// Each row's non-zero values with their columns, ascending.
#[derive(Debug)]
pub struct SparseRows {
    offsets: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

impl SparseRows {
    /// Has `read_row` give each of that many `rows`, of `width` values.
    pub(crate) fn of(rows: usize, width: usize, read_row: impl Fn(u32, &mut [f32]) + Sync) -> Self {
        let read = |first: usize| {
            let (mut row, mut ends, mut entries) = (vec![0.0; width], vec![], vec![]);
            for number in first..rows.min(first + ROWS_PER_TASK) {
                read_row(number as u32, &mut row);
                entries.extend((0..).zip(row.iter().copied()).filter(|entry| entry.1 != 0.0));
                ends.push(entries.len());
            }
            (ends, entries)
        };
        let firsts = (0..rows).into_par_iter().step_by(ROWS_PER_TASK);
        let mut all = Self { offsets: vec![0], entries: Vec::new() };
        for (ends, entries) in firsts.map(read).collect::<Vec<_>>() {
            all.offsets.extend(ends.iter().map(|end| all.entries.len() + end));
            all.entries.extend(entries);
        }
        all
    }

    /// The columns and values of one row.
    #[inline(always)]
    pub fn row(&self, row: u32) -> &[(u32, f32)] {
        &self.entries[self.offsets[row as usize]..self.offsets[row as usize + 1]]
    }

    /// The mean number of entries in a row, rounded up.
    pub fn per_row(&self) -> usize {
        self.entries.len().div_ceil((self.offsets.len() - 1).max(1))
    }
}
