//! Telling when a table is worth multiplying as a sparse one.

use graphmill_base::{Monitor, Result};
use graphmill_dataset::{SparseRows, Table};

use crate::Place;

const SAMPLED_ROWS: usize = 512;
/// A dense product does about this many multiply-adds in the time of a sparse one's.
const MIN_ZEROS_PER_VALUE: usize = 8;
/// The sparse copy is in memory, and takes one pass over the table to make. These bound both.
const MAX_NONZEROS: usize = 32 << 20;
const MAX_VALUES: usize = 4 << 30;
const VALUES_PER_READ: usize = 8 << 20;

fn count_nonzeros(rows: &Table) -> usize {
    let mut row = vec![0.0; rows.width()];
    let count = |number: usize| {
        rows.read_row(number as u32, &mut row);
        row.iter().filter(|&&value| value != 0.0).count()
    };
    (0..rows.rows()).map(count).sum()
}

/// If a node type's `table` is mostly zeros and small enough, the mean number of other values in a
/// row, rounded up. That follows from its values alone, so every run on it does the same arithmetic.
/// Unless it is on disk, where each batch gets its own, it is then given a sparse copy.
pub fn make_sparse_if_worthwhile(
    node_type: usize,
    table: &mut Table,
    place: Place<'_>,
    monitor: Monitor<'_>,
) -> Result<Option<usize>> {
    let (rows, width) = (place.count(node_type, table), table.width());
    if rows == 0 || rows * width > MAX_VALUES {
        return Ok(None);
    }
    let sampled = rows.min(SAMPLED_ROWS);
    let sample: Vec<_> = (0..sampled).map(|draw| (draw * rows / sampled) as u32).collect();
    let nonzeros = count_nonzeros(&place.gather(node_type, table, &sample)?);
    if nonzeros * MIN_ZEROS_PER_VALUE > sampled * width || nonzeros * rows / sampled > MAX_NONZEROS
    {
        return Ok(None);
    }
    if !place.on_disk {
        *table = table.clone().with_sparse_copy();
    }
    if place.is_at_hand() {
        return Ok(table.sparse().map(SparseRows::per_row));
    }
    let (held, step, mut nonzeros) = (table.rows(), VALUES_PER_READ.div_ceil(width), 0);
    for first in (0..held).step_by(step) {
        monitor.advance("counting the features that are not zero", first as u64, held as u64)?;
        let rows: Vec<_> = (first as u32..held.min(first + step) as u32).collect();
        nonzeros += count_nonzeros(&place.gather_own(table, &rows)?);
    }
    Ok(Some(place.numbers(nonzeros).into_iter().sum::<usize>().div_ceil(rows)))
}
