//! Telling when a table is worth multiplying as a sparse one.

use graphmill_dataset::{Result, Table};

use crate::on_disk::gather;

const SAMPLED_ROWS: usize = 512;
/// A dense product does about this many multiply-adds in the time of a sparse one's.
const MIN_ZEROS_PER_VALUE: usize = 8;
/// The sparse copy is in memory, and takes one pass over the table to make. These bound both.
const MAX_NONZEROS: usize = 32 << 20;
const MAX_VALUES: usize = 4 << 30;

/// `table`, with a sparse copy if it is mostly zeros and small enough. That follows from its
/// values alone, so every run on it does the same arithmetic.
pub fn with_sparse_copy_if_worthwhile(table: Table, on_disk: bool) -> Result<Table> {
    let (rows, width) = (table.rows(), table.width());
    if rows == 0 || rows * width > MAX_VALUES {
        return Ok(table);
    }
    let (sampled, mut row, mut nonzeros) = (rows.min(SAMPLED_ROWS), vec![0.0; width], 0);
    let sample = gather(
        &table,
        &(0..sampled).map(|draw| (draw * rows / sampled) as u32).collect::<Vec<_>>(),
        on_disk,
    )?;
    for draw in 0..sampled {
        sample.read_row(draw as u32, &mut row);
        nonzeros += row.iter().filter(|&&value| value != 0.0).count();
    }
    let is_sparse = nonzeros * MIN_ZEROS_PER_VALUE <= sampled * width;
    Ok(if is_sparse && nonzeros * rows / sampled <= MAX_NONZEROS {
        table.with_sparse_copy()
    } else {
        table
    })
}
