//! Chooses the part that owns each node. `graphmill-dataset` has the format of parts.
//!
//! Memory follows the nodes, never the edges, which are read in order from their files. Label
//! propagation gathers the nodes into clusters, METIS divides the graph of the clusters, and further
//! passes over the edges restore the balance and lower the cut (`docs/partitioning.md`).

mod balance;
mod cluster;
mod coarse;
mod error;
mod isolated;
mod links;
mod metis_call;
mod multilevel;
mod random;
mod refine;
mod reverse;

use std::path::Path;

use graphmill_base::{Monitor, Result};
use graphmill_dataset::{Dataset, Parts, PartsWriter};

pub use error::Error;
pub use multilevel::{Multilevel, Resources};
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
