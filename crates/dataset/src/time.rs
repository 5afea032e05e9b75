//! Times, and the lengths of time between them.

use jiff::civil::{self, DateTime};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

/// A time or a length of time, in millionths of the unit of its [`TimeScale`]. Times are whole
/// numbers, so that two which are a second apart stay distinct however large they are.
pub type Time = i64;

/// One second, or one step.
pub const TIME_UNIT: Time = 1_000_000;
/// One day of a calendar.
pub const DAY: Time = 86_400 * TIME_UNIT;
/// The time of what has no time, and is there from the start.
pub const ALWAYS: Time = Time::MIN;
/// The time of a row whose time is missing, which no example sees.
pub const NEVER: Time = Time::MAX;
/// No other time is further from zero. The sum or the difference of any two still fits a [`Time`].
pub const MAX_TIME: Time = 1 << 61;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// What the times of a data set count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeScale {
    /// Seconds since 1970, in UTC.
    Calendar,
    /// The user's own numbers, such as years or the steps of a simulation.
    Steps,
}

impl TimeScale {
    /// `time` as the user would write it.
    pub fn show(self, time: Time) -> String {
        let date = EPOCH.checked_add(SignedDuration::from_micros(time)).ok();
        match date.filter(|_| self == Self::Calendar) {
            Some(date) if date.time() == civil::Time::midnight() => date.date().to_string(),
            Some(date) => date.to_string(),
            None => in_units(time),
        }
    }

    /// A length of time, as [`read_length`](Self::read_length) takes it.
    pub fn show_length(self, length: Time) -> String {
        if self == Self::Steps {
            return in_units(length);
        }
        let units = [(DAY, "d"), (DAY / 24, "h"), (60 * TIME_UNIT, "min")];
        match units.into_iter().find(|(unit, _)| length % unit == 0) {
            Some((unit, name)) => format!("{}{name}", length / unit),
            None => in_units(length) + "s",
        }
    }

    /// Reads a length of time above zero, such as `60d`; or says what is expected.
    pub fn read_length(self, text: &str) -> Result<Time, &'static str> {
        let in_calendar = || {
            let span: Span = text.trim().parse().ok()?;
            let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            Time::try_from(length.as_micros()).ok()
        };
        let in_steps = || time_of_number(text.trim().parse().ok()?);
        let (length, expected) = match self {
            Self::Calendar => {
                (in_calendar(), "a length of time in weeks or less, such as 60d or 12h")
            }
            Self::Steps => (in_steps(), "a number above 0, since the times are plain numbers"),
        };
        length.filter(|length| (1..=MAX_TIME).contains(length)).ok_or(expected)
    }
}

/// The time that is `number` units from zero, unless that is beyond [`MAX_TIME`].
pub fn time_of_number(number: f64) -> Option<Time> {
    // Apart from its fraction, a whole number stays exact.
    let whole = (number.trunc() as Time).checked_mul(TIME_UNIT)?;
    let time = whole.checked_add((number.fract() * TIME_UNIT as f64).round() as Time)?;
    (number.is_finite() && time.unsigned_abs() <= MAX_TIME as u64).then_some(time)
}

fn in_units(time: Time) -> String {
    match time % TIME_UNIT {
        0 => (time / TIME_UNIT).to_string(),
        _ => (time as f64 / TIME_UNIT as f64).to_string(),
    }
}

/// The earliest and the latest of some times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Period {
    pub first: Time,
    pub last: Time,
}

impl Period {
    /// That of `times`, but for [`ALWAYS`] and [`NEVER`]. It is `None` if there are no others.
    pub fn of(times: impl IntoIterator<Item = Time>) -> Option<Self> {
        let real = times.into_iter().filter(|&time| time != ALWAYS && time != NEVER);
        real.map(|time| Self { first: time, last: time }).reduce(Self::joined)
    }

    /// The shortest that holds both.
    pub fn joined(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Such as "2020-01-01 to 2020-12-31".
    pub fn show(self, scale: TimeScale) -> String {
        match self.first == self.last {
            true => scale.show(self.first),
            false => format!("{} to {}", scale.show(self.first), scale.show(self.last)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TimeScale::{Calendar, Steps};
    use super::*;

    #[test]
    fn a_length_is_read_as_it_is_shown() {
        for text in ["60d", "36h", "90min", "1.5s"] {
            assert_eq!(Calendar.show_length(Calendar.read_length(text).unwrap()), text);
        }
        assert_eq!(Calendar.read_length("60 days"), Ok(60 * DAY));
        assert_eq!(Calendar.read_length("2w"), Ok(14 * DAY));
        assert_eq!(Steps.read_length("2.5").map(|it| Steps.show_length(it)).unwrap(), "2.5");
    }

    #[test]
    fn a_length_that_varies_or_is_not_above_zero_is_refused() {
        for text in ["1mo", "1y", "0d", "-3d", "60", ""] {
            assert!(Calendar.read_length(text).is_err(), "{text}");
        }
        for text in ["60d", "0", "nan", "inf", "1e30"] {
            assert!(Steps.read_length(text).is_err(), "{text}");
        }
    }

    #[test]
    fn midnight_is_shown_as_its_day() {
        let new_year = 1_262_304_000 * TIME_UNIT;
        assert_eq!(Calendar.show(new_year), "2010-01-01");
        assert_eq!(Calendar.show(new_year + 60 * TIME_UNIT), "2010-01-01T00:01:00");
        assert_eq!(Steps.show(2018 * TIME_UNIT), "2018");
    }
}
