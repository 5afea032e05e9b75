//! How values and ages become inputs. All of it follows from the training period alone.

use graphmill_dataset::{
    ColumnEncoding, DAY, Dataset, MAX_TIME, Period, RowsOf, Split, Time, TimeScale,
};
use serde::{Deserialize, Serialize};

use crate::rows::Rows;

/// Statistics come from evenly spaced rows: this many, or as many as hold that many values.
const SAMPLED_ROWS: usize = 1 << 16;
const SAMPLED_VALUES: usize = 1 << 24;
/// The most columns of one table that are summarised, and the most amounts among them.
const MAX_SUMMARIZED: usize = 32;
const MAX_SUMMARIZED_AMOUNTS: usize = 24;
/// A flag that is set in a smaller share of the rows than this, or clear, is not summarised.
const RAREST_FLAG: f64 = 0.01;
/// The deviations between the 10th and the 90th percentile of a normal distribution.
const MIDDLE_DEVIATIONS: f64 = 2.563;
/// Beyond this many deviations, an input grows with the logarithm of its value.
const LINEAR_DEVIATIONS: f32 = 3.0;

/// `value`, with its size damped where that is unusual, so that no outlier drowns the other inputs.
#[inline]
pub(crate) fn damped(value: f32) -> f32 {
    match value.abs() - LINEAR_DEVIATIONS {
        beyond if beyond > 0.0 => {
            (LINEAR_DEVIATIONS + beyond.min(f32::MAX).ln_1p()).copysign(value)
        }
        _ if value.is_nan() => 0.0,
        _ => value,
    }
}

/// The middle of one column's values, and the reciprocal of their spread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub shift: f32,
    pub scale: f32,
}

impl Scale {
    const AS_IT_IS: Self = Self { shift: 0.0, scale: 1.0 };

    #[inline]
    pub fn apply(self, value: f32) -> f32 {
        damped((value - self.shift) * self.scale)
    }
}

/// A column that has another use than being an input of its row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ScaledColumn {
    pub column: usize,
    #[serde(flatten)]
    pub scale: Scale,
}

/// The scales of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableScales {
    pub name: String,
    /// For each value of a row. One that never varied in training becomes zero, and so do dates.
    pub values: Vec<Scale>,
    /// Columns of dates, which a view reads as their distance in days from its own time.
    pub dates: Vec<ScaledColumn>,
    /// The columns whose means are taken.
    pub summarized: Vec<ScaledColumn>,
    pub is_timed: bool,
    /// Whether its times tell the hour, and not only the day.
    pub has_hours: bool,
}

impl TableScales {
    /// Turns the stored values of a row into inputs.
    pub fn apply(&self, row: &mut [f32]) {
        row.iter_mut().zip(&self.values).for_each(|(value, scale)| *value = scale.apply(*value));
    }

    fn is_consistent(&self) -> bool {
        self.dates.iter().chain(&self.summarized).all(|it| it.column < self.values.len())
    }
}

/// What a run keeps, so that it reads a newer graph as it read that of training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scales {
    /// What the times count, if there are any.
    pub time_scale: Option<TimeScale>,
    /// The length that ages are measured against.
    pub unit: Time,
    /// How far back each window reaches, ascending.
    pub windows: Vec<Time>,
    /// From the first training example to the last, if they have several times.
    pub(crate) training: Option<Period>,
    pub(crate) tables: Vec<TableScales>,
}

/// The times of the training examples, and what follows from them.
#[derive(Clone, Copy, Debug)]
pub struct TrainingPeriod {
    /// From the first to the last.
    pub period: Period,
    /// The length of time in which the task's labels change.
    pub unit: Time,
}

impl TrainingPeriod {
    /// The past of the examples is at most this many units long.
    const UNITS_IN_THE_PAST: Time = 1024;

    /// That of the task of `dataset`, if it has times. `times` are those of its training examples.
    pub fn of(dataset: &Dataset, mut times: Vec<Time>) -> Option<Self> {
        let data = dataset.period()?;
        times.retain(|time| time.unsigned_abs() <= MAX_TIME as u64);
        times.sort_unstable();
        times.dedup();
        let period = Period::of(times.iter().copied()).unwrap_or(data);
        let timed = dataset.task().and_then(|task| task.examples.timed());
        let mut gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let usual_gap = gaps.get(gaps.len() / 2).copied().unwrap_or(0);
        let least = rounded((period.last - data.first) / Self::UNITS_IN_THE_PAST);
        let unit = timed.and_then(|it| it.horizon).unwrap_or(usual_gap.max(least));
        Some(Self { period, unit: unit.clamp(1, MAX_TIME / 64) })
    }

    /// The windows that suit it.
    pub fn windows(self) -> Vec<Time> {
        [1, 4, 16].map(|units| units * self.unit).into()
    }
}

/// `length` in whole days, hours, minutes or seconds, whichever is the largest that it reaches.
fn rounded(length: Time) -> Time {
    let units = [DAY, DAY / 24, DAY / 1440, DAY / 86_400];
    units.into_iter().find(|&unit| length >= unit).map_or(length, |unit| length / unit * unit)
}

impl Scales {
    /// Looks at the rows of `dataset` that training can see.
    pub fn fit(
        dataset: &Dataset,
        training: Option<TrainingPeriod>,
        windows: Vec<Time>,
    ) -> graphmill_base::Result<Self> {
        let mut tables = Vec::new();
        for rows in Rows::all(dataset) {
            let sample = training_rows(dataset, rows, training)?;
            let is_calendar = dataset.time_scale() == Some(TimeScale::Calendar);
            let calendar = training.filter(|_| is_calendar).map(|it| it.period);
            tables.push(fit_table(Rows::of(dataset, rows), &sample, calendar));
        }
        let unit = training.map_or(1, |it| it.unit);
        let training = training.map(|it| it.period).filter(|period| period.first < period.last);
        Ok(Self { time_scale: dataset.time_scale(), unit, windows, training, tables })
    }

    /// Whether its parts agree, as they do unless the file that held it is damaged.
    pub fn is_consistent(&self) -> bool {
        let is_length = |length: &Time| (1..=MAX_TIME).contains(length);
        self.windows.iter().chain([&self.unit]).all(is_length)
            && self.windows.is_sorted()
            && self.training.is_none_or(|period| period.first < period.last)
            && self.tables.iter().all(TableScales::is_consistent)
    }

    /// Those of `rows`, or how they differ from the table of that name in training.
    pub(crate) fn of_table(&self, rows: Rows<'_>) -> Result<&TableScales, String> {
        let name = rows.name;
        let Some(trained) = self.tables.iter().find(|table| table.name == name) else {
            return Err(format!("the edges of '{name}' carried no data in training"));
        };
        if trained.is_timed != rows.times.is_some() {
            return Err(format!("'{name}' has times either here or in training, and not in both"));
        }
        match (rows.width(), trained.values.len()) {
            (found, width) if found == width => Ok(trained),
            (found, width) => {
                Err(format!("'{name}' has {found} values, and had {width} in training"))
            }
        }
    }
}

/// An even sample of those of `rows` that some training example can see.
fn training_rows(
    dataset: &Dataset,
    rows: RowsOf,
    training: Option<TrainingPeriod>,
) -> graphmill_base::Result<Vec<u32>> {
    let table = Rows::of(dataset, rows);
    let most = SAMPLED_ROWS.min(SAMPLED_VALUES / table.width().max(1)).max(1);
    let labelled = dataset.task().filter(|task| {
        task.examples.edges().is_some_and(|edges| rows == RowsOf::Edges(edges.table))
    });
    if let Some(task) = labelled {
        let train = task.split(Split::Train)?;
        return Ok(train.iter().copied().step_by(train.len().div_ceil(most).max(1)).collect());
    }
    let end = training.map_or(Time::MAX, |it| it.period.last);
    let seen = (0..table.count).filter(|&row| table.time(row) <= end);
    let step = seen.clone().count().div_ceil(most).max(1);
    Ok(seen.step_by(step).collect())
}

/// What a sample says of one column.
struct Spread {
    median: f64,
    mean: f64,
    /// By the percentiles, which outliers do not move, unless most values are equal.
    deviation: f64,
    is_flag: bool,
}

impl Spread {
    fn of(mut values: Vec<f32>) -> Self {
        values.retain(|value| value.is_finite());
        values.sort_unstable_by(f32::total_cmp);
        let count = values.len().max(1) as f64;
        let percentile =
            |percent: usize| f64::from(*values.get(values.len() * percent / 100).unwrap_or(&0.0));
        let median = percentile(50);
        let distances = values.iter().map(|&value| f64::from(value) - median);
        let shift = distances.clone().sum::<f64>() / count;
        let variance = distances.map(|distance| (distance - shift).powi(2)).sum::<f64>() / count;
        let is_flag = values.iter().all(|&value| value == 0.0 || value == 1.0);
        let middle = (percentile(90) - percentile(10)) / MIDDLE_DEVIATIONS;
        let deviation = if middle > 0.0 && !is_flag { middle } else { variance.sqrt() };
        Self { median, mean: median + shift, deviation, is_flag }
    }

    fn scale(&self) -> Scale {
        let scale = self.deviation.recip() as f32;
        let shift = if self.is_flag { self.mean } else { self.median };
        Scale { shift: shift as f32, scale: if scale.is_finite() { scale } else { 0.0 } }
    }
}

/// For each value of a row, whether it is a date in days.
fn are_dates(rows: Rows<'_>) -> Vec<bool> {
    let mut are_dates = Vec::new();
    for column in rows.columns.iter().flat_map(|columns| &columns.features) {
        let is_date = matches!(column.encoding, ColumnEncoding::Time { .. });
        are_dates.extend((0..column.width()).map(|place| is_date && place == 0));
    }
    are_dates.resize(rows.width(), false);
    are_dates
}

/// `calendar` is the period of the training examples, if times are dates.
fn fit_table(rows: Rows<'_>, sample: &[u32], calendar: Option<Period>) -> TableScales {
    let has_hour = |&row: &u32| rows.time(row) % DAY != 0;
    let mut table = TableScales {
        name: rows.name.into(),
        values: Vec::new(),
        dates: Vec::new(),
        summarized: Vec::new(),
        is_timed: rows.times.is_some(),
        has_hours: calendar.is_some() && rows.times.is_some() && sample.iter().any(has_hour),
    };
    let mut flags = Vec::new();
    for (column, is_date) in are_dates(rows).into_iter().enumerate() {
        let spread = Spread::of(sample.iter().map(|&row| rows.value(row, column)).collect());
        let scale = spread.scale();
        let nothing = Scale { scale: 0.0, ..scale };
        match calendar.filter(|_| is_date) {
            _ if scale.scale == 0.0 => table.values.push(nothing),
            Some(period) => {
                let middle = (period.first / 2 + period.last / 2) as f64 / DAY as f64;
                let scale = Scale { shift: (spread.median - middle) as f32, ..scale };
                table.values.push(nothing);
                table.dates.push(ScaledColumn { column, scale });
            }
            None if spread.is_flag => {
                table.values.push(Scale::AS_IT_IS);
                if (RAREST_FLAG..=1.0 - RAREST_FLAG).contains(&spread.mean) {
                    flags.push(ScaledColumn { column, scale });
                }
            }
            None => {
                table.values.push(scale);
                table.summarized.push(ScaledColumn { column, scale });
            }
        }
    }
    table.summarized.truncate(MAX_SUMMARIZED_AMOUNTS);
    // The flags that vary the most come first.
    flags.sort_by(|a, b| a.scale.scale.total_cmp(&b.scale.scale));
    table.summarized.extend(flags);
    table.summarized.truncate(MAX_SUMMARIZED);
    table
}
