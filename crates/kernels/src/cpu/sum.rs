//! The sum of a [`Combine`], a tile at a time: each term is gathered and multiplied while the tile
//! is in cache.

use std::ops::Range;

use graphmill_dataset::SparseRows;

use super::aggregate::Aggregation;
use super::buffer::{Buffer, Lent};
use super::math::add;
use super::matrix::Tile;
use super::multiplier::{Multiplier, shape};
use super::product::density;
use super::rows::Reader;
use super::tasks::ReadScratch;
use super::{Cpu, expect, sparse};
use crate::{Combine, Gather, Product, Result, Term};

/// Weights of this many values stay in the second-level cache from tile to tile.
const CACHED_WEIGHTS: usize = 64 << 10;

/// A [`Combine`] without its activation, checked and made ready.
pub(super) struct Sum<'a> {
    terms: Vec<Plan<'a>>,
    bias: Option<&'a [f32]>,
}

/// A [`Term`], resolved to slices.
struct Plan<'a> {
    input: Reader<'a>,
    aggregation: Option<Aggregation<'a>>,
    factor: Factor<'a>,
    /// The width of a gathered row.
    gathered: usize,
}

/// What a term's rows are multiplied by.
enum Factor<'a> {
    One,
    Weight(Multiplier<'a>),
    /// A weight with a row per input column, for the non-zero values of sparse features.
    ForSparse(Lent<'a>, &'a SparseRows),
}

/// Checks that a row is one slice of `each` columns, or one per head.
fn expect_slices(what: &'static str, width: usize, each: usize, heads: usize) -> Result {
    if width == each { Ok(()) } else { expect("combine", what, width, each * heads) }
}

impl<'a> Plan<'a> {
    fn new(cpu: &'a Cpu, term: &Term<'a, Cpu>, rows: usize, width: usize) -> Result<Self> {
        let mut input = Reader::new(term.input);
        let aggregation = match term.gather {
            Gather::Own => None,
            Gather::Sources(route) => Some(Aggregation::new(route, false, &input, rows)?),
            Gather::Destinations(route) => Some(Aggregation::new(route, true, &input, rows)?),
        };
        let heads = aggregation.as_ref().map_or(1, |it| it.heads);
        let is_plain = matches!(term.product, Some(Product { heads: 1, transposed: false, .. }));
        input.sparse = input.sparse.filter(|_| is_plain && aggregation.is_none());
        let Some(product) = term.product else {
            let each = input.width.max(width) / heads;
            expect_slices("input columns", input.width, each, heads)?;
            expect_slices("output columns", width, each, heads)?;
            return Ok(Self { input, aggregation, factor: Factor::One, gathered: width });
        };
        let ([from, to], gathered) = (shape(product), heads * input.width);
        expect_slices("gathered columns", gathered, from, product.heads)?;
        expect_slices("output columns", width, to, product.heads)?;
        let factor = match (input.sparse, &aggregation) {
            (Some(values), _) => Factor::ForSparse(sparse::by_input(cpu, product.weight)?, values),
            (_, Some(_)) => Factor::Weight(Multiplier::new(cpu, product, 1.0)?),
            _ => Factor::Weight(Multiplier::new(cpu, product, density(input.sample(rows)))?),
        };
        Ok(Self { input, aggregation, factor, gathered })
    }

    /// Those of `rows` that the input has.
    fn present(&self, rows: Range<usize>) -> Range<usize> {
        rows.start.min(self.input.rows)..rows.end.min(self.input.rows)
    }

    fn add_to(
        &self,
        cpu: &Cpu,
        rows: Range<usize>,
        out: &mut Tile<'_>,
        keep: Option<&mut [f32]>,
        scratch: &mut ReadScratch,
    ) -> Result {
        let Self { input, .. } = self;
        let rows = if self.aggregation.is_some() { rows } else { self.present(rows) };
        let mut buffer;
        let gathered = match (&self.aggregation, &self.factor) {
            _ if rows.is_empty() => return Ok(()),
            (_, Factor::ForSparse(matrix, values)) => {
                sparse::add_product(cpu, (input, values), rows, matrix.values(), out);
                return Ok(());
            }
            (Some(aggregation), Factor::One) => {
                aggregation.add_to(cpu, input, rows, out, scratch);
                return Ok(());
            }
            (Some(aggregation), _) => {
                buffer = std::mem::take(&mut scratch.gathered);
                let mut tile = Tile::new(&mut buffer, rows.len(), self.gathered)?;
                tile.values.fill(0.0);
                aggregation.add_to(cpu, input, rows, &mut tile, scratch);
                tile.into_view()
            }
            (None, _) => {
                buffer = std::mem::take(&mut scratch.gathered);
                input.next_span(cpu, rows, &mut buffer, scratch)?
            }
        };
        let kept = keep.unwrap_or_default().chunks_exact_mut(self.gathered);
        for (kept, row) in kept.zip(gathered.lines()) {
            scratch.ahead.touch(1);
            kept.copy_from_slice(row);
        }
        match &self.factor {
            Factor::Weight(weight) => weight.add_to(cpu, gathered, out, &mut scratch.ahead)?,
            _ => out.rows().zip(gathered.lines()).for_each(|(out, row)| add(out, row)),
        }
        scratch.gathered = buffer;
        Ok(())
    }
}

impl<'a> Sum<'a> {
    pub fn new(cpu: &'a Cpu, operation: &Combine<'a, Cpu>) -> Result<Self> {
        let &Combine { rows, width, ref terms, bias, .. } = operation;
        expect("combine", "bias columns", bias.map_or(width, Buffer::width), width)?;
        let terms = terms.iter().filter(|_| rows > 0).map(|it| Plan::new(cpu, it, rows, width));
        Ok(Self { terms: terms.collect::<Result<_>>()?, bias: bias.map(Buffer::values) })
    }

    /// The best number of rows to [`compute`](Self::compute) at once.
    pub fn tile_rows(&self) -> usize {
        let weights = self.terms.iter().filter_map(|term| match &term.factor {
            Factor::Weight(weight) => Some(weight),
            _ => None,
        });
        let is_large = weights.clone().map(Multiplier::size).sum::<usize>() > CACHED_WEIGHTS;
        // A small tile's rows are still in cache when their turn comes. But every tile reads all
        // the weights, and with zeros skipped, each row uses only a part of them.
        match (weights.clone().any(Multiplier::skips_zeros), is_large) {
            (true, _) => 96,
            (false, true) => 48,
            (false, false) => 12,
        }
    }

    /// The width of each term's gathered rows.
    pub fn gathered_widths(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|term| term.gathered)
    }

    /// Lists what [`compute`](Self::compute) will touch when it is given the same.
    pub fn expect(
        &self,
        rows: Range<usize>,
        kept: &[Option<&mut [f32]>],
        scratch: &mut ReadScratch,
    ) {
        for (number, term) in self.terms.iter().enumerate() {
            match &term.aggregation {
                Some(it) => term.input.expect(it.inputs(rows.clone()).iter().copied(), scratch),
                None => term.input.expect_span(term.present(rows.clone()), scratch),
            }
            if let Some(Some(kept)) = kept.get(number) {
                scratch.ahead.expect_rows(kept, term.gathered);
            }
        }
    }

    /// Overwrites `out` with the sums of `rows`, and each term's `kept` with what it has gathered.
    pub fn compute(
        &self,
        cpu: &Cpu,
        rows: Range<usize>,
        out: &mut Tile<'_>,
        kept: &mut [Option<&mut [f32]>],
        scratch: &mut ReadScratch,
    ) -> Result {
        match self.bias {
            Some(bias) => out.rows().for_each(|row| row.copy_from_slice(bias)),
            None => out.values.fill(0.0),
        }
        self.terms.iter().enumerate().try_for_each(|(number, term)| {
            let keep = kept.get_mut(number).and_then(Option::take);
            term.add_to(cpu, rows.clone(), out, keep, scratch)
        })
    }
}
