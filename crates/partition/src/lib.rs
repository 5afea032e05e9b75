//! Chooses the part that owns each node. `graphmill-dataset` has the format of parts.

mod random;

use std::path::Path;

use graphmill_dataset::{Dataset, Monitor, Parts, PartsWriter, Result};

pub use random::random_owners;

/// Writes `count` parts to `out`, where node `i` of type `t` belongs to part `owners[t][i]`.
pub fn write_parts(
    dataset: &Dataset,
    owners: &[Vec<u16>],
    count: usize,
    out: &Path,
    monitor: Monitor<'_>,
) -> Result<Parts> {
    PartsWriter::create(dataset, count, out)?.finish(owners, monitor)
}
