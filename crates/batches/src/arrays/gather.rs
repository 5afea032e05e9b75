//! Copying a batch's rows out of an attribute, whatever its type: only bytes are moved.

use std::sync::Arc;

use graphmill_base::{Buffer, copy_rows};

use super::buffer::Pool;
use super::error::Result;

/// Which rows of an attribute a batch takes.
#[derive(Clone, Copy, Debug)]
pub enum RowsOf {
    /// Those of the seed nodes.
    Seeds,
    /// Those of the input nodes of this type.
    Nodes(usize),
    /// The same, of the data set's own features, which may be read from disk.
    Features(usize),
    /// Those of the edges of this relation, in a subgraph.
    Edges(usize),
}

/// An attribute with a row per node or per edge.
#[derive(Clone)]
pub struct Column {
    /// What its rows belong to.
    pub rows_of: RowsOf,
    /// The rows, one after another.
    pub bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    /// The size of a row.
    pub row_bytes: usize,
}

impl Column {
    pub(crate) fn is_features(&self) -> bool {
        matches!(self.rows_of, RowsOf::Features(_))
    }

    pub(crate) fn gather(&self, rows: &[i64], pool: &Pool) -> Result<Buffer> {
        let mut out = pool.take(rows.len(), self.row_bytes)?;
        copy_rows((*self.bytes).as_ref(), self.row_bytes, rows, &mut out);
        Ok(out)
    }
}
