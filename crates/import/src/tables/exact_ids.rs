//! Refusing ids that a floating-point number has rounded, since two may have become one.

use std::borrow::Cow;

use super::batch::Cell;
use super::rows::Line;
use super::table::{Declared, Table};
use crate::{Result, shown};

const DOUBLE_BITS: i32 = 53;
const SINGLE_BITS: i32 = 24;
/// A spreadsheet shows and saves a number of twelve digits or more as 1.23457E+11.
const MIN_SHORTENED: f64 = 1e11;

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
    let (mantissa, power) = text.split_once('+').filter(|(start, _)| start.contains('.'))?;
    let number = text.parse::<f64>().ok()?.abs();
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
    if number >= 2_f64.powi(DOUBLE_BITS) {
        return Some(digits.min(f64::DIGITS as usize));
    }
    let is_shortened = mantissa.ends_with('E') && power.parse::<usize>().ok()? >= digits;
    (is_shortened && number >= MIN_SHORTENED).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::digits_of_rounded_text;

    #[test]
    fn only_text_that_has_lost_digits_is_rounded() {
        assert_eq!(digits_of_rounded_text("1.2345678901234568e+18"), Some(15));
        assert_eq!(digits_of_rounded_text("1.23457E+11"), Some(6));
        for exact in ["1e+05", "1.2e+07", "1.230000000000000000e+02", "12e45", "a.b+c", "+1.5"] {
            assert_eq!(digits_of_rounded_text(exact), None, "{exact}");
        }
    }
}
