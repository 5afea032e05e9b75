//! Weighted sums of rows, straight out of their table.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::edges::Lists;
use super::matrix::{Tile, head_columns};
use super::rows::Reader;
use super::tasks::{ReadScratch, pieces};
use super::vectors::RowSums;
use super::{Cpu, expect};
use crate::{Result, Route};

/// Longer lists are summed in pieces of this many rows: one running sum would drift for a hub.
pub(super) const PIECE: usize = 128;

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
        expect("aggregation", "inputs with dropout", input.dropout.iter().len(), 0)?;
        expect("aggregation", "output rows", rows, lists.rows())?;
        let Some(attention) = route.attention else {
            return Ok(Self { lists, coefficients: lists.weights.as_deref(), heads: 1 });
        };
        expect("aggregation", "rows of attention", attention.rows(), lists.inputs.len())?;
        Ok(Self { lists, coefficients: Some(attention.values()), heads: attention.width() })
    }

    /// The input rows that output `rows` sum.
    pub fn inputs(&self, rows: Range<usize>) -> &'a [u32] {
        &self.lists.inputs[self.lists.entries(rows)]
    }

    /// Adds the sums of output `rows` to `tile`. Their [`inputs`](Self::inputs) are next in `scratch`.
    pub fn add_to(
        &self,
        cpu: &Cpu,
        input: &Reader<'_>,
        rows: Range<usize>,
        tile: &mut Tile<'_>,
        scratch: &mut ReadScratch,
    ) {
        cpu.run(Walk { aggregation: self, input, rows, tile, scratch });
    }
}

/// A pass over the entries of one tile.
struct Walk<'a, 'b> {
    aggregation: &'a Aggregation<'a>,
    input: &'a Reader<'a>,
    rows: Range<usize>,
    tile: &'a mut Tile<'b>,
    scratch: &'a mut ReadScratch,
}

impl WithSimd for Walk<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { aggregation: &Aggregation { lists, coefficients, heads }, input, .. } = self;
        let (width, scratch) = (self.tile.width, self.scratch);
        let each = input.width.max(width) / heads;
        let row_sums = RowSums::new(each, S::F32_LANES);
        let (mut factors, mut starts) = ([0.0; PIECE], [0; PIECE]);
        let (mut of_piece, mut of_hub) = (Vec::new(), Vec::new());
        for (row, out) in self.rows.zip(self.tile.rows()) {
            let all = lists.entries(row..row + 1);
            let is_hub = all.len() > PIECE;
            if is_hub {
                of_hub.clear();
                of_hub.resize(width, 0.0);
            }
            // A hub's mean is divided at the end, so that the mean of equal values is that value.
            let share = if is_hub { 1.0 } else { 1.0 / all.len() as f32 };
            for entries in pieces(all.clone(), PIECE) {
                let (factors, starts) =
                    (&mut factors[..entries.len()], &mut starts[..entries.len()]);
                let table = input.next_rows(scratch, starts);
                if is_hub {
                    of_piece.clear();
                    of_piece.resize(width, 0.0);
                }
                let sums = if is_hub { &mut of_piece[..] } else { &mut *out };
                for head in 0..heads {
                    match (coefficients, &lists.edge_ids) {
                        (None, _) => factors.fill(share),
                        (Some(all), None) => {
                            let edges = factors.iter_mut().zip(entries.clone());
                            edges.for_each(|(factor, edge)| *factor = all[edge * heads + head]);
                        }
                        (Some(all), Some(ids)) => {
                            let edges = factors.iter_mut().zip(&ids[entries.clone()]);
                            edges.for_each(|(it, &edge)| *it = all[edge as usize * heads + head]);
                        }
                    }
                    row_sums.add(
                        simd,
                        &mut sums[head_columns(width, each, head)],
                        &table[head_columns(input.width, each, head).start..],
                        factors.iter().copied().zip(starts.iter().copied()),
                    );
                }
                if is_hub {
                    super::math::add(&mut of_hub, &of_piece);
                }
            }
            if is_hub {
                let count = if coefficients.is_some() { 1.0 } else { all.len() as f32 };
                out.iter_mut().zip(&of_hub).for_each(|(out, sum)| *out += sum / count);
            }
        }
    }
}
