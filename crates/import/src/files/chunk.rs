//! Some rows of numbers, as every reader of arrays hands them over.

use std::path::Path;

use crate::{Error, Result, invalid};

/// A type that cells are read as: `i64` for ids, `f32` for features, `f64` for labels.
pub(crate) trait Number: Copy + Default + Send + Sync {
    /// Completes "'x' is not ...".
    const EXPECTED: &str;
    /// Whether values name things, so that one which may have been rounded is refused.
    const IS_ID: bool = false;

    fn from_integer(value: i64) -> Self;
    fn from_float(value: f64) -> Option<Self>;

    fn from_text(text: &str) -> Option<Self> {
        Self::from_float(text.parse().ok()?)
    }
}

impl Number for i64 {
    const EXPECTED: &str = "a whole number";
    const IS_ID: bool = true;

    fn from_integer(value: i64) -> Self {
        value
    }

    /// `numpy.savetxt` and spreadsheets write ids as 3.0 or 3.000e+00.
    fn from_float(value: f64) -> Option<Self> {
        (value.fract() == 0.0).then_some(value as i64)
    }
}

impl Number for f32 {
    const EXPECTED: &str = "a number";

    fn from_integer(value: i64) -> Self {
        value as f32
    }

    fn from_float(value: f64) -> Option<Self> {
        Some(value as f32)
    }

    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Number for f64 {
    const EXPECTED: &str = "a number";

    fn from_integer(value: i64) -> Self {
        value as f64
    }

    fn from_float(value: f64) -> Option<Self> {
        Some(value)
    }

    /// An empty label is a missing one, which is how pandas writes NaN.
    fn from_text(text: &str) -> Option<Self> {
        if text.is_empty() { Some(f64::NAN) } else { text.parse().ok() }
    }
}

/// Consecutive rows of a table.
pub(crate) struct Chunk<'a, T> {
    pub values: &'a [T],
    pub width: usize,
    /// The number of rows before this chunk.
    pub first_row: u64,
    pub path: &'a Path,
    /// Says where a row of this chunk is in the file, such as "line 7".
    pub locate: &'a dyn Fn(usize) -> String,
}

impl<T> Chunk<'_, T> {
    /// An error about `values[at]`.
    pub fn error(&self, at: usize, problem: impl std::fmt::Display) -> Error {
        invalid(self.path, format!("{}: {problem}", (self.locate)(at / self.width)))
    }

    pub fn expect_width(&self, width: usize, holding: &str) -> Result<()> {
        if self.width == width {
            return Ok(());
        }
        Err(self.error(0, format!("expected {holding}, found {} values", self.width)))
    }
}

impl Chunk<'_, i64> {
    /// `values[at]` as the id of one of `count` nodes.
    #[inline]
    pub fn node(&self, at: usize, count: u32) -> Result<u32> {
        let id = self.values[at];
        if (id as u64) < count.into() { Ok(id as u32) } else { Err(self.out_of_range(at, count)) }
    }

    #[cold]
    fn out_of_range(&self, at: usize, count: u32) -> Error {
        let (id, last) = (self.values[at], i64::from(count) - 1);
        self.error(
            at,
            format!(
                "node {id} is out of range: there are {count} nodes, with ids from 0 to {last}"
            ),
        )
    }
}

/// Receives the share of a file that has been read, and may stop the reading.
pub(crate) type Advance<'a> = &'a mut dyn FnMut(u64, u64) -> Result<()>;
/// Receives the chunks of a table in order.
pub(crate) type Take<'a, T> = &'a mut dyn FnMut(Chunk<'_, T>) -> Result<()>;
