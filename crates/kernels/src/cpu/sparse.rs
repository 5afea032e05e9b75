//! Products with feature rows that are mostly zeros. Their cost follows the non-zero values.

use std::ops::Range;

use graphmill_dataset::SparseRows;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Cpu;
use super::buffer::{Buffer, Lent};
use super::mask::Mask;
use super::math::add_scaled;
use super::matrix::{Tile, View};
use super::rows::Reader;
use super::tasks::task_rows;
use super::vectors::RowSums;
use crate::Result;

type Input<'a> = (&'a Reader<'a>, &'a SparseRows);

/// The columns and values of row number `row` that are not zero after dropout. Without dropout
/// they are read in place, and otherwise they are copied to `kept`.
#[inline(always)]
fn nonzeros<'a>(
    (input, sparse): Input<'a>,
    row: usize,
    kept: &'a mut Vec<(u32, f32)>,
) -> &'a [(u32, f32)] {
    let all = sparse.row(input.table_row(row));
    let Some(mask) = Mask::of(input.dropout, row) else { return all };
    // Each value is written and then perhaps overwritten, since a branch could not be predicted.
    kept.resize(all.len(), (0, 0.0));
    let mut count = 0;
    for &(column, value) in all {
        kept[count] = (column, value * mask.scale);
        count += usize::from(mask.keeps(column as usize));
    }
    &kept[..count]
}

/// The transpose of `weight`: a row for each input column.
pub(super) fn by_input<'a>(cpu: &'a Cpu, weight: &Buffer) -> Result<Lent<'a>> {
    let mut matrix = cpu.pool.lend(weight.width(), weight.rows())?;
    let (step, weight) = (task_rows(weight.rows()), View::of(weight.values(), weight.width()));
    cpu.for_each(matrix.values_mut().par_chunks_mut(step * weight.rows), |number, out| {
        let columns = number * step..weight.columns.min((number + 1) * step);
        weight.narrowed(columns).transposed().copy_to(cpu, out);
    });
    Ok(matrix)
}

/// Adds `rows` of `input` times a row-major `matrix` to `out`.
pub(super) fn add_product(
    cpu: &Cpu,
    input: Input<'_>,
    rows: Range<usize>,
    matrix: &[f32],
    out: &mut Tile<'_>,
) {
    struct Product<'a, 'b>(Input<'a>, Range<usize>, &'a [f32], &'a mut Tile<'b>);

    impl WithSimd for Product<'_, '_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(input, rows, matrix, out) = self;
            let (width, row_sums) = (out.width, RowSums::new(out.width, S::F32_LANES));
            let mut kept = Vec::new();
            for (row, sums) in rows.zip(out.rows()) {
                let values = nonzeros(input, row, &mut kept).iter();
                let lines = values.map(|&(column, value)| (value, column as usize * width));
                row_sums.add(simd, sums, matrix, lines);
            }
        }
    }
    cpu.run(Product(input, rows, matrix, out));
}

/// Adds the gradient of that matrix to `sums`, given the `gradient` of those rows of the product.
pub(super) fn add_gradient(
    cpu: &Cpu,
    input: Input<'_>,
    rows: Range<usize>,
    gradient: &Tile<'_>,
    sums: &mut Tile<'_>,
) {
    cpu.vectorized(
        #[inline(always)]
        || {
            let mut kept = Vec::new();
            for (row, gradient) in rows.zip(gradient.values.chunks_exact(gradient.stride)) {
                for &(column, value) in nonzeros(input, row, &mut kept) {
                    let line = &mut sums.values[column as usize * sums.stride..][..sums.width];
                    add_scaled(line, value, gradient);
                }
            }
        },
    );
}
