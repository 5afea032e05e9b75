//! Consecutive rows of a table, whatever file they came from.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, invalid};

/// One file of a table.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub path: PathBuf,
    pub is_parquet: bool,
    /// The values of the columns that its folders' names add, as in `year=2024`.
    pub constants: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    /// A range of [`Batch::text`].
    Text(u32, u32),
    Number(f64),
    /// A range of [`Batch::lists`].
    List(u32, u32),
}

impl Slot {
    pub const EMPTY: Self = Self::Text(0, 0);
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cell<'a> {
    /// Parquet's integers, decimals and times are text too, which keeps them exact.
    Text(&'a str),
    Number(f64),
    List(&'a [f32]),
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
            Self::List(items) => format!("{items:?}").into(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    pub part: Arc<Part>,
    pub text: String,
    pub lists: Vec<f32>,
    /// Row after row, `width` each.
    pub slots: Vec<Slot>,
    pub width: usize,
    /// The line of each row, or in Parquet its number, counted from `first_place`.
    pub places: Vec<u32>,
    pub first_place: u64,
    /// Lines among these rows that were taken as comments, though they have a row's cells.
    pub comments_like_rows: u64,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.places.len()
    }

    pub fn add_text(&mut self, text: &str) -> Slot {
        self.text.push_str(text);
        Slot::Text((self.text.len() - text.len()) as u32, self.text.len() as u32)
    }

    #[inline]
    pub fn read(&self, slot: Slot) -> Cell<'_> {
        match slot {
            Slot::Text(start, end) => Cell::Text(&self.text[start as usize..end as usize]),
            Slot::Number(number) => Cell::Number(number),
            Slot::List(start, end) => Cell::List(&self.lists[start as usize..end as usize]),
        }
    }

    #[inline(always)]
    pub fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match column.checked_sub(self.width) {
            None => self.read(self.slots[row * self.width + column]),
            Some(constant) => Cell::Text(&self.part.constants[constant]),
        }
    }

    pub fn error(&self, row: usize, problem: impl Display) -> Error {
        invalid(&self.part.path, format!("{}: {problem}", self.place(row)))
    }

    /// Where a row is in its file, such as "line 7".
    pub fn place(&self, row: usize) -> String {
        let unit = if self.part.is_parquet { "row" } else { "line" };
        format!("{unit} {}", self.first_place + u64::from(self.places[row]))
    }
}
