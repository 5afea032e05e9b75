//! What a model learns, and how it is judged.
//!
//! Training and evaluation see labels only through [`Task`], which gives them the examples, an
//! [`Objective`] and a [`Scorer`]. Each kind of task has a folder here, and `kinds` chooses among them.
//! A task on links has no labels and is scored by ranking, so `links` stands beside those.

mod baseline;
mod breakdown;
mod calibration;
mod census;
mod classification;
mod interface;
mod kinds;
pub(crate) mod links;
mod past_means;
mod record;
mod regression;
mod scorer;

pub(crate) use self::baseline::{Baseline, BaselineKind};
pub(crate) use self::breakdown::{Breakdown, Grouping, degree_band};
pub(crate) use self::calibration::CalibrationSample;
pub use self::census::TargetStatistics;
pub(crate) use self::census::{LabelCensus, single_classes};
pub(crate) use self::classification::{
    ByClass, ClassTally, Thresholds, Verdict, argmax, largest, ratio,
};
pub(crate) use self::interface::{Objective, Task};
pub(crate) use self::kinds::{Detail, open_task, survey_task};
pub(crate) use self::past_means::PastMeans;
pub(crate) use self::record::TaskRecord;
pub(crate) use self::regression::ByTarget;
pub(crate) use self::scorer::Scorer;
