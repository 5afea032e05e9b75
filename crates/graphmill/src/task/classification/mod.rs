//! Node classification, with one class per node or with several labels.

mod breakdown;
mod metrics;
mod objective;

pub(crate) use self::breakdown::{Breakdown, ClassTally, largest};
pub(crate) use self::metrics::{Scorer, argmax, degree_band, ratio};
pub(crate) use self::objective::{ClassCounts, Objective};
