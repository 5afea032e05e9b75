//! Batches for a user's own model, laid out as arrays. This is all that Python's loaders do in Rust,
//! so its messages name their arguments.
//!
//! A [`Loader`] yields either the engine's blocks or one subgraph in PyG's manner. A batch is a
//! function of the seed and its number, so threads never change it.

mod batch;
mod blocks;
mod buffer;
mod epoch;
mod error;
mod features;
mod gather;
mod job;
mod loader;
mod maker;
mod seed_list;
mod sharing;
mod subgraph;
mod topology;

pub use graphmill_base::Buffer;
pub use graphmill_cluster::{Facts, launched_copies, ranks_on_machine, share_of_cores};

pub use self::batch::{Batch, Sample};
pub use self::epoch::Epoch;
pub use self::error::{Error, Result};
pub use self::gather::{Column, RowsOf};
pub use self::job::{LoaderJob, Seat};
pub use self::loader::{EpochKey, Loader, Sampling};
pub use self::seed_list::SeedNodes;
pub use self::sharing::Sharing;
pub use self::subgraph::SubgraphOptions;
pub use self::topology::{EdgeList, Indices, Topology};
