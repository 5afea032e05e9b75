//! Batches for a user's own model: sampled, gathered and laid out as arrays, ahead of their use.
//!
//! A [`Loader`] yields either the engine's blocks or one subgraph in PyG's manner. A batch is a
//! function of the seed and its number, so threads never change it.

mod batch;
mod blocks;
mod buffer;
mod disk;
mod epoch;
mod gather;
mod job;
mod loader;
mod parts;
mod schedule;
mod subgraph;
mod topology;

pub use batch::{Batch, Sample};
pub use epoch::Epoch;
pub use gather::{Column, RowsOf};
pub use graphmill_base::Buffer;
pub use graphmill_cluster::{Facts, launched_copies, ranks_on_machine, share_of_cores};
pub use job::{Job, Seat};
pub use loader::{Loader, Sampling, Seeds};
pub use schedule::Schedule;
pub use subgraph::SubgraphOptions;
pub use topology::{EdgeList, Indices, Topology};

/// Why a batch could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A batch does not fit in memory.
    #[error("a batch is too large for memory; lower batch_size or num_neighbors")]
    TooLarge,
    /// The data set is damaged, or the work was interrupted.
    #[error(transparent)]
    Data(#[from] graphmill_base::Error),
    /// The ranks do not form one job, or were given different work.
    #[error(transparent)]
    Ranks(#[from] graphmill_cluster::Error),
    /// The system would not start a thread.
    #[error("cannot run the loader's threads: {0}")]
    Threads(#[from] std::io::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
