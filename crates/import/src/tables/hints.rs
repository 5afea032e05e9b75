//! The options that would make more of a column than import does unasked.

use graphmill_dataset::{Column, ColumnEncoding};

use super::clock::Clock;
use super::feature::Feature;
use super::profile::Profile;
use super::schema::Schema;
use crate::FeatureDtype;

/// Amounts have a long tail if their mean is this many times their typical size.
const SKEW: f64 = 3.0;
/// Empty cells are worth a mark from one in this many on.
const RARE_GAPS: u64 = 20;
/// Cells are lists if one in this many looks like one.
const RARE_LISTS: u64 = 10;
/// Rounding has cost a column its signal if it leaves room for fewer values than this.
const FEW_LEVELS: f64 = 16.0;

/// About one column.
#[derive(Clone, Copy)]
pub(super) struct Hints<'a> {
    pub profile: &'a Profile,
    pub schema: &'a Schema,
}

impl Hints<'_> {
    fn are_lists(self) -> bool {
        let signs = &self.profile.list_signs;
        signs.are_index_lists() || RARE_LISTS * signs.like_lists > self.profile.filled
    }

    /// Without the user's word, every number must be a likely time.
    fn clock(self) -> Option<Clock> {
        let clock = self.profile.clock()?;
        let tally = &self.profile.tallies[0];
        let fits = |number: f64| Clock::unix_for(number) == Some(clock);
        (clock == Clock::Digits || (fits(tally.least) && fits(tally.greatest))).then_some(clock)
    }

    fn times(self) -> Option<String> {
        Some(format!("{} reads them as {}", self.schema.flag("times"), self.clock()?.name()))
    }

    /// For cells that are lists or sentences.
    fn parts(self) -> Option<String> {
        if self.are_lists() {
            Some(self.for_lists())
        } else if 2 * self.profile.phrases > self.profile.filled {
            Some(format!("{} takes its words", self.schema.flag("text")))
        } else {
            None
        }
    }

    pub fn for_lists(self) -> String {
        format!("{} takes the items of its lists", self.schema.flag("lists"))
    }

    pub fn for_unique_numbers(self) -> String {
        let mut advice = format!("{} takes them", self.schema.flag("numbers"));
        advice.extend(self.times().map(|times| format!("; {times}")));
        advice
    }

    pub fn for_unique_text(self) -> String {
        self.parts().unwrap_or_else(|| format!("{} takes it", self.schema.flag("categories")))
    }

    pub fn for_ragged_lists(self) -> String {
        format!("{} takes their items as indices", self.schema.flag("lists"))
    }

    pub fn for_many_categories(self, can_take_all: bool) -> String {
        let mut advice = format!("{} takes the commonest", self.schema.flag("commonest"));
        advice
            .extend(can_take_all.then(|| format!(", and {} all", self.schema.flag("categories"))));
        advice.extend(self.parts().map(|parts| format!("; {parts}")));
        advice
    }

    /// What follows the description of a column that is used, in brackets.
    pub fn for_feature(self, stored: &Column) -> String {
        let Profile { rows, filled, magnitudes, tallies, .. } = self.profile;
        let mut advice = Vec::new();
        match stored.encoding {
            ColumnEncoding::Number { .. } if stored.transform.is_none() => {
                let is_skewed = tallies[0].least >= 0.0
                    && magnitudes.sizes.mean() > SKEW * magnitudes.typical();
                let skewed = || format!("{} suits its long tail", self.schema.flag("skewed"));
                // A model that reads each example's past damps long tails itself.
                let is_skewed = is_skewed && !self.schema.has_times();
                advice.extend(self.times().or_else(|| is_skewed.then(skewed)));
            }
            ColumnEncoding::Categories { .. } if self.are_lists() => advice.extend(self.parts()),
            _ => {}
        }
        let has_gaps = RARE_GAPS * (rows - filled) >= *rows;
        if has_gaps && stored.encoding.is_numeric() && !stored.marks_missing {
            advice.push(format!("{} flags them", self.schema.flag("mark-missing")));
        }
        if advice.is_empty() { String::new() } else { format!(" ({})", advice.join("; ")) }
    }

    /// The rest of a warning, if storing `feature` makes most of its different values equal.
    pub fn of_rounding(self, feature: &Feature, dtype: FeatureDtype) -> Option<String> {
        let all = &self.profile.tallies[feature.reading as usize];
        let large = &self.profile.magnitudes.sizes;
        // A few cells of 0, 1 or -1 must not hide that all others are flattened.
        let has_few_small = all.least >= -1.0 && (all.count / 2..all.count).contains(&large.count);
        let (tally, small_values) = if has_few_small { (large, 3) } else { (all, 0) };
        let distinct = self.profile.distinct().saturating_sub(small_values);
        let is_scalar =
            feature.stored.encoding.width() == 1 && feature.stored.encoding.is_numeric();
        if !is_scalar || feature.stored.transform.is_some() || tally.least >= tally.greatest {
            return None;
        }
        let stored = |number: f64| feature.clock.map_or(Some(number), |clock| clock.days(number));
        let (least, greatest) = (stored(tally.least)?, stored(tally.greatest)?);
        let fraction_bits = match dtype {
            FeatureDtype::F32 => 23.0,
            FeatureDtype::F16 => 10.0,
            FeatureDtype::Bf16 => 7.0,
        };
        let step = (least.abs().max(greatest.abs()).log2().floor() - fraction_bits).exp2();
        let levels = ((greatest - least) / step).floor() + 1.0;
        (levels < FEW_LEVELS && distinct as f64 > levels).then(|| {
            format!(
                "has values so close for their size that {dtype} makes most of them equal; \
                 {} stores their distances from the mean",
                self.schema.flag("center")
            )
        })
    }
}
