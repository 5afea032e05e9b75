//! What a model learns, and how it is judged.
//!
//! Training and evaluation see labels only through [`Task`], which gives them the examples, an
//! [`Objective`] and a [`Scorer`]. Each kind of task has a folder here, and `kinds` chooses among them.

mod breakdown;
mod classification;
mod interface;
mod kinds;
mod record;
mod scorer;

pub(crate) use self::breakdown::{Band, Breakdown, degree_band};
pub(crate) use self::classification::{
    ClassCensus, ClassTally, Verdict, argmax, largest, ratio, single_classes,
};
pub(crate) use self::interface::{Objective, Task};
pub(crate) use self::kinds::{open_task, survey_task};
pub(crate) use self::record::TaskRecord;
pub(crate) use self::scorer::Scorer;
