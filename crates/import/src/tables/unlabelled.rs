//! The values of a label that the user says mean "no label".

use super::batch::Cell;
use super::values::{Reading, without_zero_fraction};

#[derive(Clone, Copy, Default)]
pub(super) struct Unlabelled<'a> {
    pub values: &'a [String],
}

impl Unlabelled<'_> {
    /// The place of the value that `cell` has, in any letter case. `-1.00` is `-1`.
    pub fn find(self, cell: Cell<'_>) -> Option<usize> {
        if self.values.is_empty() {
            return None;
        }
        let text = cell.text();
        let text = without_zero_fraction(text.trim());
        let is_same =
            |value: &String| without_zero_fraction(value.trim()).eq_ignore_ascii_case(text);
        // Digits alone may be a code, in which 07 is not 7.
        let has_mark = text.contains(['.', ',']);
        let read = || Reading::Point.parse(text).or_else(|| Reading::Comma.parse(text));
        let number = if has_mark { read() } else { None };
        let is_equal = |value: &String| {
            let Some((number, value)) = number.zip(Reading::Point.parse(value)) else {
                return false;
            };
            // A file may have rounded it to single precision.
            number == value
                || (matches!(cell, Cell::Number(_)) && number == f64::from(value as f32))
        };
        self.values.iter().position(|value| is_same(value) || is_equal(value))
    }
}
