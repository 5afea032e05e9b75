//! Matrices on the device, cut between rows wherever they outgrow a buffer.

use std::ops::Range;

use cubecl::prelude::*;
use graphmill_dataset::Table;
use graphmill_kernels::Result;

use crate::error::expect;
use crate::parallel::{unit, unit_count};
use crate::runtime::cuda::Nccl;
use crate::runtime::{Bits, Gpu, Grid, Words, operand, vector_size};

/// A row-major matrix of 32-bit words on a GPU.
///
/// One that spans several buffers can be copied, read through an index and updated by Adam. All
/// other operations need it in one.
#[derive(Debug, Default)]
pub struct Matrix {
    pages: Vec<Words>,
    rows: usize,
    width: usize,
}

/// One buffer of a matrix.
pub struct Page<'a> {
    pub words: &'a Words,
    pub first_row: usize,
    pub rows: usize,
}

impl Matrix {
    pub(crate) fn over(words: Words, rows: usize, width: usize) -> Self {
        Self { pages: vec![words], rows, width }
    }

    /// Its rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The words in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of buffers that it spans.
    pub fn buffers(&self) -> usize {
        self.pages.len()
    }

    /// Another name for the same memory.
    pub(crate) fn shared(&self) -> Self {
        Self { pages: self.pages.clone(), ..*self }
    }

    pub(crate) fn pages(&self) -> impl Iterator<Item = Page<'_>> {
        self.pages.iter().scan(0, |next_row, words| {
            let (first_row, rows) = (*next_row, words.len() / self.width.max(1));
            *next_row += rows;
            Some(Page { words, first_row, rows })
        })
    }
}

/// The rows on one side of a copy.
#[derive(Clone, Copy)]
pub enum At<'a> {
    /// Consecutive ones, from this one on.
    From(usize),
    /// Those listed. Where a row does not exist, nothing is copied.
    Listed(&'a Words),
}

operand! {
    /// Which row of one page each item of a launch stands for.
    struct Window, WindowOn {
        list: Array<u32>,
        is_listed: u32,
        /// Added with wrapping, so that rows before the page land far beyond it.
        shift: u32,
        rows: usize,
    }
}

#[cube]
impl Window {
    /// At least `rows` if it is not in the page.
    pub fn row(&self, item: usize) -> usize {
        let mut row = item as u32;
        if self.is_listed != 0 {
            row = self.list[item];
        }
        (row + self.shift) as usize
    }
}

#[cube]
fn copy_rows(
    from: &Array<Bits>,
    from_rows: &Window,
    to: &mut Array<Bits>,
    to_rows: &Window,
    count: usize,
    width: usize,
) {
    for at in range_stepped(unit(), count * width, unit_count()) {
        let source = from_rows.row(at / width);
        let target = to_rows.row(at / width);
        if source < from_rows.rows && target < to_rows.rows {
            to[target * width + at % width] = from[source * width + at % width];
        }
    }
}

/// Moves `rows` rows of `row_bytes`, which lie end to end, apart so that each starts at a word.
fn pad_rows(bytes: &mut [u8], rows: usize, row_bytes: usize) {
    let padded = row_bytes.next_multiple_of(4);
    if padded > row_bytes {
        for row in (0..rows).rev() {
            bytes.copy_within(row * row_bytes..(row + 1) * row_bytes, row * padded);
            bytes[row * padded + row_bytes..(row + 1) * padded].fill(0);
        }
    }
}

impl Nccl<'_> {
    /// Replaces each of `matrices` by its sum over all ranks. The host does not wait for that.
    pub fn sum(&self, matrices: &mut [&mut Matrix]) -> Result {
        self.sum_buffers(matrices.iter().flat_map(|matrix| &matrix.pages))
    }
}

impl Gpu {
    /// Gives `matrix` a shape in one buffer, and returns that. Its values are left over from
    /// earlier use.
    pub(crate) fn reshape(&self, matrix: &mut Matrix, rows: usize, width: usize) -> Result<Words> {
        let len = rows.saturating_mul(width);
        let kept = std::mem::take(matrix).pages.first().and_then(|words| words.resized(len));
        let words = kept.map_or_else(|| self.words(len), Ok)?;
        *matrix = Matrix::over(words.clone(), rows, width);
        Ok(words)
    }

    /// A matrix in one buffer, with values left over from earlier work.
    pub(crate) fn scratch(&self, rows: usize, width: usize) -> Result<Matrix> {
        Ok(Matrix::over(self.words(rows.saturating_mul(width))?, rows, width))
    }

    /// Like [`scratch`](Self::scratch), to be kept, and in as many buffers as it takes.
    pub(crate) fn table(&self, rows: usize, width: usize) -> Result<Matrix> {
        self.check_room(rows.saturating_mul(width))?;
        let page_rows = (self.buffer_words() / width.max(1)).max(1);
        let page = |first: usize| self.lasting_words(page_rows.min(rows - first) * width);
        let pages = (0..rows).step_by(page_rows).map(page).collect::<Result<_>>()?;
        Ok(Matrix { pages, rows, width })
    }

    /// The one buffer of `matrix`.
    pub(crate) fn whole<'a>(&'a self, matrix: &'a Matrix) -> Result<&'a Words> {
        match &matrix.pages[..] {
            [] => Ok(self.nothing()),
            [words] => Ok(words),
            _ => Err(self.too_large(matrix.rows * matrix.width)),
        }
    }

    pub(crate) fn window(&self, page: &Page<'_>, at: At<'_>) -> WindowOn {
        let (list, first) = match at {
            At::From(first) => (None, first),
            At::Listed(list) => (Some(list), 0),
        };
        WindowOn {
            list: self.optional(list),
            is_listed: list.is_some().into(),
            shift: first.wrapping_sub(page.first_row) as u32,
            rows: page.rows,
        }
    }

    /// Copies `count` rows, as many as fit in one buffer, between matrices of one width.
    pub(crate) fn move_rows(&self, from: (&Matrix, At<'_>), to: (&Matrix, At<'_>), count: usize) {
        let vector = vector_size(&[from.0.width]);
        let width = from.0.width / vector;
        let is_reached = |page: &Page<'_>, at: At<'_>| match at {
            At::From(first) => first < page.first_row + page.rows && page.first_row < first + count,
            At::Listed(_) => true,
        };
        for source in from.0.pages().filter(|page| is_reached(page, from.1)) {
            for target in to.0.pages().filter(|page| is_reached(page, to.1)) {
                let (from_rows, to_rows) =
                    (self.window(&source, from.1), self.window(&target, to.1));
                self.launch(
                    copy_rows::expand,
                    Grid::units(count * width).vectors_of(vector),
                    (source.words.read(), from_rows, target.words.write(), to_rows, count, width),
                );
            }
        }
    }

    /// A copy of `count` rows of `table`, in one buffer.
    pub(crate) fn select_rows(&self, table: &Matrix, at: At<'_>, count: usize) -> Result<Matrix> {
        let rows = self.scratch(count, table.width)?;
        self.move_rows((table, at), (&rows, At::From(0)), count);
        Ok(rows)
    }

    /// Overwrites `words` with rows of `row_bytes`, each padded to whole words. `fill` gets the numbers
    /// of some rows, and lays those end to end.
    fn send_packed(
        &self,
        words: &Words,
        row_bytes: usize,
        mut fill: impl FnMut(Range<usize>, &mut [u8]),
    ) -> Result {
        self.send_into(words, row_bytes.div_ceil(4), |rows, bytes| {
            let count = rows.len();
            fill(rows, &mut bytes[..count * row_bytes]);
            pad_rows(bytes, count, row_bytes);
        })
    }

    /// Copies the rows at `index` of a host table, into one buffer.
    pub(crate) fn send_rows(&self, table: &Table, index: &[u32]) -> Result<Matrix> {
        let reach = index.iter().max().map_or(0, |&last| last as usize + 1);
        expect("load_rows", "rows in the table", table.rows().min(reach), reach)?;
        let row_bytes = table.row_bytes();
        let matrix = self.scratch(index.len(), row_bytes.div_ceil(4))?;
        self.send_packed(self.whole(&matrix)?, row_bytes, |rows, out| {
            graphmill_base::copy_rows(table.bytes(), row_bytes, &index[rows], out);
        })?;
        Ok(matrix)
    }

    /// Copies host rows of `row_bytes` each, into as many buffers as they take.
    pub(crate) fn send_table(&self, bytes: &[u8], row_bytes: usize) -> Result<Matrix> {
        let table = self.table(bytes.len() / row_bytes, row_bytes.div_ceil(4))?;
        for page in table.pages() {
            self.send_packed(page.words, row_bytes, |rows, out| {
                let start = (page.first_row + rows.start) * row_bytes;
                out.copy_from_slice(&bytes[start..start + out.len()]);
            })?;
        }
        Ok(table)
    }

    pub(crate) fn receive_matrix(&self, matrix: &Matrix, out: &mut [f32]) -> Result {
        expect("download_into", "values", out.len(), matrix.rows * matrix.width)?;
        for page in matrix.pages() {
            let values = &mut out[page.first_row * matrix.width..][..page.words.len()];
            self.start_receiving(page.words)?.read_into(values)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::pad_rows;

    #[test]
    fn rows_of_an_odd_number_of_halves_are_padded_with_zeros() {
        let mut bytes = [1, 2, 3, 4, 5, 6, 9, 9, 9, 9, 9, 9];
        pad_rows(&mut bytes, 3, 2);
        assert_eq!(bytes, [1, 2, 0, 0, 3, 4, 0, 0, 5, 6, 0, 0]);
        let mut bytes = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, 0, 0, 0];
        pad_rows(&mut bytes, 2, 6);
        assert_eq!(bytes, [1, 2, 3, 4, 5, 6, 0, 0, 7, 8, 9, 10, 11, 12, 0, 0]);
    }
}
