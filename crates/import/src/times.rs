//! A time for each row of a table, whatever it was read from.

use std::path::Path;

use graphmill_dataset::{DAY, NEVER, Period, RowsOf, Time, TimeScale, time_of_number};

use crate::builder::Builder;
use crate::files::Numbers;
use crate::tables::Clock;
use crate::{Result, invalid};

/// What the numbers of a column stand for is told from about this many.
const SAMPLED_NUMBERS: usize = 1 << 10;

pub(crate) struct RowTimes {
    /// That of a row without one is [`NEVER`].
    pub values: Vec<Time>,
    /// `None` if no row has a time.
    pub scale: Option<TimeScale>,
}

/// Numbers that have become times.
pub(crate) struct NumberedTimes {
    pub times: RowTimes,
    /// `None` if they are plain numbers.
    pub clock: Option<Clock>,
}

impl NumberedTimes {
    /// NaN is no time. Fails with the place of the first number that cannot be one.
    pub fn of(numbers: &[f64]) -> Result<Self, usize> {
        let known = numbers.iter().copied().filter(|number| !number.is_nan());
        let mut sample: Vec<_> =
            known.step_by(numbers.len().div_ceil(SAMPLED_NUMBERS).max(1)).collect();
        sample.sort_unstable_by(f64::total_cmp);
        let digit_dates =
            sample.iter().filter(|&&number| Clock::Digits.time(number).is_some()).count();
        let clock = match 2 * digit_dates >= sample.len() {
            true => Some(Clock::Digits),
            false => Clock::unix_for(sample[sample.len() / 2]),
        };
        let time = |(at, &number): (usize, &f64)| match clock {
            _ if number.is_nan() => Ok(NEVER),
            Some(clock) => clock.time(number).ok_or(at),
            None => time_of_number(number).ok_or(at),
        };
        let values = numbers.iter().enumerate().map(time).collect::<Result<_, _>>()?;
        let scale = if clock.is_some() { TimeScale::Calendar } else { TimeScale::Steps };
        Ok(Self { times: RowTimes { values, scale: (!sample.is_empty()).then_some(scale) }, clock })
    }
}

impl RowTimes {
    /// Reads a column of numbers.
    pub fn read(table: Numbers, builder: &Builder<'_>) -> Result<Self> {
        let path = table.path().to_owned();
        let mut numbers = Vec::new();
        table.read::<f64>(builder.monitor(), "reading times", |chunk| {
            chunk.expect_width(1, "one time")?;
            numbers.extend(chunk.values);
            builder.budget().spare(3 * size_of_val(&*numbers) as u64, "holding the times").map(drop)
        })?;
        let unfit = |at: usize| invalid(&path, format!("{:e}, at [{at}], is no time", numbers[at]));
        Ok(NumberedTimes::of(&numbers).map_err(unfit)?.times)
    }

    pub fn period(&self) -> Option<Period> {
        Period::of(self.values.iter().copied())
    }

    /// Whether they are dates, of which none up to `end` tells the hour.
    pub fn are_days_until(&self, end: Time) -> bool {
        let mut seen = self.values.iter().filter(|&&time| time <= end && time != NEVER);
        self.scale == Some(TimeScale::Calendar) && seen.all(|time| time % DAY == 0)
    }
}

fn in_words(scale: TimeScale) -> &'static str {
    match scale {
        TimeScale::Calendar => "dates",
        TimeScale::Steps => "plain numbers",
    }
}

impl Builder<'_> {
    /// Refuses `times`, which come from `path`, unless they count what all others do.
    pub fn agree_on_scale(&mut self, times: &RowTimes, path: &Path) -> Result<()> {
        let Some(own) = times.scale else { return Ok(()) };
        let (others, first) = self.time_scale.get_or_insert_with(|| (own, path.into()));
        if own == *others {
            return Ok(());
        }
        let [own, others] = [own, *others].map(in_words);
        let first = first.display();
        let problem =
            format!("its times are {own}, and those of {first} are {others}; write them alike");
        Err(invalid(path, problem))
    }

    /// What the times so far count.
    pub fn scale(&self) -> TimeScale {
        self.time_scale.as_ref().map_or(TimeScale::Calendar, |(scale, _)| *scale)
    }

    /// Stores `times`, on whose scale all have agreed.
    pub fn set_times(&mut self, rows: RowsOf, times: &RowTimes) -> Result<()> {
        let scale = self.scale();
        Ok(self.writer.set_times(rows, &times.values, scale)?)
    }

    /// Stores a column of numbers as the times of the nodes of one type.
    pub fn add_node_times(&mut self, node_type: usize, table: Numbers) -> Result<()> {
        let path = table.path().to_owned();
        let times = RowTimes::read(table, self)?;
        self.expect_rows(node_type, times.values.len() as u64, &path)?;
        self.agree_on_scale(&times, &path)?;
        self.set_times(RowsOf::Nodes(node_type), &times)
    }
}

#[cfg(test)]
mod tests {
    use graphmill_dataset::TIME_UNIT;

    use super::*;

    #[test]
    fn every_unit_gives_the_same_times_and_a_minute_stays_a_minute() {
        let new_year = 1_262_304_000;
        let expected = [new_year * TIME_UNIT, NEVER, (new_year + 60) * TIME_UNIT];
        for unit in [1e0, 1e3, 1e6, 1e9] {
            let numbers = [new_year as f64 * unit, f64::NAN, (new_year + 60) as f64 * unit];
            assert_eq!(NumberedTimes::of(&numbers).ok().unwrap().times.values, expected);
        }
        let digits = [20_100_101.0, f64::NAN, 201_001_010_001.0];
        assert_eq!(NumberedTimes::of(&digits).ok().unwrap().times.values, expected);
    }

    #[test]
    fn other_numbers_are_steps_unless_they_are_huge() {
        let years = NumberedTimes::of(&[2018.0, 2019.5]).ok().unwrap().times;
        assert_eq!(years.scale, Some(TimeScale::Steps));
        assert_eq!(years.values, [2_018_000_000, 2_019_500_000]);
        assert_eq!(NumberedTimes::of(&[1.0, 2.0, f64::INFINITY]).err(), Some(2));
    }
}
