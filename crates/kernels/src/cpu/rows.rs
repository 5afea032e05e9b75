//! Reading rows through an index, out of whatever type they are stored in.

use std::ops::Range;

use graphmill_dataset::{Scaling, SparseRows, Table, Values};
use graphmill_sample::prefetch_all;

use super::buffer::Buffer;
use super::{Cpu, expect};
use crate::{Result, Rows, Source};

/// How many rows are requested before the one that is being read.
pub(super) const ROWS_AHEAD: usize = 32;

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
        let rows = index.map_or(table_rows, <[u32]>::len);
        Self { values, bytes, row_bytes: width * size, scaling, index, sparse, rows, width }
    }

    /// The table's values, if they need no conversion.
    #[inline(always)]
    fn plain(&self) -> Option<&'a [f32]> {
        match (self.values, self.scaling) {
            (Values::F32(values), None) => Some(values),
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
            prefetch_all(&self.bytes[row as usize * self.row_bytes..][..self.row_bytes]);
        }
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

    #[inline(always)]
    fn decode(&self, table_row: u32, out: &mut [f32]) {
        self.values.read(table_row as usize * self.width, out);
        if let Some(scaling) = self.scaling {
            scaling.apply(out);
        }
    }

    /// Consecutive rows as one matrix: in place if they can be, or else copied into `tile`.
    pub fn span<'b>(
        &'b self,
        cpu: &Cpu,
        rows: Range<usize>,
        tile: &'b mut Buffer,
    ) -> Result<&'b [f32]> {
        if let (Some(values), None) = (self.plain(), self.index) {
            return Ok(&values[rows.start * self.width..rows.end * self.width]);
        }
        let tile = tile.reshape(rows.len(), self.width)?;
        cpu.vectorized(
            #[inline(always)]
            || {
                for (row, out) in rows.zip(tile.chunks_exact_mut(self.width)) {
                    self.prefetch(self.index.and_then(|index| index.get(row + ROWS_AHEAD)));
                    self.decode(self.table_row(row), out);
                }
            },
        );
        Ok(tile)
    }
}
