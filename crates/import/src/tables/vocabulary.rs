//! Which values of a column get a feature of their own, where not all can.

use std::collections::HashMap;

use graphmill_dataset::ColumnEncoding;

use super::batch::Cell;
use super::feature::Feature;
use super::lists::{for_each_item, index};
use super::profile::BYTES_PER_VALUE;
use super::values::{is_null, without_zero_fraction};
use super::wish::{MAX_ASKED_CATEGORIES, MAX_CATEGORIES};

/// Up to this many different values, the counts are exact.
const MAX_COUNTED: usize = 2 * MAX_ASKED_CATEGORIES;
/// Whole numbers are positions if at least one in this many, up to the greatest, occurs.
const MAX_SPARSITY: usize = 16;

/// Counts the categories of a column, or the items of its lists.
#[derive(Default)]
pub(super) struct Vocabulary {
    counts: HashMap<String, u64>,
    has_forgotten: bool,
    /// The length of all keys.
    text_bytes: usize,
}

impl Vocabulary {
    /// Counts `cell` as a column of the kind of `feature` needs it.
    pub fn add(&mut self, cell: Cell<'_>, feature: &Feature) -> Result<(), String> {
        if let ColumnEncoding::Tags { .. } = feature.stored.encoding {
            return for_each_item(cell, feature.separator, |item| self.count(item));
        }
        let text = cell.text();
        if !is_null(&text) {
            self.count(without_zero_fraction(&text));
        }
        Ok(())
    }

    fn count(&mut self, value: &str) {
        if let Some(count) = self.counts.get_mut(value) {
            return *count += 1;
        }
        if self.counts.len() == MAX_COUNTED {
            self.forget_the_rarer_half();
        }
        self.counts.insert(value.into(), 1);
        self.text_bytes += value.len();
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> u64 {
        (self.counts.capacity() * BYTES_PER_VALUE + self.text_bytes) as u64
    }

    /// The summary of Misra and Gries: every count falls by the median, and a value that is common
    /// outlasts any number of rare ones.
    fn forget_the_rarer_half(&mut self) {
        let mut counts: Vec<_> = self.counts.values().copied().collect();
        let median = *counts.select_nth_unstable(MAX_COUNTED / 2).1;
        self.counts.retain(|_, count| {
            *count = count.saturating_sub(median);
            *count > 0
        });
        self.has_forgotten = true;
        self.text_bytes = self.counts.keys().map(String::len).sum();
    }

    /// Gives `encoding` its values.
    pub fn complete(self, encoding: &mut ColumnEncoding) {
        match encoding {
            ColumnEncoding::Tags { values, has_other, .. } => match self.positions() {
                Some(width) => *values = (0..width).map(|at| at.to_string()).collect(),
                None => {
                    *has_other = self.has_forgotten || self.counts.len() > MAX_CATEGORIES;
                    *values = self.commonest();
                }
            },
            ColumnEncoding::Commonest { values } => *values = self.commonest(),
            _ => {}
        }
    }

    /// The number of features, if the values are the positions of features.
    fn positions(&self) -> Option<usize> {
        let indices: Option<Vec<_>> = self.counts.keys().map(|value| index(value)).collect();
        let width = indices?.into_iter().max()? as usize + 1;
        let most = (MAX_SPARSITY * self.counts.len()).clamp(MAX_CATEGORIES, MAX_ASKED_CATEGORIES);
        (width <= most && !self.has_forgotten).then_some(width)
    }

    /// In the order of their text, which also decides among equally common ones.
    fn commonest(self) -> Vec<String> {
        let mut counted: Vec<_> = self.counts.into_iter().collect();
        counted.sort_unstable_by(|(a, of_a), (b, of_b)| of_b.cmp(of_a).then_with(|| a.cmp(b)));
        counted.truncate(MAX_CATEGORIES);
        let mut values: Vec<_> = counted.into_iter().map(|(value, _)| value).collect();
        values.sort_unstable();
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_value_that_comes_early_or_late_outlasts_many_rare_ones() {
        let mut vocabulary = Vocabulary::default();
        (0..10).for_each(|_| vocabulary.count("z-early"));
        (0..3 * MAX_COUNTED).for_each(|number| vocabulary.count(&format!("rare-{number}")));
        (0..10).for_each(|_| vocabulary.count("z-late"));
        assert!(vocabulary.counts.len() <= MAX_COUNTED);
        assert!(vocabulary.commonest().ends_with(&["z-early".into(), "z-late".into()]));
    }
}
