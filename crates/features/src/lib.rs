//! Node ids into feature rows, and features for the node types that come without any.

mod cache;
mod disk;
mod neighbor_mean;
mod scaling;
mod sparsity;

use graphmill_dataset::{Result, Table};

pub use cache::{Access, CachePolicy, Directory, Hits, RowCache};
pub use disk::{Method, RowFile, probe};
pub use neighbor_mean::{Derivation, Scaled, plan_derivations};
pub use scaling::ColumnStatistics;
pub use sparsity::with_sparse_copy_if_worthwhile;

/// Rows that were asked for: the one for `nodes[i]` is row `index[i]` of `table`.
#[derive(Debug)]
pub struct Fetched {
    /// Wherever the rows lie. It is shared, not copied.
    pub table: Table,
    /// A row number per node.
    pub index: Vec<u32>,
}

/// The features of one node type.
pub trait FeatureSource: Send + Sync {
    /// Makes the rows of `nodes` readable.
    fn fetch(&self, nodes: &[u32]) -> Result<Fetched>;
}

/// A mapped table lends itself, so no row is copied before a kernel reads it.
impl FeatureSource for Table {
    fn fetch(&self, nodes: &[u32]) -> Result<Fetched> {
        Ok(Fetched { table: self.clone(), index: nodes.to_vec() })
    }
}
