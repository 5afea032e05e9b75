//! What one pass over a column finds out about it.

use std::collections::BTreeSet;

use graphmill_dataset::Transform;
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::batch::Cell;
use super::clock::Clock;
use super::line::Line;
use super::lists::ListSigns;
use super::rows::Row;
use super::values::{Reading, has_digit, is_missing, is_null, read_list, without_zero_fraction};
use crate::label_rows::has_fraction;
use crate::shown;

/// Distinct values are counted exactly up to here, and estimated to about 2% beyond.
const SKETCH_SIZE: usize = 4096;

/// What a kept value takes beyond its text.
pub(super) const BYTES_PER_VALUE: usize = 64;

/// The cells that one way of reading accepts.
#[derive(Clone)]
pub(super) struct Tally {
    pub count: u64,
    pub sum: f64,
    /// The sum of their logarithms, if the profile keeps it.
    pub log_sum: f64,
    pub least: f64,
    pub greatest: f64,
    /// The place and the text of the first that it does not.
    pub failure: Option<String>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            count: 0,
            sum: 0.0,
            log_sum: 0.0,
            least: f64::INFINITY,
            greatest: f64::NEG_INFINITY,
            failure: None,
        }
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, value: Option<f64>, evidence: impl Fn() -> String) {
        match value {
            Some(value) => {
                self.count += 1;
                self.sum += value;
                self.least = self.least.min(value);
                self.greatest = self.greatest.max(value);
            }
            None if self.failure.is_none() => self.failure = Some(evidence()),
            None => {}
        }
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }
}

/// The sizes of the numbers beyond 1. Smaller ones, such as 0 and -1, often mean "none".
#[derive(Default)]
pub(super) struct Magnitudes {
    pub sizes: Tally,
    /// Of the bits of each float, which rise with its logarithm and cost nothing.
    bits: u128,
}

impl Magnitudes {
    #[inline]
    fn add(&mut self, number: f64) {
        let size = number.abs();
        if size > 1.0 {
            self.sizes.add(Some(size), String::new);
            self.bits += u128::from(size.to_bits());
        }
    }

    /// The geometric mean, to about 6%. A few extreme values hardly move it.
    pub fn typical(&self) -> f64 {
        f64::from_bits((self.bits / u128::from(self.sizes.count.max(1))) as u64)
    }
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
    /// The numbers that are whole.
    pub whole: Tally,
    /// Whether any number has a fraction if its comma is a decimal one.
    pub has_fraction_after_comma: bool,
    /// A sum that tells two orders of the same whole numbers apart.
    order: f64,
    pub lists: Tally,
    /// For each item of the first list, the sum and the number of its values.
    pub items: Vec<(f64, u64)>,
    /// The first list of another length.
    pub ragged: Option<String>,
    pub list_signs: ListSigns,
    /// Cells of several words.
    pub phrases: u64,
    pub magnitudes: Magnitudes,
    /// The numbers that are dates such as 20241231, as days, up to the first that is none.
    pub digit_dates: Tally,
    /// Whether the tallies of numbers have their `log_sum`.
    pub keeps_logs: bool,
    /// The distinct values, while there are at most `most_categories`.
    pub categories: Option<BTreeSet<String>>,
    most_categories: usize,
    /// About the memory of those values.
    category_bytes: usize,
    sketch: Sketch,
    list: Vec<f32>,
}

impl Profile {
    pub fn new(column: usize, most_categories: usize) -> Self {
        Self { column, categories: Some(BTreeSet::new()), most_categories, ..Self::default() }
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> u64 {
        let categories = if self.categories.is_some() { self.category_bytes } else { 0 };
        (categories + self.sketch.hashes.allocation_size()) as u64
    }

    pub fn distinct(&self) -> u64 {
        ((self.sketch.hashes.len() as u64) << self.sketch.level).min(self.rows - self.nulls)
    }

    /// Whether it seems to hold the whole numbers of `other`, in another order.
    pub fn is_reordering_of(&self, other: &Self) -> bool {
        let facts = |it: &Tally| (it.count, it.least, it.greatest, it.sum);
        let is_same = facts(&self.whole) == facts(&other.whole);
        is_same && self.whole.count == self.rows && self.order != other.order
    }

    #[inline]
    pub fn add(&mut self, row: Row<'_>) {
        let column = self.column;
        self.add_cell(row.cell(column), || row.place(column));
    }

    pub fn add_line(&mut self, line: Line<'_>) {
        self.add_cell(line.cell(self.column), || line.batch.place(line.row));
    }

    /// `place` says where the cell is in its file.
    #[inline]
    fn add_cell(&mut self, cell: Cell<'_>, place: impl Fn() -> String) {
        let evidence = || format!("{}: {}", place(), shown(&cell.text()));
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
            tally.add(value, evidence);
            if self.keeps_logs {
                tally.log_sum += value.map_or(0.0, |value| Transform::Log.apply(value));
            }
        }
        match values[0].or(values[1]) {
            Some(number) => self.add_number(number, evidence),
            None => self.phrases += u64::from(matches!(cell, Cell::Text(it) if it.contains(' '))),
        }
        self.has_fraction_after_comma |= values[1].is_some_and(has_fraction);
        self.list_signs.add(cell, values[0]);
        for (kind, pair) in values.chunks(2).enumerate() {
            self.readable[kind] += u64::from(pair[0].or(pair[1]).is_some());
            if pair[0].zip(pair[1]).is_some_and(|(a, b)| a != b) && self.ambiguous[kind].is_none() {
                self.ambiguous[kind] = Some(evidence());
            }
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
    fn add_number(&mut self, number: f64, evidence: impl Fn() -> String) {
        self.magnitudes.add(number);
        if self.digit_dates.failure.is_none() {
            self.digit_dates.add(Clock::Digits.days(number), evidence);
        }
        if number.fract() == 0.0 {
            self.order += number * self.rows as f64;
            self.whole.add(Some(number), String::new);
        }
    }

    /// The way in which its numbers could be times.
    pub fn clock(&self) -> Option<Clock> {
        if self.digit_dates.count == self.filled {
            return Some(Clock::Digits);
        }
        Clock::unix_for(self.magnitudes.typical())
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
            Some(all) if is_new => {
                all.insert(text.into());
                self.category_bytes += text.len() + BYTES_PER_VALUE;
            }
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
