//! Safe views over the `gemm` crate, which picks its own instruction set at run time.

use std::ops::Range;

use rayon::prelude::*;

/// A matrix within a slice.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    values: &'a [f32],
    /// Rows, then columns.
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    /// Some of the columns of a row-major matrix that is `width` wide.
    pub fn columns(values: &'a [f32], width: usize, columns: Range<usize>) -> Self {
        let shape = [values.len() / width, columns.len()];
        Self { values: values.get(columns.start..).unwrap_or_default(), shape, strides: [width, 1] }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    fn is_within_its_slice(&self) -> bool {
        let [rows, columns] = self.shape;
        (rows - 1) * self.strides[0] + (columns - 1) * self.strides[1] < self.values.len()
    }
}

/// Adds `left * right` to a row-major matrix that is `width` wide, from `first_column` on.
#[allow(unsafe_code)]
pub(super) fn add_product(
    out: &mut [f32],
    width: usize,
    first_column: usize,
    left: View<'_>,
    right: View<'_>,
) {
    let ([rows, depth], [right_rows, columns]) = (left.shape, right.shape);
    assert_eq!(depth, right_rows);
    if rows == 0 || columns == 0 || depth == 0 {
        return;
    }
    assert!(left.is_within_its_slice() && right.is_within_its_slice());
    assert!(first_column + columns <= width && rows * width <= out.len());
    // SAFETY: the assertions above keep every element of the three matrices inside its slice, and
    // `out` is borrowed mutably, so it overlaps neither operand. Strides come from slice lengths,
    // which fit an `isize`.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            depth,
            out[first_column..].as_mut_ptr(),
            1,
            width as isize,
            true,
            left.values.as_ptr(),
            left.strides[1] as isize,
            left.strides[0] as isize,
            right.values.as_ptr(),
            right.strides[1] as isize,
            right.strides[0] as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// The columns that `head` uses in a row of `width`, where heads are `each` wide and may all share
/// one slice.
#[inline(always)]
pub(super) fn head_columns(width: usize, each: usize, head: usize) -> Range<usize> {
    let start = if width == each { 0 } else { head * each };
    start..start + each
}

/// Writes the transpose of a row-major matrix that is `width` wide.
pub(super) fn transpose(matrix: &[f32], width: usize, out: &mut [f32]) {
    // A band of columns is one cache line of each row.
    const BAND: usize = 16;
    let height = matrix.len() / width;
    out.par_chunks_mut(BAND * height).enumerate().with_min_len(4).for_each(|(band, lines)| {
        for (at, row) in matrix.chunks_exact(width).enumerate() {
            for (line, &value) in lines.chunks_exact_mut(height).zip(&row[band * BAND..]) {
                line[at] = value;
            }
        }
    });
}
