//! Copying chosen rows out of a table, whatever its type: only bytes are moved.

use rayon::prelude::*;

use crate::prefetch_all;

const BYTES_PER_TASK: usize = 256 << 10;
/// About this many cache lines are requested before they are read.
const LINES_AHEAD: usize = 192;

/// Fills the start of `out` with the `rows` of `table`, each of `size` bytes.
pub fn copy_rows<R: Copy + Into<i64> + Sync>(
    table: &[u8],
    size: usize,
    rows: &[R],
    out: &mut [u8],
) {
    if size == 0 {
        return;
    }
    let step = (BYTES_PER_TASK / size.max(64)).max(1);
    let tasks = out[..rows.len() * size].par_chunks_mut(step * size).zip(rows.par_chunks(step));
    // With the size a constant, a label or a mask is one move and not a call.
    tasks.for_each(|(out, rows)| match size {
        1 => copy(table, 1, rows, out),
        4 => copy(table, 4, rows, out),
        8 => copy(table, 8, rows, out),
        _ => copy(table, size, rows, out),
    });
}

#[inline(always)]
fn copy<R: Copy + Into<i64>>(table: &[u8], size: usize, rows: &[R], out: &mut [u8]) {
    let row = |number: R| &table[number.into() as usize * size..][..size];
    let ahead = (LINES_AHEAD / size.div_ceil(64)).clamp(2, 64);
    for (at, out) in out.chunks_exact_mut(size).enumerate() {
        if let Some(&coming) = rows.get(at + ahead) {
            prefetch_all(row(coming));
        }
        out.copy_from_slice(row(rows[at]));
    }
}
