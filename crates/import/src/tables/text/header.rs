//! Telling a header from a first row.

use super::sample::Record;
use crate::tables::names;
use crate::tables::values::{Reading, has_digit, is_missing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Header,
    Row,
    Unclear,
}

/// What is known about a table before it is read.
pub(in crate::tables) struct Clues<'a> {
    /// The columns that the user has given.
    pub columns: Vec<&'a str>,
    /// Whether a text is the id of a node; `None` if this is a table of edges that lists them first.
    pub is_id: &'a dyn Fn(&str) -> Option<bool>,
    /// The option that says whether this table has a header.
    pub header_key: &'static str,
    /// How the user gives an option.
    pub flag: &'a dyn Fn(&str) -> String,
}

pub(super) fn is_number(text: &str) -> bool {
    Reading::ALL.iter().any(|reading| reading.parse(text).is_some())
}

/// Whether `cells` are what pandas writes above columns that have no names.
pub(super) fn is_unnamed(cells: &[String]) -> bool {
    cells.len() > 1 && cells.iter().enumerate().all(|(at, cell)| *cell == at.to_string())
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|it| !it.is_ascii_digit())
}

impl Clues<'_> {
    fn is_given(&self, cell: &str) -> bool {
        let cell = cell.trim_start_matches('#');
        !is_number(cell) && !cell.is_empty() && self.columns.iter().any(|it| names::same(it, cell))
    }

    /// Whether `record` has a name that the user has given, or one that columns often have.
    pub(super) fn names_columns(&self, record: &Record) -> bool {
        record.cells.iter().any(|cell| self.is_given(cell) || names::is_usual(cell))
    }

    /// A comment needs more, since any may hold a word such as "from".
    pub(super) fn is_commented_header(&self, record: &Record) -> bool {
        let cells = || record.cells.iter();
        cells().any(|cell| self.is_given(cell))
            || cells().filter(|cell| names::is_usual(cell)).count() > 1
    }

    /// Judges `record` by how it differs from the records `below` it.
    pub(super) fn verdict(&self, record: &Record, below: &[Record]) -> Verdict {
        let cells = &record.cells;
        if cells.iter().any(|cell| self.is_given(cell)) {
            return Verdict::Header;
        }
        let is_under_index = cells.first().is_some_and(String::is_empty) && is_unnamed(&cells[1..]);
        if is_under_index || (cells.len() > 3 && is_unnamed(cells)) {
            return Verdict::Header;
        }
        // Where edges bring their own nodes, an id may come again at either end.
        let brings_ids = (self.is_id)("").is_none();
        let recurs =
            |cell: &String| below.iter().any(|it| it.cells != *cells && it.cells.contains(cell));
        if cells.iter().any(|cell| {
            !cell.is_empty()
                && (self.is_id)(cell).unwrap_or_else(|| !is_number(cell) && recurs(cell))
        }) {
            return Verdict::Row;
        }
        let (mut like_a_row, mut is_named, mut over_numbers, mut over_digits) =
            (false, false, false, false);
        for (column, cell) in cells.iter().enumerate().filter(|(_, it)| !is_missing(it)) {
            let rows =
                below.iter().filter(|it| it.cells.len() == cells.len() && it.cells != *cells);
            let others: Vec<_> =
                rows.map(|it| &*it.cells[column]).filter(|it| !is_missing(it)).collect();
            let most = |test: &dyn Fn(&str) -> bool| {
                !others.is_empty()
                    && 10 * others.iter().filter(|it| test(it)).count() >= 9 * others.len()
            };
            let is_alike = |other: &str| {
                letters(other).eq(letters(cell)) || (other.len() == cell.len() && cell.len() > 15)
            };
            if is_number(cell) || others.contains(&&**cell) || (has_digit(cell) && most(&is_alike))
            {
                like_a_row = true;
            } else {
                is_named |= names::is_usual(cell);
                over_numbers |= most(&is_number);
                over_digits |= !brings_ids && !has_digit(cell) && most(&has_digit);
            }
        }
        match (like_a_row, is_named, over_numbers) {
            (_, true, true) => Verdict::Header,
            (true, false, false) => Verdict::Row,
            (false, ..) if is_named || over_numbers || over_digits => Verdict::Header,
            _ => Verdict::Unclear,
        }
    }
}
