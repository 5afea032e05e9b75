//! Products with feature rows that are mostly zeros. Their cost follows the non-zero values.

use std::ops::Range;

use graphmill_dataset::SparseRows;

use super::Cpu;
use super::math::add_weighted;
use super::rows::Reader;

const GROUP: usize = 4;

/// Adds `rows` of `input` times a row-major `[input columns, width]` matrix to `out`.
pub(super) fn add_product(
    cpu: &Cpu,
    (input, sparse): (&Reader<'_>, &SparseRows),
    rows: Range<usize>,
    (matrix, width): (&[f32], usize),
    out: &mut [f32],
) {
    let line = |column: u32| &matrix[column as usize * width..][..width];
    cpu.vectorized(
        #[inline(always)]
        || {
            for (row, sums) in rows.zip(out.chunks_exact_mut(width)) {
                let (groups, rest) = sparse.row(input.table_row(row)).as_chunks::<GROUP>();
                for group in groups {
                    add_weighted(sums, group.map(|it| line(it.0)), group.map(|it| it.1));
                }
                for &(column, value) in rest {
                    add_weighted(sums, [line(column)], [value]);
                }
            }
        },
    );
}

/// Adds the gradient of that matrix to `sums`, given the `gradient` of those rows of the product.
pub(super) fn add_gradient(
    cpu: &Cpu,
    (input, sparse): (&Reader<'_>, &SparseRows),
    rows: Range<usize>,
    (gradient, width): (&[f32], usize),
    sums: &mut [f32],
) {
    cpu.vectorized(
        #[inline(always)]
        || {
            for (row, gradient) in rows.zip(gradient.chunks_exact(width)) {
                for &(column, value) in sparse.row(input.table_row(row)) {
                    add_weighted(
                        &mut sums[column as usize * width..][..width],
                        [gradient],
                        [value],
                    );
                }
            }
        },
    );
}
