//! Where a model is right and wrong, counted during its final evaluation for the report.

use std::collections::BTreeMap;

use graphmill_dataset::{Period, Split, Task as StoredTask, Time};

use super::interface::Task;
use super::kinds::Detail;
use super::record::TaskRecord;
use super::scorer::Scorer;
use crate::Result;
use crate::config::Metric;

/// The number of the band that holds `degree`, of the bands 0, 1, 2 to 3, 4 to 7, and so on.
pub(crate) fn degree_band(degree: u64) -> usize {
    (u64::BITS - degree.leading_zeros()) as usize
}

/// A split is shown in at most this many stretches of time.
const MAX_PERIODS: usize = 20;

/// What puts the examples of a split into bands.
pub(crate) enum Grouping {
    /// The [`degree_band`] of the edges into each, which this has for each example.
    Degrees(Vec<u64>),
    /// Its place among these periods, which ascend.
    Periods(Vec<Period>),
    /// They are all in one.
    Nothing,
}

impl Grouping {
    /// Periods that each have about as many of the distinct times of `examples`, if they have any.
    pub fn by_time(task: &dyn Task, examples: &[u32]) -> Self {
        let mut times: Vec<_> = examples.iter().filter_map(|&it| task.meaning().time(it)).collect();
        times.sort_unstable();
        times.dedup();
        let stretches = times.chunks(times.len().div_ceil(MAX_PERIODS).max(1));
        let periods: Vec<_> =
            stretches.filter_map(|times| Period::of(times.iter().copied())).collect();
        if periods.is_empty() { Self::Nothing } else { Self::Periods(periods) }
    }
}

/// The examples of one band.
pub(crate) struct Band<'a> {
    pub examples: u64,
    pub scorer: Box<dyn Scorer + 'a>,
}

/// The predictions for the labelled examples of one split, by class or target, and by degree or time.
pub(crate) struct Breakdown<'a> {
    pub split: Split,
    pub detail: Detail<'a>,
    /// The bands that occur, by their numbers.
    pub bands: BTreeMap<usize, Band<'a>>,
    task: &'a dyn Task,
    metric: Metric,
    examples: &'a [u32],
    pub grouping: Grouping,
}

impl<'a> Breakdown<'a> {
    /// With nothing counted yet.
    pub fn new(
        task: &'a dyn Task,
        record: &'a TaskRecord,
        stored: &'a StoredTask,
        metric: Metric,
        split: Split,
        grouping: Grouping,
    ) -> Result<Self> {
        let examples = task.examples(split)?;
        let detail = Detail::new(record, stored, examples);
        Ok(Self { split, detail, bands: BTreeMap::new(), task, metric, examples, grouping })
    }

    /// The number of the band of `example`, if that is of this split.
    pub fn band_of(&self, example: u32) -> Option<usize> {
        let at = self.examples.binary_search(&example).ok()?;
        Some(match &self.grouping {
            Grouping::Degrees(degrees) => degree_band(degrees[at]),
            Grouping::Periods(periods) => {
                let time = self.task.meaning().time(example).unwrap_or(Time::MIN);
                periods.partition_point(|period| period.last < time)
            }
            Grouping::Nothing => 0,
        })
    }

    /// Counts a labelled example of `split`, if that is this one.
    pub fn add(&mut self, split: Split, example: u32, output: &[f32]) {
        if split != self.split {
            return;
        }
        let Some(number) = self.band_of(example) else { return };
        let empty = || Band { examples: 0, scorer: self.task.scorer(self.metric) };
        let band = self.bands.entry(number).or_insert_with(empty);
        band.examples += 1;
        band.scorer.add(&[example], output);
        self.detail.add(example, output);
    }
}
