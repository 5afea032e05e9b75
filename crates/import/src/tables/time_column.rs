//! The column that says when each row came to be.

use graphmill_dataset::{DAY, NEVER, Time, TimeScale, time_of_number};
use jiff::tz::Offset;
use rayon::prelude::*;

use super::batch::Cell;
use super::clock::Clock;
use super::moment::Moment;
use super::nodes::Nodes;
use super::rows::Row;
use super::values::is_missing;
use crate::builder::Builder;
use crate::times::{NumberedTimes, RowTimes};
use crate::{Error, Result, invalid, shown};

const EXPECTED: &str = "write 2024-12-31, 2024-12-31 23:59:00 or a number";
const AMBIGUOUS: &str = "may have the day or the month first; write dates as 2024-12-31";
/// A number and its time, with room to grow.
const BYTES_PER_ROW: u64 = 32;

/// What one cell says.
#[derive(Clone, Copy)]
enum Written {
    Nothing,
    Number(f64),
    /// With the day first, and with the month first. At least one is there.
    Date([Option<Moment>; 2]),
    Unreadable,
}

impl Written {
    fn of(cell: Cell<'_>) -> Self {
        let text = match cell {
            Cell::Text(text) if is_missing(text) => return Self::Nothing,
            Cell::Text(text) => text.trim(),
            Cell::Number(number) if number.is_nan() => return Self::Nothing,
            Cell::Number(number) => return Self::Number(number),
            Cell::List(_) => return Self::Unreadable,
        };
        if let Ok(number) = text.parse::<f64>() {
            return if number.is_finite() { Self::Number(number) } else { Self::Unreadable };
        }
        let in_either_order = || [true, false].map(|is_day_first| Moment::read(text, is_day_first));
        match Moment::read_iso(text).map_or_else(in_either_order, |it| [Some(it); 2]) {
            [None, None] => Self::Unreadable,
            moments => Self::Date(moments),
        }
    }
}

/// Reads one time that the user has typed. The error is the end of a sentence on it.
pub fn read_time(text: &str, scale: TimeScale) -> Result<Time, String> {
    let time = match (Written::of(Cell::Text(text)), scale) {
        (Written::Number(number), TimeScale::Steps) => time_of_number(number),
        (_, TimeScale::Steps) => None,
        (Written::Number(number), _) => {
            Clock::Digits.time(number).or_else(|| Clock::unix_for(number)?.time(number))
        }
        (Written::Date([Some(one), Some(other)]), _) if one != other => {
            return Err(AMBIGUOUS.into());
        }
        (Written::Date([one, other]), _) => one.or(other).map(Moment::time),
        _ => None,
    };
    time.ok_or_else(|| match scale {
        TimeScale::Steps => "is not a number, as the times of the data are".into(),
        TimeScale::Calendar => "is not a time; write 2024-12-31 or 2024-12-31T23:59:00".into(),
    })
}

/// The cells so far. They are all numbers, or all dates.
#[derive(Default)]
struct Cells {
    rows: usize,
    numbers: Vec<f64>,
    /// With the day first, unless a cell rules that out.
    times: Vec<Time>,
    /// The rows that have another time if the month comes first.
    month_first: Vec<(usize, Time)>,
    /// The first of those, in words.
    ambiguous: Option<String>,
    /// For each order, the first cell that rules it out.
    against: [Option<String>; 2],
    /// The first date, and whether it has a zone.
    first_date: Option<(String, bool)>,
    has_local_offsets: bool,
}

impl Cells {
    /// `place` says where the cell is and what it holds. An error is the end of a sentence on it.
    fn add(&mut self, written: Written, place: impl Fn() -> String) -> Result<(), String> {
        match written {
            Written::Nothing => {}
            Written::Number(number) if self.times.is_empty() => {
                self.numbers.resize(self.rows, f64::NAN);
                self.numbers.push(number);
            }
            Written::Date(moments) if self.numbers.is_empty() => self.add_date(moments, place)?,
            Written::Unreadable => return Err(format!("is not a time; {EXPECTED}")),
            Written::Number(_) => {
                return Err("is a number, and the times before it are dates".into());
            }
            Written::Date(_) => return Err("is a date, and the times before it are numbers".into()),
        }
        self.rows += 1;
        Ok(())
    }

    fn add_date(
        &mut self,
        moments: [Option<Moment>; 2],
        place: impl Fn() -> String,
    ) -> Result<(), String> {
        let moment = moments[0].or(moments[1]).expect("a date has a reading");
        let (first, has_zone) =
            self.first_date.get_or_insert_with(|| (place(), moment.zone.is_some()));
        if moment.zone.is_some() != *has_zone {
            let (own, other) = if *has_zone { ("no", "one") } else { ("a", "none") };
            return Err(format!(
                "has {own} time zone, and {first} has {other}; give all times their zone, or write \
                 all in UTC"
            ));
        }
        self.has_local_offsets |= moment.zone.is_some_and(|zone| zone != Offset::UTC);
        if let Some(order) = moments.iter().position(Option::is_none) {
            if let Some(other) = &self.against[1 - order] {
                return Err(format!("has its day and month in another order than {other}"));
            }
            self.against[order].get_or_insert_with(&place);
        }
        if let Some(other) = moments[1].filter(|&other| other != moment) {
            self.month_first.push((self.rows, other.time()));
            self.ambiguous.get_or_insert_with(&place);
        }
        self.times.resize(self.rows, NEVER);
        self.times.push(moment.time());
        Ok(())
    }
}

/// A column of times that has been read.
pub(super) struct TimeColumn {
    pub times: RowTimes,
    /// Its line in the summary.
    pub fate: String,
    pub zones: Zones,
}

/// What the times of a column say about their zone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zones {
    /// They are UTC, numbers or whole days.
    Plain,
    /// Some have an offset from UTC.
    Local,
    /// They tell the hour, and no zone.
    Unstated,
}

impl TimeColumn {
    pub fn read(nodes: &Nodes<'_>, column: usize, builder: &mut Builder<'_>) -> Result<Self> {
        let table = nodes.table();
        let (path, title) = (table.path_of(column), table.title(column));
        builder.budget().spare(u64::from(nodes.rows) * BYTES_PER_ROW, "holding the times")?;
        let mut cells = Cells::default();
        nodes.read_rows(&[column], builder, "reading times", |rows| {
            let written: Vec<_> =
                rows.par_iter().map(|row| Written::of(row.cell(column))).collect();
            rows.iter().zip(written).try_for_each(|(&row, written)| {
                let text = |row: Row<'_>| shown(&row.cell(column).text());
                let added =
                    cells.add(written, || format!("{} in {}", text(row), row.place(column)));
                added.map_err(|problem| {
                    row.error(column, format!("{} in {title} {problem}", text(row)))
                })
            })
        })?;

        let mut clock = None;
        let times = if cells.times.is_empty() {
            cells.numbers.resize(cells.rows, f64::NAN);
            let numbered = match NumberedTimes::of(&cells.numbers) {
                Ok(numbered) => numbered,
                Err(row) => return Err(unfit_number(nodes, column, row, builder)),
            };
            clock = numbered.clock;
            numbered.times
        } else {
            if let (Some(cell), [None, None]) = (&cells.ambiguous, &cells.against) {
                return Err(invalid(path, format!("in {title}, {cell} {AMBIGUOUS}")));
            }
            if cells.against[0].is_some() {
                cells.month_first.iter().for_each(|&(row, time)| cells.times[row] = time);
            }
            cells.times.resize(cells.rows, NEVER);
            RowTimes { values: cells.times, scale: Some(TimeScale::Calendar) }
        };
        if times.scale.is_none() && cells.rows > 0 {
            return Err(invalid(path, format!("{title} has no time at all")));
        }
        builder.agree_on_scale(&times, path)?;

        let has_hours = || times.values.iter().any(|&time| time != NEVER && time % DAY != 0);
        let zones = match cells.first_date {
            _ if cells.has_local_offsets => Zones::Local,
            Some((_, false)) if has_hours() => Zones::Unstated,
            _ => Zones::Plain,
        };
        Ok(Self { fate: describe(&times, clock), times, zones })
    }
}

/// The error for the number in `row`, which takes another pass to find in its file.
fn unfit_number(nodes: &Nodes<'_>, column: usize, mut row: usize, builder: &Builder<'_>) -> Error {
    let read = nodes.read_rows(&[column], builder, "reading times", |rows| {
        let Some(found) = rows.get(row) else {
            row -= rows.len();
            return Ok(());
        };
        let (cell, title) = (shown(&found.cell(column).text()), nodes.table().title(column));
        Err(found.error(column, format!("{cell} in {title} is not a time, as the others are")))
    });
    read.err().unwrap_or_else(|| nodes.table().changed())
}

fn describe(times: &RowTimes, clock: Option<Clock>) -> String {
    let Some((period, scale)) = times.period().zip(times.scale) else { return "the time".into() };
    let mut text = format!("the time: {}", period.show(scale));
    text.extend(clock.map(|clock| format!(", from {}", clock.name())));
    let known = times.values.iter().filter(|&&time| time != NEVER);
    let backwards =
        known.clone().zip(known.clone().skip(1)).filter(|(before, time)| time < before).count();
    text.extend((backwards > 0).then(|| format!("; {backwards} rows are out of order")));
    let empty = times.values.len() - known.count();
    text.extend((empty > 0).then(|| format!("; {empty} empty, and no example sees those rows")));
    text
}
