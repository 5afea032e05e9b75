//! Times that are written as numbers.

use graphmill_dataset::{MAX_TIME, time_of_number};
use jiff::civil::{Date, Time};

use super::moment::EPOCH;
use super::values::SECONDS_PER_DAY;

/// Unix times from 1971 to 2200. A thousand times the first is beyond the last, so the size of a
/// time tells its unit.
const LIKELY_SECONDS: std::ops::Range<f64> = 3.15e7..7.26e9;
const UNITS: [&str; 4] = ["seconds", "milliseconds", "microseconds", "nanoseconds"];

/// One way to read a number as a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    /// 20241231, 202412312359 or 20241231235959.
    Digits,
    /// Since 1970, in seconds divided this many times by 1,000.
    Unix(u8),
}

impl Clock {
    /// The Unix time whose unit makes a likely time of `typical`.
    pub fn unix_for(typical: f64) -> Option<Self> {
        let is_likely = |&unit: &u8| LIKELY_SECONDS.contains(&(typical / per_second(unit)));
        (0..UNITS.len() as u8).find(is_likely).map(Self::Unix)
    }

    /// The days since 1970.
    #[inline]
    pub fn days(self, number: f64) -> Option<f64> {
        match self {
            Self::Digits => Some(seconds_of_digits(number)? / SECONDS_PER_DAY),
            Self::Unix(unit) => Some(number / per_second(unit) / SECONDS_PER_DAY),
        }
    }

    /// The time that a data set keeps.
    pub fn time(self, number: f64) -> Option<graphmill_dataset::Time> {
        match self {
            Self::Digits => time_of_number(seconds_of_digits(number)?),
            Self::Unix(0) => time_of_number(number),
            Self::Unix(unit) => {
                let micros =
                    if unit == 1 { number * 1e3 } else { number / per_second(unit - 2) }.round();
                (micros.abs() <= MAX_TIME as f64).then_some(micros as graphmill_dataset::Time)
            }
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Digits => "dates such as 20241231".into(),
            Self::Unix(unit) => format!("Unix times in {}", UNITS[usize::from(unit)]),
        }
    }
}

fn per_second(unit: u8) -> f64 {
    1000_f64.powi(unit.into())
}

fn seconds_of_digits(number: f64) -> Option<f64> {
    let digits = match number {
        _ if number.fract() != 0.0 => return None,
        1e7..1e8 => number as i64 * 1_000_000,
        1e11..1e12 => number as i64 * 100,
        1e13..1e14 => number as i64,
        _ => return None,
    };
    let pair = |place: u32| (digits / 10_i64.pow(place) % 100) as i8;
    let date = Date::new((digits / 10_i64.pow(10)) as i16, pair(8), pair(6)).ok()?;
    let time = Time::new(pair(4), pair(2), pair(0), 0).ok()?;
    Some(date.to_datetime(time).duration_since(EPOCH).as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::Clock;

    #[test]
    fn every_clock_gives_the_same_day() {
        let noon = 1_735_646_400.0;
        for number in [noon, noon * 1e3, noon * 1e6, noon * 1e9] {
            assert_eq!(Clock::unix_for(number).unwrap().days(number), Some(20_088.5));
        }
        assert_eq!(Clock::Digits.days(20_241_231_120_000.0), Some(20_088.5));
        assert_eq!(Clock::Digits.days(202_412_311_200.0), Some(20_088.5));
        assert_eq!(Clock::Digits.days(20_241_231.0), Some(20_088.0));
        assert_eq!(Clock::Digits.days(99_991_231.0), Some(2_932_896.0));
    }

    #[test]
    fn a_number_that_is_no_likely_time_has_no_clock() {
        assert_eq!(Clock::Digits.days(20_240_230.0), None);
        assert_eq!([49.0, 20_241_231.0, 2e10].map(Clock::unix_for), [None; 3]);
    }
}
