//! The values of a label that the user says mean "no label".

use super::batch::Cell;
use super::values::without_zero_fraction;

#[derive(Clone, Copy, Default)]
pub(super) struct Unlabelled<'a> {
    pub values: &'a [String],
}

impl Unlabelled<'_> {
    /// The place of the value that `cell` has, in any letter case. `-1.0` is `-1`.
    pub fn find(self, cell: Cell<'_>) -> Option<usize> {
        if self.values.is_empty() {
            return None;
        }
        let text = cell.text();
        let text = without_zero_fraction(text.trim());
        let is_same =
            |value: &String| without_zero_fraction(value.trim()).eq_ignore_ascii_case(text);
        self.values.iter().position(is_same)
    }
}
