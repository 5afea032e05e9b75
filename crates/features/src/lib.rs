//! Node ids into feature rows, and features for the node types that come without any.

mod cache;
mod demand;
mod disk;
mod means;
mod memory;
mod neighbor_mean;
mod on_disk;
mod place;
mod remote;
mod scaling;
mod sparsity;
mod storage;

pub use cache::{Access, CachePolicy, Directory, Hits, RowCache};
pub use demand::Demand;
pub use disk::{Method, RowFile, probe};
pub use memory::{Spare, spare_memory};
pub use neighbor_mean::{Derivation, Scaled, plan_derivations};
pub use on_disk::{DiskFeatures, Foresight};
pub use place::Place;
pub use remote::{Copied, RemoteFeatures};
pub use scaling::ColumnStatistics;
pub use sparsity::make_sparse_if_worthwhile;
pub use storage::{FeaturesOn, Footprint, GraphOn, Storage, choose_policy};
