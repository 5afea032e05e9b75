//! Which way of reading numbers and times fits all cells of a column.

use super::Decimal;
use super::clock::Clock;
use super::profile::Profile;
use super::schema::Schema;
use super::table::Table;
use super::values::Reading;
use crate::{Error, Result, invalid};

pub(super) struct Readings<'a> {
    table: &'a Table,
    schema: &'a Schema,
    /// What the user has said, or else what the table's columns agree on.
    decimal: Option<Reading>,
    is_given: bool,
}

impl<'a> Readings<'a> {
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

    /// Whether `1,5` is likely to be a number. Semicolons hint at a land of decimal commas.
    pub fn has_decimal_commas(&self) -> bool {
        match self.decimal {
            Some(reading) => reading == Reading::Comma,
            None => self.is_between_semicolons(),
        }
    }

    fn is_between_semicolons(&self) -> bool {
        self.table.format.delimiter == Some(b';')
    }

    fn error(&self, profile: &Profile, evidence: Option<&String>, problem: &str) -> Error {
        let (evidence, title) =
            (evidence.map_or("a cell", String::as_str), self.table.title(profile.column));
        invalid(self.table.path_of(profile.column), format!("{evidence} in {title} {problem}"))
    }

    /// The error for a column of which some cells are not `what` the others are.
    pub fn mixed(&self, profile: &Profile, evidence: Option<&String>, what: &str) -> Error {
        let other = if profile.list_signs.like_lists > 1 { "lists" } else { "categories" };
        let [other, ignore] = [other, "ignore"].map(|key| self.schema.flag(key));
        self.error(
            profile,
            evidence,
            &format!("is not {what}; mend it, or give the column to {other} or {ignore}"),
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
            (None, Some(cell)) if cell.contains(',') || self.is_between_semicolons() => {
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

    pub fn check_lists(&self, profile: &Profile) -> Result<()> {
        match (&profile.lists.failure, &profile.ragged) {
            (Some(cell), _) => Err(self.mixed(profile, Some(cell), "a list of numbers")),
            (_, Some(cell)) => {
                Err(self.error(profile, Some(cell), "as it must be to fit the others"))
            }
            _ => Ok(()),
        }
    }

    /// The way in which a column of numbers holds times.
    pub fn clock(&self, profile: &Profile) -> Result<Clock> {
        profile.clock().ok_or_else(|| {
            let problem = "is neither a date such as 20241231 nor a Unix time of 1971 to 2200";
            self.error(profile, profile.digit_dates.failure.as_ref(), problem)
        })
    }
}
