//! Copying a batch's rows out of an attribute, whatever its type: only bytes are moved.

use std::sync::Arc;

use graphmill_sample::prefetch_all;
use rayon::prelude::*;

use crate::Buffer;
use crate::Result;
use crate::buffer::Pool;

const BYTES_PER_TASK: usize = 256 << 10;
/// About this many cache lines are requested before they are read.
const LINES_AHEAD: usize = 192;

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
    pub(crate) fn gather(&self, rows: &[i64], pool: &Pool) -> Result<Buffer> {
        let (table, size) = ((*self.bytes).as_ref(), self.row_bytes);
        let mut out = pool.take(rows.len(), size)?;
        if size > 0 {
            let step = (BYTES_PER_TASK / size.max(64)).max(1);
            // With the size a constant, a label or a mask is one move and not a call.
            out.par_chunks_mut(step * size).zip(rows.par_chunks(step)).for_each(|(out, rows)| {
                match size {
                    1 => copy_rows(table, 1, rows, out),
                    4 => copy_rows(table, 4, rows, out),
                    8 => copy_rows(table, 8, rows, out),
                    _ => copy_rows(table, size, rows, out),
                }
            });
        }
        Ok(out)
    }
}

#[inline(always)]
fn copy_rows(table: &[u8], size: usize, rows: &[i64], out: &mut [u8]) {
    let row = |number: i64| &table[number as usize * size..][..size];
    let ahead = (LINES_AHEAD / size.div_ceil(64)).clamp(2, 64);
    for (at, out) in out.chunks_exact_mut(size).enumerate() {
        if let Some(&coming) = rows.get(at + ahead) {
            prefetch_all(row(coming));
        }
        out.copy_from_slice(row(rows[at]));
    }
}
