//! What a column is made into, from its profile.

use graphmill_dataset::{ColumnEncoding, MAX_WIDTH};

use super::profile::Profile;
use super::schema::Schema;
use super::table::Table;
use super::values::Reading;
use super::{Decimal, names};
use crate::{Error, Result, invalid};

/// Text with more distinct values is left out, unless the user asks for it.
pub(super) const MAX_CATEGORIES: usize = 256;
pub(super) const MAX_ASKED_CATEGORIES: usize = 1 << 16;
/// Fewer rows than this may well all differ without being a key.
const FEW_ROWS: u64 = 50;
const FEW_VALUES: u64 = 12;

/// What the user has said about a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wish<'a> {
    None,
    Feature,
    Number,
    Category,
    /// As an earlier data set has it.
    Like(&'a ColumnEncoding),
}

impl Wish<'_> {
    pub fn most_categories(self) -> usize {
        if matches!(self, Self::Feature | Self::Category) {
            MAX_ASKED_CATEGORIES
        } else {
            MAX_CATEGORIES
        }
    }
}

pub(super) enum Choice {
    Use(ColumnEncoding, Reading),
    /// With the reason.
    Leave(String),
}

pub(super) struct Chooser<'a> {
    table: &'a Table,
    schema: &'a Schema,
    /// What the user has said, or else what the table's columns agree on.
    decimal: Option<Reading>,
    is_given: bool,
}

impl<'a> Chooser<'a> {
    pub fn new(
        table: &'a Table,
        schema: &'a Schema,
        given: Option<Decimal>,
        profiles: &[Profile],
    ) -> Self {
        let only = |own: usize| {
            profiles.iter().any(|it| {
                it.tallies[own].count == it.filled && it.tallies[1 - own].count < it.filled
            })
        };
        let decimal = match (given, only(0), only(1)) {
            (Some(Decimal::Comma), ..) | (None, false, true) => Some(Reading::Comma),
            (Some(_), ..) | (None, true, false) => Some(Reading::Point),
            _ => None,
        };
        Self { table, schema, decimal, is_given: given.is_some() }
    }

    fn error(&self, profile: &Profile, evidence: Option<&String>, problem: &str) -> Error {
        let (evidence, title) =
            (evidence.map_or("a cell", String::as_str), self.table.title(profile.column));
        invalid(&self.table.path, format!("{evidence} in {title} {problem}"))
    }

    /// The error for a column of which some cells are not `what` the others are.
    fn mixed(&self, profile: &Profile, evidence: Option<&String>, what: &str) -> Error {
        let [categories, ignore] = ["categories", "ignore"].map(|key| self.schema.flag(key));
        self.error(
            profile,
            evidence,
            &format!("is not {what}; mend it, or give the column to {categories} or {ignore}"),
        )
    }

    /// The reading under which every cell is a number.
    pub fn number_reading(&self, profile: &Profile) -> Result<Reading> {
        let fits = |reading: Reading| profile.tallies[reading as usize].count == profile.filled;
        let [point, comma] = [Reading::Point, Reading::Comma];
        let likelier =
            if profile.tallies[0].count >= profile.tallies[1].count { point } else { comma };
        let reading = match (self.decimal, &profile.ambiguous[0]) {
            (Some(given), _) if self.is_given => given,
            _ if !fits(point) || !fits(comma) => likelier,
            (Some(agreed), _) => agreed,
            // 1.234 is a fraction, unless semicolons hint at a land of decimal commas.
            (None, Some(cell))
                if cell.contains(',') || self.table.format.delimiter == Some(b';') =>
            {
                let flag = self.schema.flag("decimal");
                let problem =
                    format!("may have a fraction or thousands; set {flag} to point or comma");
                return Err(self.error(profile, Some(cell), &problem));
            }
            (None, _) => point,
        };
        let failure = profile.tallies[reading as usize].failure.as_ref();
        if fits(reading) {
            Ok(reading)
        } else {
            Err(self.mixed(profile, failure, "a number like the others"))
        }
    }

    /// The reading under which every cell is a time.
    pub fn time_reading(&self, profile: &Profile) -> Result<Reading> {
        let [day, month] = [&profile.tallies[2], &profile.tallies[3]];
        match (day.count == profile.filled, month.count == profile.filled, &profile.ambiguous[1]) {
            (true, true, Some(cell)) => Err(self.error(
                profile,
                Some(cell),
                "may have the day or the month first; write dates as 2024-12-31",
            )),
            (true, ..) => Ok(Reading::DayFirst),
            (_, true, _) => Ok(Reading::MonthFirst),
            _ => {
                let likelier = if day.count >= month.count { day } else { month };
                Err(self.mixed(profile, likelier.failure.as_ref(), "a date such as 2024-12-31"))
            }
        }
    }

    /// The reading of a column that a split follows.
    pub fn order_reading(&self, profile: &Profile) -> Result<Reading> {
        let [numbers, times] = profile.readable;
        if numbers.max(times) < profile.filled {
            let cell = profile.tallies[if numbers > times { 0 } else { 2 }].failure.as_ref();
            return Err(self.error(
                profile,
                cell,
                "cannot order a split: it is not a number, or a date such as 2024-12-31",
            ));
        }
        if numbers > times { self.number_reading(profile) } else { self.time_reading(profile) }
    }

    fn check_lists(&self, profile: &Profile) -> Result<()> {
        match (&profile.lists.failure, &profile.ragged) {
            (Some(cell), _) => Err(self.mixed(profile, Some(cell), "a list of numbers")),
            (_, Some(cell)) => {
                Err(self.error(profile, Some(cell), "as it must be to fit the others"))
            }
            _ => Ok(()),
        }
    }

    pub fn choose(&self, profile: &Profile, wish: Wish<'_>) -> Result<Choice> {
        let Profile { filled, readable: [numbers, times], .. } = *profile;
        let mean = |reading: Reading| {
            (profile.tallies[reading as usize].sum / filled.max(1) as f64) as f32
        };
        let number = || {
            self.number_reading(profile)
                .map(|it| Choice::Use(ColumnEncoding::Number { fill: mean(it) }, it))
        };
        let most = |count: u64| 10 * count >= 9 * filled;
        let name = &self.table.names[profile.column];
        match wish {
            Wish::Like(encoding) => return self.like(profile, encoding),
            Wish::Number => return number(),
            Wish::Category => return self.categories(profile, wish),
            _ if filled == 0 => return self.leave(profile, wish, "it is empty".into()),
            _ => {}
        }
        let are_whole = profile.whole.0 == filled;
        if wish == Wish::None && are_whole && !names::is_amount(name) && looks_like_a_key(profile) {
            let flag = self.schema.flag("numbers");
            return Ok(Choice::Leave(format!(
                "nearly unique whole numbers, like a key ({flag} takes them)"
            )));
        }
        if wish == Wish::None && names::is_key(name, are_whole || numbers < filled) {
            return self.categories(profile, wish);
        }
        if profile.lists.count == filled && numbers < filled {
            let fill: Vec<_> = profile
                .items
                .iter()
                .map(|&(sum, count)| (sum / count.max(1) as f64) as f32)
                .collect();
            return match &profile.ragged {
                Some(cell) => {
                    self.leave(profile, wish, format!("its lists differ in length ({cell})"))
                }
                None if !(1..=MAX_WIDTH).contains(&fill.len()) => {
                    self.leave(profile, wish, "its lists are empty or huge".into())
                }
                None => Ok(Choice::Use(ColumnEncoding::List { fill }, Reading::Point)),
            };
        }
        // A few values such as 1, 2, 3 and "4+" are categories; many are numbers with a flaw.
        if most(numbers) || (2 * numbers > filled && profile.distinct() > FEW_VALUES) {
            number()
        } else if most(times) {
            match self.time_reading(profile) {
                Err(_) if times == filled => self.leave(
                    profile,
                    wish,
                    "its dates may have the day or the month first".into(),
                ),
                reading => {
                    reading.map(|it| Choice::Use(ColumnEncoding::Time { fill: mean(it) }, it))
                }
            }
        } else if most(profile.lists.count) {
            Err(self.mixed(profile, profile.lists.failure.as_ref(), "a list of numbers"))
        } else {
            self.categories(profile, wish)
        }
    }

    /// A column that the user has asked for cannot just be left out.
    fn leave(&self, profile: &Profile, wish: Wish<'_>, reason: String) -> Result<Choice> {
        match wish {
            Wish::None => Ok(Choice::Leave(reason)),
            _ => Err(invalid(
                &self.table.path,
                format!("{} cannot be a feature: {reason}", self.table.title(profile.column)),
            )),
        }
    }

    fn categories(&self, profile: &Profile, wish: Wish<'_>) -> Result<Choice> {
        let (distinct, cells, flag) =
            (profile.distinct(), profile.rows - profile.nulls, self.schema.flag("categories"));
        let is_nearly_unique =
            if cells < FEW_ROWS { 10 * distinct >= 8 * cells } else { 2 * distinct > cells };
        let reason = match &profile.categories {
            _ if cells == 0 => "it is empty".into(),
            _ if is_nearly_unique && wish != Wish::Category => {
                format!("nearly unique, like a name or a key ({flag} takes it)")
            }
            Some(all) => {
                return Ok(Choice::Use(
                    ColumnEncoding::Categories { values: all.iter().cloned().collect() },
                    Reading::Point,
                ));
            }
            None if wish == Wish::None => {
                format!("over {MAX_CATEGORIES} different values ({flag} takes them)")
            }
            None => format!("it has over {MAX_ASKED_CATEGORIES} different values"),
        };
        self.leave(profile, wish, reason)
    }

    fn like(&self, profile: &Profile, encoding: &ColumnEncoding) -> Result<Choice> {
        let reading = match encoding {
            ColumnEncoding::Number { .. } => self.number_reading(profile)?,
            ColumnEncoding::Time { .. } => self.time_reading(profile)?,
            ColumnEncoding::List { .. } => self.check_lists(profile).map(|()| Reading::Point)?,
            _ => Reading::Point,
        };
        Ok(Choice::Use(encoding.clone(), reading))
    }
}

/// Whether a column of whole numbers names its rows, rather than measures them.
fn looks_like_a_key(profile: &Profile) -> bool {
    let (count, least, greatest) = profile.whole;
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
