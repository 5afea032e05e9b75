//! Refusing ids that a floating-point number has rounded, since two may have become one.

use std::borrow::Cow;

use super::batch::Cell;
use super::heading::Declared;
use super::line::Line;
use super::table::Table;
use crate::{Result, shown};

const DOUBLE_BITS: i32 = 53;
const SINGLE_BITS: i32 = 24;
/// A spreadsheet shows and saves a number of twelve digits or more as 1.23457E+11.
const MIN_SHORTENED: f64 = 1e11;
/// It keeps six digits, as C's `%g` does, less any zeros at the end. With fewer than these, the
/// number is likelier to be a round one, as R writes them.
const SHORTENED_DIGITS: std::ops::RangeInclusive<usize> = 4..=6;

/// A column of ids.
pub(super) struct ExactIds<'a> {
    table: &'a Table,
    column: usize,
    /// From here on, a float of the column's type stands for several whole numbers.
    limit: f64,
}

impl<'a> ExactIds<'a> {
    pub fn of(table: &'a Table, column: usize) -> Self {
        let is_single = table.declared(column) == Some(Declared::Single);
        Self { table, column, limit: 2_f64.powi(if is_single { SINGLE_BITS } else { DOUBLE_BITS }) }
    }

    /// Whether the file stores `cell` as a float that is too large to be an id.
    #[inline]
    pub fn is_rounded_number(&self, cell: Cell<'_>) -> bool {
        matches!(cell, Cell::Number(number) if number.abs() >= self.limit)
    }

    /// The id in `line`.
    pub fn text<'b>(&self, line: Line<'b>) -> Result<Cow<'b, str>> {
        let cell = line.cell(self.column);
        let text = cell.text();
        let kept_digits = match cell {
            Cell::Text(text) => digits_of_rounded_text(text),
            _ => self.is_rounded_number(cell).then(|| self.limit.log10() as usize),
        };
        let Some(kept_digits) = kept_digits else { return Ok(text) };
        Err(line.error(format!(
            "the id {} in {} is a floating-point number, which has lost its digits after the first \
             {kept_digits} or so; export the ids again from their source, as whole numbers or text",
            shown(&text),
            self.table.title(self.column)
        )))
    }
}

/// How many digits `text` has kept, if it is a float that was printed with too few for an id.
fn digits_of_rounded_text(text: &str) -> Option<usize> {
    // Without a decimal mark, `12e45` is likelier to be hexadecimal.
    let (_, fraction) = text.split_once(['.', ','])?;
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    let is_whole = !power.is_empty() || fraction.bytes().all(|digit| digit == b'0');
    let number = text.replace(',', ".").parse::<f64>().ok().filter(|_| is_whole)?.abs();
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
    if number >= 2_f64.powi(DOUBLE_BITS) {
        return Some(digits.min(f64::DIGITS as usize));
    }
    let is_shortened = power.starts_with('+') && SHORTENED_DIGITS.contains(&digits);
    (is_shortened && number >= MIN_SHORTENED).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::digits_of_rounded_text;

    #[test]
    fn only_text_that_has_lost_digits_is_rounded() {
        for double in ["1.2345678901234568e+18", "1.2345678901234583E18", "9007199254740992.0"] {
            assert_eq!(digits_of_rounded_text(double), Some(15), "{double}");
        }
        for shortened in ["1.23457E+11", "1,23464E+15", "1.23459e+15"] {
            assert_eq!(digits_of_rounded_text(shortened), Some(6), "{shortened}");
        }
        let floats = ["1e+05", "1.2e+12", "1.230000000000000000e+02", "1.23456E12", "7.0"];
        for exact in floats.into_iter().chain(["12e45", "a.b+c", "12345678901234567890.1"]) {
            assert_eq!(digits_of_rounded_text(exact), None, "{exact}");
        }
    }
}
