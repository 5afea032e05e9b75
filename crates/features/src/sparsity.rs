//! Telling when a table is worth multiplying as a sparse one.

use graphmill_dataset::{Monitor, Result, SparseRows, Table};

use crate::on_disk::gather;

const SAMPLED_ROWS: usize = 512;
/// A dense product does about this many multiply-adds in the time of a sparse one's.
const MIN_ZEROS_PER_VALUE: usize = 8;
/// The sparse copy is in memory, and takes one pass over the table to make. These bound both.
const MAX_NONZEROS: usize = 32 << 20;
const MAX_VALUES: usize = 4 << 30;
const VALUES_PER_READ: usize = 8 << 20;

fn count_nonzeros(
    table: &Table,
    rows: impl Iterator<Item = usize>,
    on_disk: bool,
) -> Result<usize> {
    let (rows, mut row) = (
        gather(table, &rows.map(|it| it as u32).collect::<Vec<_>>(), on_disk)?,
        vec![0.0; table.width()],
    );
    let count = |number: usize| {
        rows.read_row(number as u32, &mut row);
        row.iter().filter(|&&value| value != 0.0).count()
    };
    Ok((0..rows.rows()).map(count).sum())
}

/// If `table` is mostly zeros and small enough, the mean number of other values in a row, rounded
/// up. That follows from its values alone, so every run on it does the same arithmetic. Unless it
/// is `on_disk`, where each batch gets its own, it is then given a sparse copy.
pub fn make_sparse_if_worthwhile(
    table: &mut Table,
    on_disk: bool,
    monitor: Monitor<'_>,
) -> Result<Option<usize>> {
    let (rows, width) = (table.rows(), table.width());
    if rows == 0 || rows * width > MAX_VALUES {
        return Ok(None);
    }
    let sampled = rows.min(SAMPLED_ROWS);
    let nonzeros = count_nonzeros(table, (0..sampled).map(|draw| draw * rows / sampled), on_disk)?;
    if nonzeros * MIN_ZEROS_PER_VALUE > sampled * width || nonzeros * rows / sampled > MAX_NONZEROS
    {
        return Ok(None);
    }
    if !on_disk {
        *table = table.clone().with_sparse_copy();
        return Ok(table.sparse().map(SparseRows::per_row));
    }
    let (step, mut nonzeros) = (VALUES_PER_READ.div_ceil(width), 0);
    for first in (0..rows).step_by(step) {
        monitor.advance("counting the features that are not zero", first as u64, rows as u64)?;
        nonzeros += count_nonzeros(table, first..rows.min(first + step), true)?;
    }
    Ok(Some(nonzeros.div_ceil(rows)))
}
