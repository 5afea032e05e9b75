//! What a column is made into, from its profile.

use graphmill_dataset::{Column, ColumnEncoding, MAX_WIDTH, Transform};

use super::clock::Clock;
use super::feature::Feature;
use super::heading::Declared;
use super::hints::Hints;
use super::names;
use super::profile::{Profile, Tally};
use super::readings::Readings;
use super::table::Table;
use super::values::Reading;
use super::wish::{Candidate, MAX_ASKED_CATEGORIES, Scale, Wish};
use crate::{Error, Result, invalid};

/// Fewer rows than this may well all differ without being a key.
const FEW_ROWS: u64 = 50;
const FEW_VALUES: u64 = 12;
/// Numbers with commas in fewer than one cell of this many are numbers with a flaw, and no lists.
const RARE_LISTS: u64 = 20;

pub(super) enum Choice {
    Use(Feature),
    /// With the reason.
    Leave(String),
}

/// Decides on one column.
pub(super) struct Chooser<'a> {
    pub table: &'a Table,
    pub readings: &'a Readings<'a>,
    pub hints: Hints<'a>,
    pub profile: &'a Profile,
    pub candidate: Candidate<'a>,
    /// The number of features that free text becomes.
    pub text_width: usize,
    /// Whether empty cells among numbers and dates get their flag unasked.
    pub marks_gaps: bool,
}

impl Chooser<'_> {
    /// The values of lists and of the commonest categories are left for a later pass to count.
    pub fn choose(&self) -> Result<Choice> {
        let Candidate { wish, scale, marks_missing, .. } = self.candidate;
        let mut feature = match wish {
            Wish::Like(earlier) => return self.like(earlier).map(Choice::Use),
            Wish::Number => self.number()?,
            _ if self.profile.rows == self.profile.nulls => {
                return self.leave("it is empty".into());
            }
            Wish::Time => self.time()?,
            Wish::Commonest => self.feature(ColumnEncoding::Commonest { values: Vec::new() }),
            Wish::Lists => self.tags(),
            Wish::Text => self.feature(ColumnEncoding::Words { width: self.text_width }),
            Wish::None | Wish::Feature | Wish::Category => match self.by_cells()? {
                Choice::Use(feature) => feature,
                left => return Ok(left),
            },
        };
        let has_gaps =
            feature.stored.encoding.is_numeric() && self.profile.filled < self.profile.rows;
        feature.stored.marks_missing = marks_missing || (self.marks_gaps && has_gaps);
        let (has_scale, can_be_marked) = match feature.stored.encoding {
            ColumnEncoding::Number { .. } => (true, true),
            ColumnEncoding::Time { .. } => (scale != Some(Scale::Log), true),
            ColumnEncoding::List { .. } => (false, true),
            _ => (false, false),
        };
        if scale.is_some() && !has_scale {
            return Err(self.refusal("it does not hold amounts, so it has no scale to change"));
        }
        if marks_missing && !can_be_marked {
            return Err(self.refusal(
                "it does not hold numbers but categories, whose empty cells need no mark",
            ));
        }
        feature.hint = self.hints.for_feature(&feature.stored);
        Ok(Choice::Use(feature))
    }

    fn feature(&self, encoding: ColumnEncoding) -> Feature {
        let column = self.profile.column;
        let stored = Column::new(self.table.names[column].clone(), encoding);
        let separator = match stored.encoding {
            ColumnEncoding::Tags { separator: Some(separator), .. } => separator,
            _ => self.profile.list_signs.separator(),
        };
        Feature {
            column,
            reading: Reading::Point,
            clock: None,
            separator,
            stored,
            hint: String::new(),
        }
    }

    /// A number or a time, with the transform that is asked for, and its mean for empty cells.
    fn scalar(&self, encoding: fn(f32) -> ColumnEncoding, mean: f64, tally: &Tally) -> Feature {
        let (transform, fill) = match self.candidate.scale {
            None => (None, mean),
            Some(Scale::Log) => (Some(Transform::Log), tally.log_sum / tally.count.max(1) as f64),
            // An infinite cell is reported when it is encoded.
            Some(Scale::Center) => (mean.is_finite().then_some(Transform::Center(mean)), 0.0),
        };
        let mut feature = self.feature(encoding(fill as f32));
        feature.stored.transform = transform;
        feature
    }

    fn number(&self) -> Result<Feature> {
        let reading = self.readings.number_reading(self.profile)?;
        let tally = &self.profile.tallies[reading as usize];
        let encoding = |fill| ColumnEncoding::Number { fill };
        Ok(Feature { reading, ..self.scalar(encoding, tally.mean(), tally) })
    }

    fn time(&self) -> Result<Feature> {
        let [numbers, times] = self.profile.readable;
        let (reading, clock) = if numbers > times {
            (self.readings.number_reading(self.profile)?, Some(self.readings.clock(self.profile)?))
        } else {
            (self.readings.time_reading(self.profile)?, None)
        };
        let tally = &self.profile.tallies[reading as usize];
        let mean = match clock {
            Some(Clock::Digits) => self.profile.digit_dates.mean(),
            Some(unix) => unix.days(tally.mean()).unwrap_or_default(),
            None => tally.mean(),
        };
        let encoding = |fill| ColumnEncoding::Time { fill };
        Ok(Feature { reading, clock, ..self.scalar(encoding, mean, tally) })
    }

    fn tags(&self) -> Feature {
        let separator = self.profile.list_signs.found_separator();
        self.feature(ColumnEncoding::Tags { values: Vec::new(), separator, has_other: false })
    }

    /// The kind that suits the cells. Lists are only split unasked where the file says that they
    /// are lists, or where nothing else could be made of them.
    fn by_cells(&self) -> Result<Choice> {
        let Profile { column, filled, list_signs: signs, .. } = self.profile;
        if self.candidate.wish == Wish::Category {
            return self.categories();
        }
        if self.table.declares_lists(*column, signs.found_separator()) {
            return Ok(Choice::Use(self.tags()));
        }
        match (self.table.declared(*column), self.candidate.wish) {
            (Some(Declared::Category), _) if self.candidate.scale.is_none() => {
                return self.categories();
            }
            (Some(Declared::Duration), _) => return self.number().map(Choice::Use),
            (Some(Declared::TextLists), Wish::None) => {
                return self.leave(format!("it holds lists of text ({})", self.hints.for_lists()));
            }
            (Some(Declared::TextLists), _) => return Ok(Choice::Use(self.tags())),
            _ => {}
        }
        let are_index_lists = signs.are_index_lists()
            && signs.has_long_index_list
            && signs.index_lists > 1
            && RARE_LISTS * signs.index_lists >= *filled;
        // Lists of one length with a few that are not are vectors with a flaw.
        let are_vectors = self.profile.ragged.is_none() && 2 * self.profile.lists.count > *filled;
        match self.by_commonest_cells() {
            Err(_) if are_index_lists && !are_vectors => Ok(Choice::Use(self.tags())),
            choice => choice,
        }
    }

    fn by_commonest_cells(&self) -> Result<Choice> {
        let profile = self.profile;
        let Profile { filled, readable: [numbers, times], .. } = *profile;
        if filled == 0 {
            return self.leave("it is empty".into());
        }
        let name = &self.table.names[profile.column];
        let are_whole = profile.whole.count == filled;
        let may_be_key = !self.candidate.is_asked() && are_whole && !names::is_amount(name);
        if may_be_key && looks_like_a_key(profile) {
            let advice = self.hints.for_unique_numbers();
            return Ok(Choice::Leave(format!(
                "nearly unique whole numbers, like a key ({advice})"
            )));
        }
        // A mark for empty cells does not say that codes are amounts, as a scale does.
        let may_be_codes = self.candidate.wish == Wish::None && self.candidate.scale.is_none();
        if may_be_codes && names::is_key(name, are_whole || numbers < filled) {
            return self.categories();
        }
        if profile.lists.count == filled && numbers < filled {
            return self.vector();
        }
        let most = |count: u64| 10 * count >= 9 * filled;
        // A few values such as 1, 2, 3 and "4+" are categories; many are numbers with a flaw.
        if most(numbers) || (2 * numbers > filled && profile.distinct() > FEW_VALUES) {
            self.number().map(Choice::Use)
        } else if most(times) {
            match self.time() {
                Err(_) if times == filled => {
                    self.leave("its dates may have the day or the month first".into())
                }
                feature => feature.map(Choice::Use),
            }
        } else if most(profile.lists.count) {
            Err(self.readings.mixed(profile, profile.lists.failure.as_ref(), "a list of numbers"))
        } else {
            self.categories()
        }
    }

    fn vector(&self) -> Result<Choice> {
        let mean = |&(sum, count): &(f64, u64)| (sum / count.max(1) as f64) as f32;
        let fill: Vec<_> = self.profile.items.iter().map(mean).collect();
        match &self.profile.ragged {
            Some(cell) => {
                let advice = self.hints.for_ragged_lists();
                self.leave(format!("its lists differ in length ({cell}; {advice})"))
            }
            None if !(1..=MAX_WIDTH).contains(&fill.len()) => {
                self.leave("its lists are empty or huge".into())
            }
            None => Ok(Choice::Use(self.feature(ColumnEncoding::List { fill }))),
        }
    }

    fn categories(&self) -> Result<Choice> {
        let Profile { rows, nulls, column, .. } = *self.profile;
        let (distinct, cells) = (self.profile.distinct(), rows - nulls);
        let is_nearly_unique =
            if cells < FEW_ROWS { 10 * distinct >= 8 * cells } else { 2 * distinct > cells };
        let wish = self.candidate.wish;
        let is_meant =
            wish == Wish::Category || self.table.declared(column) == Some(Declared::Category);
        let reason = match &self.profile.categories {
            _ if cells == 0 => "it is empty".into(),
            _ if is_nearly_unique && !is_meant => {
                format!("nearly unique, like a name or a key ({})", self.hints.for_unique_text())
            }
            Some(all) => {
                let values = all.iter().cloned().collect();
                return Ok(Choice::Use(self.feature(ColumnEncoding::Categories { values })));
            }
            None => {
                let most = self.candidate.most_categories();
                let advice = self.hints.for_many_categories(most < MAX_ASKED_CATEGORIES);
                format!("over {most} different values ({advice})")
            }
        };
        self.leave(reason)
    }

    pub fn like(&self, earlier: &Column) -> Result<Feature> {
        let own = match earlier.encoding {
            ColumnEncoding::Number { .. } => self.number()?,
            ColumnEncoding::Time { .. } => self.time()?,
            ColumnEncoding::List { .. } => {
                self.readings.check_lists(self.profile)?;
                self.feature(earlier.encoding.clone())
            }
            _ => self.feature(earlier.encoding.clone()),
        };
        let stored = Column { name: own.stored.name.clone(), imputed: 0, ..earlier.clone() };
        Ok(Feature { stored, ..own })
    }

    /// A column that the user has asked for cannot just be left out.
    fn leave(&self, reason: String) -> Result<Choice> {
        if self.candidate.is_asked() {
            Err(self.refusal(&reason))
        } else {
            Ok(Choice::Leave(reason))
        }
    }

    fn refusal(&self, reason: &str) -> Error {
        let column = self.profile.column;
        let problem = format!("{} cannot be a feature: {reason}", self.table.title(column));
        invalid(self.table.path_of(column), problem)
    }
}

/// Whether a column of whole numbers names its rows, rather than measures them.
fn looks_like_a_key(profile: &Profile) -> bool {
    let Tally { count, least, greatest, .. } = profile.whole;
    match count {
        FEW_ROWS.. => 10 * profile.distinct() >= if least >= 1e8 { 5 } else { 9 } * count,
        // Row numbers, or numbers as long as account numbers are.
        3.. => {
            profile.distinct() == count
                && (greatest - least + 1.0 == count as f64 && count > 8 || least >= 1e5)
        }
        _ => false,
    }
}
