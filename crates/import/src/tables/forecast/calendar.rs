//! The times at which a forecast has examples. They lie one horizon apart, and no label reaches
//! into the next split or past the data's end.

use graphmill_dataset::{DAY, MAX_TIME, Period, Time, TimeScale};

use crate::time_split::Cutoffs;

/// Without cut-offs, validation and testing each take one window in this many.
const WINDOWS_PER_HELD_OUT: Time = 10;
/// Of so many times or more, one in that many at either end may be a stray.
const MIN_TIMES_TO_JUDGE: usize = 100;
const TIMES_PER_STRAY: usize = 200;

pub(super) struct Calendar {
    pub scale: TimeScale,
    pub horizon: Time,
    /// That of the events.
    pub events: Period,
    /// The last time of any table.
    pub end: Time,
}

/// Evenly spaced times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Windows {
    pub first: Time,
    pub count: Time,
}

/// The period of `times`, but for a few at either end that lie far from all others, such as a
/// mistyped year, or 1970 for "unknown".
pub(super) fn period_without_strays(mut times: Vec<Time>) -> Option<Period> {
    if times.len() < MIN_TIMES_TO_JUDGE {
        return Period::of(times);
    }
    let few = times.len().div_ceil(TIMES_PER_STRAY);
    let last_place = times.len() - 1 - few;
    let [first, last] = [few, last_place].map(|place| *times.select_nth_unstable(place).1);
    let reach = if first < last { last - first } else { MAX_TIME };
    Period::of(times.into_iter().filter(|time| (first - reach..=last + reach).contains(time)))
}

impl Calendar {
    /// Where validation and testing begin.
    pub fn starts(&self, given: Cutoffs) -> [Time; 2] {
        let Period { first, last } = self.events;
        let held_out = ((last - first) / self.horizon / WINDOWS_PER_HELD_OUT).max(1) * self.horizon;
        let test = given.test.unwrap_or_else(|| match given.valid {
            Some(valid) => valid + ((last - valid) / self.horizon / 2).max(1) * self.horizon,
            None if self.scale == TimeScale::Calendar && self.horizon % DAY == 0 => {
                last - last.rem_euclid(DAY) - held_out
            }
            None => last - held_out,
        });
        [given.valid.unwrap_or(test - held_out), test]
    }

    /// Those of each split, of which some may have none.
    pub fn windows(&self, [valid, test]: [Time; 2]) -> [Windows; 3] {
        let fitting = |from: Time, to: Time| ((to - from) / self.horizon).max(0);
        // Rare events may end a little before the data does.
        let last = self.events.last;
        let end = if test < last { last.max(self.end.min(test + self.horizon)) } else { last };
        let before = fitting(self.events.first, valid);
        let first = valid - before * self.horizon;
        [
            Windows { first, count: fitting(first, valid.min(end)) },
            Windows { first: valid, count: fitting(valid, test.min(end)) },
            Windows { first: test, count: fitting(test, end) },
        ]
    }

    /// Why some split has no window, if that is so.
    pub fn problem(&self, starts: [Time; 2]) -> Option<String> {
        let [valid, test] = starts.map(|time| self.scale.show(time));
        let horizon = self.scale.show_length(self.horizon);
        match self.windows(starts).map(|windows| windows.count) {
            [_, _, 0] => Some(format!(
                "the horizon of {horizon} from `test-from`, {test}, reaches past the data's end at \
                 {}; give an earlier `test-from` or a shorter `horizon`",
                self.scale.show(self.events.last)
            )),
            [_, 0, _] => Some(format!(
                "the horizon of {horizon} from `valid-from`, {valid}, reaches past `test-from`, \
                 {test}; move them apart, or give a shorter `horizon`"
            )),
            [0, _, _] => Some(format!(
                "the events, {}, leave no horizon of {horizon} for training before `valid-from`, \
                 {valid}; give a later one, or a shorter `horizon`",
                self.events.show(self.scale)
            )),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until(last: Time) -> Calendar {
        Calendar {
            scale: TimeScale::Steps,
            horizon: 30,
            events: Period { first: 5, last },
            end: last,
        }
    }

    #[test]
    fn the_last_training_label_ends_where_validation_begins() {
        let windows = until(229).windows([100, 165]).map(|it| (it.first, it.count));
        // Training has 10, 40 and 70.
        assert_eq!(windows, [(10, 3), (100, 2), (165, 2)]);
        assert_eq!(until(229).problem([100, 165]), None);
    }

    #[test]
    fn an_unfinished_window_is_never_counted() {
        assert!(until(120).problem([70, 100]).unwrap().contains("past the data's end"));
        assert!(until(200).problem([80, 100]).unwrap().contains("past `test-from`"));
        assert!(until(200).problem([20, 100]).unwrap().contains("for training"));
        let with_a_later_table = Calendar { end: 500, ..until(120) };
        assert_eq!(with_a_later_table.windows([70, 100]).map(|it| it.count), [2, 1, 1]);
        assert_eq!(with_a_later_table.windows([70, 160]).map(|it| it.count), [2, 1, 0]);
        assert_eq!(until(60).windows([100, 165]).map(|it| it.count), [1, 0, 0]);
    }

    #[test]
    fn without_cutoffs_the_last_windows_are_held_out() {
        assert_eq!(until(700).starts(Cutoffs { valid: None, test: None }), [580, 640]);
        assert_eq!(until(700).starts(Cutoffs { valid: Some(400), test: None }), [400, 550]);
    }
}
