//! Commands around training: timing it, checking a machine, and looking into a data set or a model.

mod bench;
mod doctor;
mod export;
mod self_test;
mod statistics;

pub use self::bench::{Benchmark, bench};
pub use self::doctor::doctor;
pub use self::export::{Exported, ExportedLayer, ExportedParameter, ExportedSide, export};
pub use self::self_test::self_test;
pub use self::statistics::{RelationStatistics, Statistics, statistics};
