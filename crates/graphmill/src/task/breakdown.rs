//! Where a model is right and wrong, counted during its final evaluation for the report.

use std::collections::BTreeMap;

use graphmill_dataset::{Split, Task as StoredTask};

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

/// The examples whose degrees lie in one [`degree_band`].
pub(crate) struct Band<'a> {
    pub examples: u64,
    pub scorer: Box<dyn Scorer + 'a>,
}

/// The predictions for the labelled examples of one split, by class or target, and by degree.
pub(crate) struct Breakdown<'a> {
    pub split: Split,
    pub detail: Detail<'a>,
    /// The bands that occur, by their numbers.
    pub bands: BTreeMap<usize, Band<'a>>,
    task: &'a dyn Task,
    metric: Metric,
    examples: &'a [u32],
    /// The edges into each of `examples`.
    degrees: Vec<u64>,
}

impl<'a> Breakdown<'a> {
    /// With nothing counted yet. `degrees` has an entry for each example of `split`.
    pub fn new(
        task: &'a dyn Task,
        record: &'a TaskRecord,
        stored: &'a StoredTask,
        metric: Metric,
        split: Split,
        degrees: Vec<u64>,
    ) -> Result<Self> {
        let examples = task.examples(split)?;
        let detail = Detail::new(record, stored, examples);
        Ok(Self { split, detail, bands: BTreeMap::new(), task, metric, examples, degrees })
    }

    /// Counts a labelled example of `split`, if that is this one.
    pub fn add(&mut self, split: Split, example: u32, output: &[f32]) {
        if split != self.split {
            return;
        }
        let Ok(at) = self.examples.binary_search(&example) else { return };
        let empty = || Band { examples: 0, scorer: self.task.scorer(self.metric) };
        let band = self.bands.entry(degree_band(self.degrees[at])).or_insert_with(empty);
        band.examples += 1;
        band.scorer.add(&[example], output);
        self.detail.add(example, output);
    }
}
