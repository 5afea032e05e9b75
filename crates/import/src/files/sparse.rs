//! Sparse matrices as SciPy and torch keep them, streamed entry by entry.

use std::path::{Path, PathBuf};

use graphmill_base::Monitor;

use super::{ArrayFile, Number};
use crate::{Error, Result, invalid};

const CHUNK: u64 = 1 << 16;

/// One value of a matrix, and its place.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub row: u64,
    pub column: u64,
    pub value: f64,
}

/// The vectors that say where each stored value lies.
#[derive(Clone)]
pub(super) enum Places {
    /// CSR or CSC. The entries of row or column `i` are those from `pointers[i]` up to
    /// `pointers[i + 1]`, and `indices` holds their other coordinate.
    Compressed { is_by_row: bool, pointers: ArrayFile, indices: ArrayFile },
    /// COO.
    Coordinates { rows: ArrayFile, columns: ArrayFile },
}

#[derive(Clone)]
pub(crate) struct Sparse {
    /// What messages call it.
    pub path: PathBuf,
    pub shape: [u64; 2],
    places: Places,
    values: ArrayFile,
}

/// Reads a vector one value at a time.
struct Cursor<T> {
    vector: ArrayFile,
    /// How many values have been taken from the vector into chunks.
    fetched: u64,
    chunk: std::vec::IntoIter<T>,
}

impl<T: Number> Cursor<T> {
    fn new(vector: ArrayFile) -> Self {
        Self { vector, fetched: 0, chunk: Vec::new().into_iter() }
    }

    fn next(&mut self) -> Result<T> {
        if self.chunk.len() == 0 {
            let count = (self.vector.shape[0] - self.fetched).min(CHUNK);
            let mut chunk = vec![T::default(); count as usize];
            self.vector.read_rows(self.fetched, &mut chunk)?;
            self.fetched += count;
            self.chunk = chunk.into_iter();
        }
        self.chunk.next().ok_or_else(|| damaged(&self.vector.path, "a vector ends too early"))
    }
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    invalid(path, format!("the sparse matrix is damaged: {cause}"))
}

/// The refusal of a kind of sparse matrix such as `dia` or `bsr`.
pub(super) fn unread_format(path: &Path, format: &str) -> Error {
    let problem = format!(
        "a sparse matrix in the format {} is not read; convert it with SciPy's .tocsr() or \
         torch's .to_sparse_coo(), and save it again",
        crate::shown(format)
    );
    invalid(path, problem)
}

impl Sparse {
    /// Checks that the vectors' lengths fit each other and `shape`. Their values are checked as
    /// they are read.
    pub(super) fn new(
        path: PathBuf,
        shape: &[u64],
        places: Places,
        values: ArrayFile,
    ) -> Result<Self> {
        let (&[rows, columns], &[entries]) = (shape, &values.shape[..]) else {
            let problem = format!(
                "expected a sparse matrix of numbers, found shape {shape:?} with values of shape {:?}",
                values.shape
            );
            return Err(invalid(path, problem));
        };
        let lengths_fit = match &places {
            Places::Compressed { is_by_row, pointers, indices } => {
                let lines = if *is_by_row { rows } else { columns };
                pointers.shape == [lines.saturating_add(1)] && indices.shape == [entries]
            }
            Places::Coordinates { rows, columns } => {
                rows.shape == [entries] && columns.shape == [entries]
            }
        };
        if !lengths_fit {
            let cause = format!("its indices do not fit shape {shape:?} and {entries} values");
            return Err(damaged(&path, cause));
        }
        Ok(Self { path, shape: [rows, columns], places, values })
    }

    /// The stored values, as a vector.
    pub fn values(&self) -> &ArrayFile {
        &self.values
    }

    /// The memory that it holds until it is dropped.
    pub fn held_bytes(&self) -> u64 {
        let places = match &self.places {
            Places::Compressed { pointers, indices, .. } => [pointers, indices],
            Places::Coordinates { rows, columns } => [rows, columns],
        };
        places.into_iter().chain([&self.values]).map(ArrayFile::held_bytes).sum()
    }

    /// Gives `take` each stored entry that is not zero, in the order of the file.
    pub fn read(
        self,
        monitor: Monitor<'_>,
        take: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let Self { path, shape, places, values } = self;
        let entries = values.shape[0];
        let mut values = Cursor::<f64>::new(values);
        let mut done = 0_u64;
        let mut take_next_value = |row: i64, column: i64| {
            if done.is_multiple_of(CHUNK) {
                monitor.advance("reading a sparse matrix", done, entries)?;
            }
            done += 1;
            // A negative index becomes larger than any extent.
            let entry = Entry { row: row as u64, column: column as u64, value: values.next()? };
            if entry.row >= shape[0] || entry.column >= shape[1] {
                let cause = format!("the entry at [{row}, {column}] is outside shape {shape:?}");
                return Err(damaged(&path, cause));
            }
            if entry.value == 0.0 { Ok(()) } else { take(entry) }
        };
        match places {
            Places::Coordinates { rows, columns } => {
                let mut rows = Cursor::new(rows);
                let mut columns = Cursor::new(columns);
                (0..entries).try_for_each(|_| take_next_value(rows.next()?, columns.next()?))
            }
            Places::Compressed { is_by_row, pointers, indices } => {
                let lines = pointers.shape[0] as i64 - 1;
                let mut pointers = Cursor::<i64>::new(pointers);
                let mut indices = Cursor::new(indices);
                let misordered =
                    || damaged(&path, format!("its pointers do not rise from 0 to {entries}"));
                let mut start = pointers.next()?;
                if start != 0 {
                    return Err(misordered());
                }
                for line in 0..lines {
                    let end = pointers.next()?;
                    if end < start || end as u64 > entries {
                        return Err(misordered());
                    }
                    for _ in start..end {
                        match is_by_row {
                            true => take_next_value(line, indices.next()?)?,
                            false => take_next_value(indices.next()?, line)?,
                        }
                    }
                    start = end;
                }
                if start as u64 == entries { Ok(()) } else { Err(misordered()) }
            }
        }
    }
}
