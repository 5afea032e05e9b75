//! Matrices within slices: the operands of products, and the tiles that sums are taken in.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::Cpu;
use super::buffer::Buffer;
use crate::Result;

/// The values in a cache line, which is also the widest vector.
pub(super) const LINE: usize = 16;

/// A matrix that is read.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    /// From one row to the next; or, if it is transposed, from one column to the next.
    pub stride: usize,
    pub is_transposed: bool,
}

impl<'a> View<'a> {
    /// A row-major matrix with no padding.
    pub fn of(values: &'a [f32], width: usize) -> Self {
        let rows = values.len() / width;
        Self { values, rows, columns: width, stride: width, is_transposed: false }
    }

    /// Its rows, if it is not transposed.
    #[inline(always)]
    pub fn lines(self) -> impl Iterator<Item = &'a [f32]> {
        self.values.chunks(self.stride).take(self.rows).map(move |row| &row[..self.columns])
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, is_transposed: !self.is_transposed, ..self }
    }

    /// Some of its columns.
    pub fn narrowed(self, columns: Range<usize>) -> Self {
        let first = if self.is_transposed { columns.start * self.stride } else { columns.start };
        Self { values: &self.values[first..], columns: columns.len(), ..self }
    }

    /// Writes it row-major. Longer rows of `out` are filled up with zeros; unless it is transposed,
    /// they must be the fewest whole vectors that hold its own.
    pub fn copy_to(self, cpu: &Cpu, out: &mut [f32]) {
        cpu.run(Copying(self, out));
    }
}

struct Copying<'a>(View<'a>, &'a mut [f32]);

impl WithSimd for Copying<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(matrix, out) = self;
        let width = out.len() / matrix.rows;
        if matrix.is_transposed {
            out.fill(0.0);
            // A band of rows is one cache line of each column.
            for (first, band) in (0..).step_by(LINE).zip(out.chunks_mut(LINE * width)) {
                for (column, from) in matrix.transposed().lines().enumerate() {
                    let rows = band.chunks_exact_mut(width).zip(&from[first..]);
                    rows.for_each(|(row, &value)| row[column] = value);
                }
            }
            return;
        }
        for (from, to) in matrix.lines().zip(out.chunks_exact_mut(width)) {
            let (from, rest) = S::as_simd_f32s(from);
            for (at, to) in S::as_mut_simd_f32s(to).0.iter_mut().enumerate() {
                *to = from.get(at).copied().unwrap_or_else(|| simd.partial_load_f32s(rest));
            }
        }
    }
}

/// A row-major matrix whose rows are padded, so that whole vectors can be read and written up to
/// its last column. What the padding holds means nothing.
pub(super) struct Tile<'a> {
    pub values: &'a mut [f32],
    pub width: usize,
    pub stride: usize,
}

impl<'a> Tile<'a> {
    /// A tile in which a vector may begin at any column. It holds what `buffer` was last used for.
    pub fn new(buffer: &'a mut Buffer, rows: usize, width: usize) -> Result<Self> {
        // With an odd number of lines to a row, a column is spread over all sets of the cache.
        let stride = ((width.div_ceil(LINE) + 1) | 1) * LINE;
        Ok(Self { values: buffer.reshape(rows, stride)?, width, stride })
    }

    #[inline(always)]
    pub fn rows(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let width = self.width;
        self.values.chunks_exact_mut(self.stride).map(move |row| &mut row[..width])
    }

    pub fn view(&self) -> View<'_> {
        View { columns: self.width, ..View::of(self.values, self.stride) }
    }

    pub fn into_view(self) -> View<'a> {
        View { columns: self.width, ..View::of(self.values, self.stride) }
    }

    /// Some of its rows and columns. The columns after them become its padding.
    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> Tile<'_> {
        let values = &mut self.values[rows.start * self.stride..rows.end * self.stride];
        Tile { values: &mut values[columns.start..], width: columns.len(), stride: self.stride }
    }
}

/// The columns that `head` uses in a row of `width`, where heads are `each` wide and may all share
/// one slice.
#[inline(always)]
pub(super) fn head_columns(width: usize, each: usize, head: usize) -> Range<usize> {
    let start = if width == each { 0 } else { head * each };
    start..start + each
}
