//! Weighted sums of rows, straight out of their table.

use std::ops::Range;

use super::edges::Lists;
use super::math::{add, add_weighted};
use super::matmul::head_columns;
use super::rows::{ROWS_AHEAD, Reader};
use super::tiles::ReadScratch;
use super::{Cpu, expect};
use crate::{Result, Route};

/// Rows that are added in one pass over the sums.
const GROUP: usize = 4;

/// A sum over lists of input rows.
pub(super) struct Aggregation<'a> {
    lists: &'a Lists,
    /// `heads` coefficients per edge; without them, the mean.
    coefficients: Option<&'a [f32]>,
    pub heads: usize,
}

impl<'a> Aggregation<'a> {
    /// Checks that `input` and a result of `rows` rows fit the edges.
    pub fn new(
        route: Route<'a, Cpu>,
        reversed: bool,
        input: &Reader<'_>,
        rows: usize,
    ) -> Result<Self> {
        let forward = &route.edges.by_destination;
        let (lists, inputs) = if reversed {
            (route.edges.by_source()?, forward.rows())
        } else {
            (forward, route.edges.sources)
        };
        expect("aggregation", "input rows", input.rows, inputs)?;
        expect("aggregation", "output rows", rows, lists.rows())?;
        let Some(attention) = route.attention else {
            return Ok(Self { lists, coefficients: lists.weights.as_deref(), heads: 1 });
        };
        expect("aggregation", "rows of attention", attention.rows(), lists.inputs.len())?;
        Ok(Self { lists, coefficients: Some(attention.values()), heads: attention.width() })
    }

    /// Adds the sums of output `rows` to `tile`.
    pub fn add_to(
        &self,
        cpu: &Cpu,
        input: &Reader<'_>,
        rows: Range<usize>,
        tile: &mut [f32],
        scratch: &mut ReadScratch,
    ) {
        let width = tile.len() / rows.len();
        scratch.decoded.resize(GROUP * input.width + width, 0.0);
        let (mean, decoded) = scratch.decoded.split_at_mut(width);
        let entries = self.lists.entries(rows.clone());
        let table_rows =
            input.resolve(&self.lists.inputs[entries.clone()], &mut scratch.table_rows);
        let mut walk =
            Walk { aggregation: self, input, table_rows, first_entry: entries.start, decoded };
        cpu.vectorized(
            #[inline(always)]
            || {
                (0..ROWS_AHEAD).for_each(|at| input.prefetch(table_rows.get(at)));
                for (row, sums) in rows.zip(tile.chunks_exact_mut(width)) {
                    let entries = self.lists.entries(row..row + 1);
                    if self.coefficients.is_some() {
                        walk.add_entries(entries, sums);
                    } else if !entries.is_empty() {
                        // Divided at the end: adding 1/n n times would drift for a hub.
                        let count = entries.len() as f32;
                        mean.fill(0.0);
                        walk.add_entries(entries, mean);
                        mean.iter_mut().for_each(|sum| *sum /= count);
                        add(sums, mean);
                    }
                }
            },
        );
    }
}

/// A pass over the entries of one tile.
struct Walk<'a> {
    aggregation: &'a Aggregation<'a>,
    input: &'a Reader<'a>,
    /// The table row of each entry from `first_entry` on.
    table_rows: &'a [u32],
    first_entry: usize,
    decoded: &'a mut [f32],
}

impl Walk<'_> {
    #[inline(always)]
    fn add_entries(&mut self, mut entries: Range<usize>, sums: &mut [f32]) {
        while entries.len() >= GROUP {
            self.add_group::<GROUP>(entries.start, sums);
            entries.start += GROUP;
        }
        for entry in entries {
            self.add_group::<1>(entry, sums);
        }
    }

    #[inline(always)]
    fn add_group<const N: usize>(&mut self, first: usize, sums: &mut [f32]) {
        let Aggregation { lists, coefficients, heads } = *self.aggregation;
        let (at, input_width) = (first - self.first_entry, self.input.width);
        let mut rows: [&[f32]; N] = [&[]; N];
        for (n, decoded) in (0..N).zip(self.decoded.chunks_exact_mut(input_width)) {
            self.input.prefetch(self.table_rows.get(at + n + ROWS_AHEAD));
            rows[n] = self.input.read(self.table_rows[at + n], decoded);
        }
        let Some(coefficients) = coefficients else { return add_weighted(sums, rows, [1.0; N]) };

        let each = input_width.max(sums.len()) / heads;
        for head in 0..heads {
            let (mut slices, mut weights) = (rows, [0.0; N]);
            for n in 0..N {
                let edge = lists.edge_ids.as_ref().map_or(first + n, |ids| ids[first + n] as usize);
                weights[n] = coefficients[edge * heads + head];
                slices[n] = &rows[n][head_columns(input_width, each, head)];
            }
            let columns = head_columns(sums.len(), each, head);
            add_weighted(&mut sums[columns], slices, weights);
        }
    }
}
