//! Node classification, with one class per node or with several labels.

mod by_class;
mod labels;
mod metrics;
mod nodes;
mod objective;
mod ranking;
mod thresholds;
mod verdict;

pub(crate) use self::by_class::{ByClass, ClassTally, largest};
pub(crate) use self::labels::ClassLabels;
pub(crate) use self::metrics::{argmax, ratio};
pub(crate) use self::nodes::Classification;
pub(crate) use self::thresholds::Thresholds;
pub(crate) use self::verdict::Verdict;
