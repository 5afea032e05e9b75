//! A column that becomes features, and how each of its cells does.

use std::collections::HashMap;

use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{Column, ColumnEncoding};
use unicode_segmentation::UnicodeSegmentation;
use xxhash_rust::xxh3::xxh3_64;

use super::batch::Cell;
use super::clock::Clock;
use super::lists::for_each_item;
use super::summary::Counts;
use super::values::{Reading, is_missing, is_null, read_list, without_zero_fraction};
use crate::features::FeatureWriter;

pub(super) struct Feature {
    pub column: usize,
    pub reading: Reading,
    /// Set if the cells are numbers that stand for times.
    pub clock: Option<Clock>,
    /// What stands between the items of lists.
    pub separator: char,
    pub stored: Column,
    /// The end of its line in the summary, with the options that may suit it better.
    pub hint: String,
}

pub(super) struct CellEncoder<'a> {
    pub feature: &'a Feature,
    /// The place of each category.
    places: HashMap<&'a str, usize>,
}

impl<'a> CellEncoder<'a> {
    pub fn new(feature: &'a Feature) -> Self {
        use ColumnEncoding::{Categories, Commonest, Tags};
        let values = match &feature.stored.encoding {
            Categories { values } | Commonest { values } | Tags { values, .. } => &values[..],
            _ => &[],
        };
        Self { feature, places: values.iter().map(String::as_str).zip(0..).collect() }
    }

    /// Writes any cell into `out`, which is zeros and will be stored as `dtype`. `list` is working
    /// memory. An error is the end of a sentence on the cell.
    #[inline]
    pub fn write(
        &self,
        cell: Cell<'_>,
        dtype: Dtype,
        out: &mut [f32],
        counts: &mut Counts,
        list: &mut Vec<f32>,
    ) -> Result<(), String> {
        // An infinite cell spoils the mean too, and is the one to name.
        if self.is_empty(cell) {
            self.fill(out, counts);
            return Ok(());
        }
        self.encode(cell, out, counts, list)?;
        FeatureWriter::find_unfit(dtype, out).map_or(Ok(()), |(_, problem)| Err(problem))
    }

    fn is_empty(&self, cell: Cell<'_>) -> bool {
        let Cell::Text(text) = cell else { return false };
        if self.feature.stored.encoding.is_numeric() { is_missing(text) } else { is_null(text) }
    }

    /// Writes an empty cell into `out`, which is zeros.
    pub fn fill(&self, out: &mut [f32], counts: &mut Counts) {
        let stored = &self.feature.stored;
        match &stored.encoding {
            ColumnEncoding::Number { fill } | ColumnEncoding::Time { fill } => out[0] = *fill,
            ColumnEncoding::List { fill } => out[..fill.len()].copy_from_slice(fill),
            _ => {}
        }
        if stored.marks_missing {
            out[stored.encoding.width()] = 1.0;
        }
        counts.empty += 1;
    }

    fn encode(
        &self,
        cell: Cell<'_>,
        out: &mut [f32],
        counts: &mut Counts,
        list: &mut Vec<f32>,
    ) -> Result<(), String> {
        let encoding = &self.feature.stored.encoding;
        let mut mark = |value: &str, has_other: bool| match self.places.get(value) {
            Some(&place) => out[place] = 1.0,
            None => {
                counts.unseen += 1;
                if has_other {
                    out[encoding.width() - 1] = 1.0;
                }
            }
        };
        match encoding {
            ColumnEncoding::Categories { .. } => mark(without_zero_fraction(&cell.text()), false),
            ColumnEncoding::Commonest { .. } => mark(without_zero_fraction(&cell.text()), true),
            ColumnEncoding::Tags { has_other, .. } => {
                for_each_item(cell, self.feature.separator, |item| mark(item, *has_other))?;
            }
            ColumnEncoding::Words { width } => mark_words(&cell.text(), &mut out[..*width]),
            ColumnEncoding::List { fill } => {
                if !read_list(cell, list) || list.len() != fill.len() {
                    return Err(format!("is not a list of {} numbers", fill.len()));
                }
                counts.empty += u64::from(list.iter().any(|item| item.is_nan()));
                for ((out, &item), &fill) in out.iter_mut().zip(&*list).zip(fill) {
                    *out = if item.is_nan() { fill } else { item };
                }
            }
            _ => out[0] = self.number(cell).ok_or("is not a number")? as f32,
        }
        Ok(())
    }

    fn number(&self, cell: Cell<'_>) -> Option<f64> {
        let Feature { reading, clock, stored, .. } = self.feature;
        let written = reading.value(cell)?;
        let number = clock.map_or(Some(written), |clock| clock.days(written))?;
        Some(stored.transform.map_or(number, |transform| transform.apply(number)))
    }
}

/// Stored models rest on this: the words, their letter case and the hash must not change.
fn mark_words(text: &str, out: &mut [f32]) {
    for word in text.to_lowercase().unicode_words() {
        let place = xxh3_64(word.as_bytes()).checked_rem(out.len() as u64);
        place.into_iter().for_each(|place| out[place as usize] = 1.0);
    }
}
