//! Node classification, with one class per node or with several labels.

mod by_class;
mod census;
mod metrics;
mod nodes;
mod objective;
mod ranking;
mod verdict;

pub(crate) use self::by_class::{ByClass, ClassTally, largest};
pub(crate) use self::census::{ClassCensus, single_classes};
pub(crate) use self::metrics::{argmax, ratio};
pub(crate) use self::nodes::Classification;
pub(crate) use self::verdict::Verdict;
