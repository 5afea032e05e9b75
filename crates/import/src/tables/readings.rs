//! Which way of reading numbers and times fits all cells of a column.

use super::Decimal;
use super::clock::Clock;
use super::profile::Profile;
use super::request::Request;
use super::rows::NodeRows;
use super::schema::Schema;
use super::table::Table;
use super::values::Reading;
use crate::{Error, Result, invalid};

pub(super) struct Readings<'a> {
    table: &'a Table,
    schema: &'a Schema,
    /// Whether the user has said what the decimal mark is.
    is_given: bool,
    own: Marks,
    /// The joined table may come from another program.
    joined: Marks,
}

/// What one file shows of its decimal mark.
#[derive(Clone, Copy)]
struct Marks {
    /// What the user has said, or else what its columns agree on.
    decimal: Option<Reading>,
    /// Semicolons hint at a land of decimal commas.
    is_between_semicolons: bool,
}

impl Marks {
    fn of<'a>(
        table: &Table,
        given: Option<Decimal>,
        profiles: impl Iterator<Item = &'a Profile> + Clone,
    ) -> Self {
        let only = |own: usize| {
            profiles.clone().any(|it| {
                it.tallies[own].count == it.filled && it.tallies[1 - own].count < it.filled
            })
        };
        let decimal = match (given, only(0), only(1)) {
            (Some(Decimal::Comma), ..) | (None, false, true) => Some(Reading::Comma),
            (Some(_), ..) | (None, true, false) => Some(Reading::Point),
            _ => None,
        };
        Self { decimal, is_between_semicolons: table.format.delimiter == Some(b';') }
    }
}

impl<'a> Readings<'a> {
    pub fn new<'b>(
        rows: &'a NodeRows,
        request: &Request<'a>,
        profiles: impl Iterator<Item = &'b Profile> + Clone,
    ) -> Self {
        let table = &rows.table;
        let given = request.spec.decimal;
        let marks = |file: &Table, is_joined: bool| {
            let own = profiles.clone().filter(move |it| table.is_joined(it.column) == is_joined);
            Marks::of(file, given, own)
        };
        let own = marks(table, false);
        let joined = rows.joined.as_ref().map_or(own, |joined| marks(&joined.table, true));
        Self { table, schema: request.schema, is_given: given.is_some(), own, joined }
    }

    /// For a table of which only one column holds numbers or times.
    pub fn of_column(table: &'a Table, schema: &'a Schema, profile: &Profile) -> Self {
        let own = Marks::of(table, None, std::iter::once(profile));
        Self { table, schema, is_given: false, own, joined: own }
    }

    fn marks(&self, column: usize) -> Marks {
        if self.table.is_joined(column) { self.joined } else { self.own }
    }

    /// Whether `1,5` is likely to be a number in `column`.
    pub fn has_decimal_commas(&self, column: usize) -> bool {
        let marks = self.marks(column);
        marks.decimal.map_or(marks.is_between_semicolons, |reading| reading == Reading::Comma)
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
        let marks = self.marks(profile.column);
        let reading = match (marks.decimal, &profile.ambiguous[0]) {
            (Some(given), _) if self.is_given => given,
            _ if !fits(point) || !fits(comma) => likelier,
            (Some(agreed), _) => agreed,
            // 1.234 is a fraction, unless semicolons hint at a land of decimal commas.
            (None, Some(cell)) if cell.contains(',') || marks.is_between_semicolons => {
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

    /// The reading of a column of labels that must all be numbers.
    pub fn amount_reading(&self, profile: &Profile) -> Result<Reading> {
        if profile.readable[0] < profile.filled {
            let likelier = usize::from(profile.tallies[1].count > profile.tallies[0].count);
            return Err(self.no_amount(
                profile,
                profile.tallies[likelier].failure.as_ref(),
                "a number",
            ));
        }
        self.number_reading(profile)
    }

    /// Refuses a column of labels unless all are lists of one length.
    pub fn check_amount_lists(&self, profile: &Profile) -> Result<()> {
        match &profile.lists.failure {
            Some(cell) => Err(self.no_amount(profile, Some(cell), "a list of numbers")),
            None => self.check_lists(profile),
        }
    }

    fn no_amount(&self, profile: &Profile, evidence: Option<&String>, what: &str) -> Error {
        let flag = self.schema.flag("unlabelled");
        let problem =
            format!("is not {what}, as these labels must be; mend it, or name it with {flag}");
        self.error(profile, evidence, &problem)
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
