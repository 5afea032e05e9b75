//! Reading rows through an index, out of whatever type they are stored in.

use std::ops::Range;

use graphmill_base::CacheLines;
use graphmill_dataset::{Scaling, SparseRows, Table, Values};

use super::buffer::Buffer;
use super::mask::Mask;
use super::matrix::{Tile, View};
use super::tasks::ReadScratch;
use super::{Cpu, expect};
use crate::{Dropout, Result, Rows, Source};

/// How many rows are requested before the one that is being read.
pub(super) const ROWS_AHEAD: usize = 32;
const SAMPLE_ROWS: usize = 16;

/// Input features, left where they are.
#[derive(Clone, Debug)]
pub struct Features {
    table: Table,
    scaling: Option<Scaling>,
}

impl Features {
    pub(super) fn new(table: Table, scaling: Option<&Scaling>) -> Result<Self> {
        for columns in scaling.iter().flat_map(|it| [it.shift.len(), it.scale.len()]) {
            expect("load_features", "scaled columns", columns, table.width())?;
        }
        Ok(Self { table, scaling: scaling.cloned() })
    }
}

/// [`Rows`], resolved to slices.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    values: Values<'a>,
    bytes: &'a [u8],
    row_bytes: usize,
    scaling: Option<&'a Scaling>,
    index: Option<&'a [u32]>,
    /// Only [`read_row`](Self::read_row) and [`next_span`](Self::next_span) apply it.
    pub dropout: Option<Dropout<'a, Cpu>>,
    /// The table's non-zero values, where a product may read those in its place.
    pub sparse: Option<&'a SparseRows>,
    pub rows: usize,
    pub width: usize,
}

impl<'a> Reader<'a> {
    pub fn new(rows: Rows<'a, Cpu>) -> Self {
        let (values, bytes, size, scaling, table_rows, width) = match rows.source {
            Source::Buffer(it) => (
                Values::F32(it.values()),
                bytemuck::cast_slice(it.values()),
                4,
                None,
                it.rows(),
                it.width(),
            ),
            Source::Features(Features { table, scaling }) => (
                table.values(),
                table.bytes(),
                table.dtype().size(),
                scaling.as_ref(),
                table.rows(),
                table.width(),
            ),
        };
        let sparse = match rows.source {
            Source::Features(Features { table, scaling: None }) => table.sparse(),
            _ => None,
        };
        let index = rows.index.map(Vec::as_slice);
        let dropout = rows.dropout;
        let rows = index.map_or(table_rows, <[u32]>::len);
        Self {
            values,
            bytes,
            row_bytes: width * size,
            scaling,
            index,
            dropout,
            sparse,
            rows,
            width,
        }
    }

    /// The table's values, if they need no conversion.
    #[inline(always)]
    fn plain(&self) -> Option<&'a [f32]> {
        match (self.values, self.scaling, self.dropout) {
            (Values::F32(values), None, None) => Some(values),
            _ => None,
        }
    }

    /// Looks up the table rows behind `rows`, all at once so that the cache misses overlap.
    #[inline(always)]
    pub fn resolve<'b>(&self, rows: &'b [u32], scratch: &'b mut Vec<u32>) -> &'b [u32] {
        let Some(index) = self.index else { return rows };
        scratch.clear();
        scratch.extend(rows.iter().map(|&row| index[row as usize]));
        scratch
    }

    #[inline(always)]
    pub fn table_row(&self, row: usize) -> u32 {
        self.index.map_or(row as u32, |index| index[row])
    }

    #[inline(always)]
    pub fn prefetch(&self, table_row: Option<&u32>) {
        if let Some(&row) = table_row {
            self.lines(row).request();
        }
    }

    #[inline(always)]
    fn lines(&self, table_row: u32) -> CacheLines {
        CacheLines::of(&self.bytes[table_row as usize * self.row_bytes..][..self.row_bytes])
    }

    /// One row of the table: in place if it can be, or else converted into `decoded`.
    #[inline(always)]
    pub fn read<'b>(&'b self, table_row: u32, decoded: &'b mut [f32]) -> &'b [f32] {
        if let Some(values) = self.plain() {
            return &values[table_row as usize * self.width..][..self.width];
        }
        self.decode(table_row, decoded);
        decoded
    }

    /// The same by its number among these rows, and after their dropout.
    #[inline(always)]
    pub fn read_row<'b>(&'b self, row: usize, decoded: &'b mut [f32]) -> &'b [f32] {
        let Some(mask) = Mask::of(self.dropout, row) else {
            return self.read(self.table_row(row), decoded);
        };
        self.decode(self.table_row(row), decoded);
        mask.apply(decoded);
        decoded
    }

    #[inline(always)]
    fn decode(&self, table_row: u32, out: &mut [f32]) {
        self.values.read(table_row as usize * self.width, out);
        if let Some(scaling) = self.scaling {
            scaling.apply(out);
        }
    }

    /// A few of the first `rows` rows, if they are plain `f32`.
    pub fn sample(&self, rows: usize) -> impl Iterator<Item = &'a [f32]> {
        let (rows, table) = (rows.min(self.rows), self.plain());
        let row =
            move |row| Some(&table?[self.table_row(row) as usize * self.width..][..self.width]);
        (0..rows).step_by(rows / SAMPLE_ROWS + 1).filter_map(row)
    }

    /// Lists `rows` as the next that a task will read.
    pub fn expect(&self, rows: impl Iterator<Item = u32>, scratch: &mut ReadScratch) {
        let first = scratch.table_rows.len();
        match self.index {
            Some(index) => scratch.table_rows.extend(rows.map(|row| index[row as usize])),
            None => scratch.table_rows.extend(rows),
        }
        scratch.ahead.expect(scratch.table_rows[first..].iter().map(|&row| self.lines(row)));
    }

    /// The same for consecutive rows, unless the sparse copy will be read in their place.
    pub fn expect_span(&self, rows: Range<usize>, scratch: &mut ReadScratch) {
        if self.sparse.is_none() {
            self.expect(rows.start as u32..rows.end as u32, scratch);
        }
    }

    /// Takes as many of the expected rows as there are `starts`, and says where each begins in the
    /// table that is returned.
    #[inline(always)]
    pub fn next_rows<'b>(
        &'b self,
        scratch: &'b mut ReadScratch,
        starts: &mut [usize],
    ) -> &'b [f32] {
        scratch.ahead.touch(starts.len());
        scratch.read += starts.len();
        self.rows_again(scratch, scratch.read - starts.len(), starts)
    }

    /// The same for rows that have been taken, from number `first` on.
    #[inline(always)]
    pub fn rows_again<'b>(
        &'b self,
        scratch: &'b mut ReadScratch,
        first: usize,
        starts: &mut [usize],
    ) -> &'b [f32] {
        let (rows, decoded) = (&scratch.table_rows[first..][..starts.len()], &mut scratch.decoded);
        if let Some(table) = self.plain() {
            starts
                .iter_mut()
                .zip(rows)
                .for_each(|(start, &row)| *start = row as usize * self.width);
            return table;
        }
        decoded.resize(decoded.len().max(rows.len() * self.width), 0.0);
        for (at, (start, &row)) in starts.iter_mut().zip(rows).enumerate() {
            *start = at * self.width;
            self.decode(row, &mut decoded[*start..][..self.width]);
        }
        decoded
    }

    /// The next of the expected rows, which are `rows`, as one matrix: in place if they can be, or
    /// else copied into `buffer`.
    pub fn next_span<'b>(
        &'b self,
        cpu: &Cpu,
        rows: Range<usize>,
        buffer: &'b mut Buffer,
        scratch: &mut ReadScratch,
    ) -> Result<View<'b>> {
        if let (Some(table), None) = (self.plain(), self.index) {
            scratch.ahead.touch(rows.len());
            scratch.read += rows.len();
            return Ok(View::of(
                &table[rows.start * self.width..rows.end * self.width],
                self.width,
            ));
        }
        let mut tile = Tile::new(buffer, rows.len(), self.width)?;
        cpu.vectorized(
            #[inline(always)]
            || {
                for (row, out) in rows.zip(tile.rows()) {
                    scratch.ahead.touch(1);
                    self.decode(scratch.table_rows[scratch.read], out);
                    if let Some(mask) = Mask::of(self.dropout, row) {
                        mask.apply(out);
                    }
                    scratch.read += 1;
                }
            },
        );
        Ok(tile.into_view())
    }
}
