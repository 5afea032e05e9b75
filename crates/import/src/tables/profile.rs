//! What one pass over a column finds out about it.

use std::collections::BTreeSet;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::batch::{Batch, Cell};
use super::values::{Reading, has_digit, is_missing, is_null, read_list, without_zero_fraction};
use crate::shown;

/// Distinct values are counted exactly up to here, and estimated to about 2% beyond.
const SKETCH_SIZE: usize = 4096;

/// The cells that one way of reading accepts.
#[derive(Clone, Default)]
pub(super) struct Tally {
    pub count: u64,
    pub sum: f64,
    /// The place and the text of the first that it does not.
    pub failure: Option<String>,
}

/// Counts distinct hashes by keeping those that end in `level` zeros.
#[derive(Default)]
struct Sketch {
    hashes: HashTable<u64>,
    level: u32,
}

impl Sketch {
    /// Returns whether `hash` was new and is kept.
    #[inline]
    fn add(&mut self, hash: u64, size: usize) -> bool {
        let spread = |hash: &u64| hash.rotate_left(32);
        if hash.trailing_zeros() < self.level
            || self.hashes.find(spread(&hash), |it| *it == hash).is_some()
        {
            return false;
        }
        self.hashes.insert_unique(spread(&hash), hash, spread);
        while self.hashes.len() > size {
            self.level += 1;
            self.hashes.retain(|hash| hash.trailing_zeros() >= self.level);
        }
        true
    }
}

#[derive(Default)]
pub(super) struct Profile {
    pub column: usize,
    pub rows: u64,
    /// Cells that are not empty, and do not say so in other words.
    pub filled: u64,
    /// Cells that are empty even among categories.
    pub nulls: u64,
    /// By [`Reading`].
    pub tallies: [Tally; 4],
    /// Cells that are numbers, and cells that are times, under either reading.
    pub readable: [u64; 2],
    /// Likewise, the first cell that the two readings give different values.
    pub ambiguous: [Option<String>; 2],
    /// Whole numbers: how many, the least and the greatest.
    pub whole: (u64, f64, f64),
    /// A sum that tells two orders of the same whole numbers apart.
    order: f64,
    pub lists: Tally,
    /// For each item of the first list, the sum and the number of its values.
    pub items: Vec<(f64, u64)>,
    /// The first list of another length.
    pub ragged: Option<String>,
    /// The distinct values, while there are at most `most_categories`.
    pub categories: Option<BTreeSet<String>>,
    most_categories: usize,
    sketch: Sketch,
    list: Vec<f32>,
}

impl Profile {
    pub fn new(column: usize, most_categories: usize) -> Self {
        let (categories, whole) = (Some(BTreeSet::new()), (0, f64::INFINITY, f64::NEG_INFINITY));
        Self { column, categories, most_categories, whole, ..Self::default() }
    }

    pub fn distinct(&self) -> u64 {
        ((self.sketch.hashes.len() as u64) << self.sketch.level).min(self.rows - self.nulls)
    }

    /// Whether it seems to hold the whole numbers of `other`, in another order.
    pub fn is_reordering_of(&self, other: &Self) -> bool {
        let is_same = (self.whole, self.tallies[0].sum) == (other.whole, other.tallies[0].sum);
        is_same && self.whole.0 == self.rows && self.order != other.order
    }

    #[inline]
    pub fn add(&mut self, batch: &Batch, row: usize) {
        let cell = batch.cell(row, self.column);
        let evidence = || format!("{}: {}", batch.place(row), shown(&cell.text()));
        self.rows += 1;
        let values = match cell {
            Cell::Text(text) if is_null(text) => return self.nulls += 1,
            Cell::Text(text) => {
                self.count_distinct(without_zero_fraction(text));
                if is_missing(text) {
                    return;
                }
                Self::values_of(text)
            }
            Cell::Number(number) => {
                if self.categories.is_some() || number.fract() == 0.0 {
                    self.count_distinct(&cell.text());
                }
                [Some(number), Some(number), None, None]
            }
            Cell::List(_) => [None; 4],
        };
        self.filled += 1;
        for (tally, value) in self.tallies.iter_mut().zip(values) {
            match value {
                Some(value) => (tally.count, tally.sum) = (tally.count + 1, tally.sum + value),
                None if tally.failure.is_none() => tally.failure = Some(evidence()),
                None => {}
            }
        }
        for (kind, pair) in values.chunks(2).enumerate() {
            self.readable[kind] += u64::from(pair[0].or(pair[1]).is_some());
            if pair[0].zip(pair[1]).is_some_and(|(a, b)| a != b) && self.ambiguous[kind].is_none() {
                self.ambiguous[kind] = Some(evidence());
            }
        }
        if let Some(value) = values[0].or(values[1]).filter(|it| it.fract() == 0.0) {
            self.order += value * self.rows as f64;
            self.whole = (self.whole.0 + 1, self.whole.1.min(value), self.whole.2.max(value));
        }
        // Once a cell is no list, only whether most are matters, and numbers are not.
        let may_be_list = self.lists.failure.is_none() || values == [None; 4];
        if may_be_list && read_list(cell, &mut self.list) {
            self.add_list(evidence);
        } else if self.lists.failure.is_none() {
            self.lists.failure = Some(evidence());
        }
    }

    #[inline]
    fn values_of(text: &str) -> [Option<f64>; 4] {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        match text.parse::<f64>().ok().filter(|it| !it.is_nan()) {
            Some(value) if !digits.contains(&b'.') => [Some(value), Some(value), None, None],
            // Only with three digits after it can the point be a mark of thousands.
            Some(value) if digits.len() < 5 || digits[digits.len() - 4] != b'.' => {
                [Some(value), None, None, None]
            }
            _ if !has_digit(text) => {
                let value = Reading::Point.parse(text);
                [value, value, None, None]
            }
            _ => Reading::ALL.map(|reading| reading.parse(text)),
        }
    }

    #[inline]
    fn count_distinct(&mut self, text: &str) {
        let is_new =
            self.sketch.add(xxh3_64(text.as_bytes()), SKETCH_SIZE.max(self.most_categories + 1));
        match &mut self.categories {
            Some(all) if is_new && all.len() == self.most_categories => self.categories = None,
            Some(all) if is_new => drop(all.insert(text.into())),
            _ => {}
        }
    }

    fn add_list(&mut self, evidence: impl Fn() -> String) {
        if self.lists.count == 0 {
            self.items = vec![(0.0, 0); self.list.len()];
        } else if self.list.len() != self.items.len() && self.ragged.is_none() {
            self.ragged = Some(format!(
                "{} has {} items, not {}",
                evidence(),
                self.list.len(),
                self.items.len()
            ));
        }
        self.lists.count += 1;
        for (item, &value) in self.items.iter_mut().zip(&self.list).filter(|it| !it.1.is_nan()) {
            *item = (item.0 + f64::from(value), item.1 + 1);
        }
    }
}
