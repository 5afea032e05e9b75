//! The sum of a [`Combine`], a tile at a time: each term is gathered and multiplied while the tile
//! is in cache.

use std::ops::Range;

use rayon::prelude::*;

use super::aggregate::Aggregation;
use super::buffer::{Buffer, Lent};
use super::math::add;
use super::matrix::{Tile, View, head_columns};
use super::product::{Layout, add_product, density, pack};
use super::rows::Reader;
use super::tasks::ReadScratch;
use super::{Cpu, expect, sparse};
use crate::{Combine, Gather, Product, Result, Term};

/// A [`Combine`] without its activation, checked and made ready.
pub(super) struct Sum<'a> {
    terms: Vec<Plan<'a>>,
    bias: Option<&'a [f32]>,
}

/// A [`Term`], resolved to slices.
struct Plan<'a> {
    input: Reader<'a>,
    aggregation: Option<Aggregation<'a>>,
    multiplier: Option<Multiplier<'a>>,
    /// The width of a gathered row.
    gathered: usize,
}

/// A weight as one `[from, to]` matrix per head.
struct Multiplier<'a> {
    matrices: Lent<'a>,
    /// How each is packed. For sparse features it is plain row-major.
    layout: Option<Layout>,
    from: usize,
    to: usize,
}

/// A part of a weight, and its place in a [`Multiplier`].
type Packing<'a> = (View<'a>, &'a mut [f32]);

impl<'a> Multiplier<'a> {
    fn new(cpu: &'a Cpu, product: Product<'_, Cpu>, density: Option<f32>) -> Result<Self> {
        let (outputs, inputs) = (product.weight.rows() / product.heads, product.weight.width());
        let (from, to) = if product.transposed { (outputs, inputs) } else { (inputs, outputs) };
        let layout = density.map(|density| Layout::new(cpu, density, from, to));
        let matrices = cpu.pool.lend(product.heads, layout.map_or(from * to, Layout::size))?;
        Ok(Self { matrices, layout, from, to })
    }

    /// What must be packed before it is used.
    fn parts<'b>(&'b mut self, product: Product<'b, Cpu>, parts: &mut Vec<Packing<'b>>) {
        let size = self.matrices.width();
        let weights = product.weight.values().chunks(self.from * self.to);
        for (weight, matrix) in weights.zip(self.matrices.values_mut().chunks_mut(size)) {
            let weight = View::of(weight, product.weight.width());
            let weight = if product.transposed { weight } else { weight.transposed() };
            match self.layout {
                Some(layout) => parts.extend(
                    layout.split(matrix).map(|(columns, to)| (weight.narrowed(columns), to)),
                ),
                None => {
                    let bands = (0..).step_by(64).zip(matrix.chunks_mut(64 * self.to));
                    parts.extend(bands.map(|(first, to)| {
                        let rows = first..first + to.len() / self.to;
                        (weight.transposed().narrowed(rows).transposed(), to)
                    }));
                }
            }
        }
    }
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
        let is_plain_product =
            aggregation.is_none() && term.product.is_some_and(|it| it.heads == 1);
        input.sparse = input.sparse.filter(|_| is_plain_product);
        let Some(product) = term.product else {
            let each = input.width.max(width) / heads;
            expect_slices("input columns", input.width, each, heads)?;
            expect_slices("output columns", width, each, heads)?;
            return Ok(Self { input, aggregation, multiplier: None, gathered: width });
        };
        let density = match (&aggregation, input.sparse) {
            (Some(_), _) => Some(1.0),
            (None, Some(_)) => None,
            (None, None) => Some(density(input.sample(rows))),
        };
        let (multiplier, gathered) = (Multiplier::new(cpu, product, density)?, heads * input.width);
        expect_slices("gathered columns", gathered, multiplier.from, product.heads)?;
        expect_slices("output columns", width, multiplier.to, product.heads)?;
        Ok(Self { input, aggregation, multiplier: Some(multiplier), gathered })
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
        let rows = if self.aggregation.is_some() { rows } else { self.present(rows) };
        if rows.is_empty() {
            return Ok(());
        }
        if let (Some(values), Some(multiplier)) = (self.input.sparse, &self.multiplier) {
            sparse::add_product(
                cpu,
                (&self.input, values),
                rows,
                multiplier.matrices.values(),
                out,
            );
            return Ok(());
        }
        if let (Some(aggregation), None) = (&self.aggregation, &self.multiplier) {
            aggregation.add_to(cpu, &self.input, rows, out, scratch);
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut scratch.gathered);
        let mut gathered = Tile::new(&mut buffer, rows.len(), self.gathered)?;
        match &self.aggregation {
            Some(aggregation) => {
                gathered.values.fill(0.0);
                aggregation.add_to(cpu, &self.input, rows.clone(), &mut gathered, scratch);
            }
            None => self.input.copy_next(cpu, &mut gathered, scratch),
        }
        cpu.vectorized(
            #[inline(always)]
            || {
                if self.multiplier.is_none() {
                    out.rows().zip(gathered.rows()).for_each(|(out, row)| add(out, row));
                }
                for (kept, row) in
                    keep.unwrap_or_default().chunks_exact_mut(self.gathered).zip(gathered.rows())
                {
                    scratch.ahead.touch(1);
                    kept.copy_from_slice(row);
                }
            },
        );
        if let Some(&Multiplier { ref matrices, layout: Some(layout), from, to }) =
            self.multiplier.as_ref()
        {
            for head in 0..matrices.rows() {
                let left = gathered.view().narrowed(head_columns(self.gathered, from, head));
                let out = out.part(0..rows.len(), head_columns(out.width, to, head));
                add_product(cpu, out, left, (layout, matrices.row(head)), &mut scratch.ahead);
            }
        }
        scratch.gathered = buffer;
        Ok(())
    }
}

impl<'a> Sum<'a> {
    pub fn new(cpu: &'a Cpu, operation: &Combine<'a, Cpu>) -> Result<Self> {
        let &Combine { rows, width, ref terms, bias, .. } = operation;
        expect("combine", "bias columns", bias.map_or(width, Buffer::width), width)?;
        let terms = if rows == 0 { &[] } else { &terms[..] };
        let mut plans =
            terms.iter().map(|it| Plan::new(cpu, it, rows, width)).collect::<Result<Vec<_>>>()?;
        let mut parts = Vec::new();
        for (plan, term) in plans.iter_mut().zip(terms) {
            if let Some((multiplier, product)) = plan.multiplier.as_mut().zip(term.product) {
                multiplier.parts(product, &mut parts);
            }
        }
        cpu.for_each(parts.into_par_iter(), |_, (columns, panel)| pack(cpu, columns, panel));
        Ok(Self { terms: plans, bias: bias.map(Buffer::values) })
    }

    /// The values in all its weights.
    pub fn weights(&self) -> usize {
        let multipliers = self.terms.iter().filter_map(|term| term.multiplier.as_ref());
        multipliers.map(|it| it.matrices.values().len()).sum()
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
