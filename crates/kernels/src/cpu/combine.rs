//! The fused forward kernel. Each tile of output rows is gathered, multiplied and activated in one
//! go, so only its final values travel to memory.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::aggregate::Aggregation;
use super::buffer::Buffer;
use super::math::add;
use super::matmul::{View, add_product, head_columns, transpose};
use super::rows::Reader;
use super::tiles::{Scratch, tile_rows, with_scratch};
use super::{Cpu, activation, expect, sparse};
use crate::{Combine, Gather, Product, Result, Term};

/// A [`Term`], checked and resolved to slices.
struct Plan<'a> {
    input: Reader<'a>,
    aggregation: Option<Aggregation<'a>>,
    multiplier: Option<Multiplier<'a>>,
    /// The width of a gathered row.
    gathered: usize,
}

/// A weight as one row-major `[from, to]` matrix per head, the order that `gemm` packs fastest.
struct Multiplier<'a> {
    matrices: Cow<'a, [f32]>,
    heads: usize,
    from: usize,
    to: usize,
}

impl<'a> Multiplier<'a> {
    fn new(Product { weight, heads, transposed }: Product<'a, Cpu>) -> Self {
        let (outputs, inputs) = (weight.rows() / heads, weight.width());
        if transposed {
            return Self { matrices: weight.values().into(), heads, from: outputs, to: inputs };
        }
        let (mut matrices, size) = (vec![0.0; weight.values().len()], inputs * outputs);
        for (matrix, rows) in matrices.chunks_mut(size).zip(weight.values().chunks(size)) {
            transpose(rows, inputs, matrix);
        }
        Self { matrices: matrices.into(), heads, from: inputs, to: outputs }
    }

    fn add_to(&self, gathered: &[f32], gathered_width: usize, out: &mut [f32], width: usize) {
        for (head, matrix) in self.matrices.chunks(self.from * self.to).enumerate() {
            let left = View::columns(
                gathered,
                gathered_width,
                head_columns(gathered_width, self.from, head),
            );
            let right = View::columns(matrix, self.to, 0..self.to);
            add_product(out, width, head_columns(width, self.to, head).start, left, right);
        }
    }
}

/// Checks that a row is one slice of `each` columns, or one per head.
fn expect_slices(what: &'static str, width: usize, each: usize, heads: usize) -> Result {
    if width == each { Ok(()) } else { expect("combine", what, width, each * heads) }
}

impl<'a> Plan<'a> {
    fn new(term: &Term<'a, Cpu>, rows: usize, width: usize) -> Result<Self> {
        let input = Reader::new(term.input);
        let aggregation = match term.gather {
            Gather::Own => None,
            Gather::Sources(route) => Some(Aggregation::new(route, false, &input, rows)?),
            Gather::Destinations(route) => Some(Aggregation::new(route, true, &input, rows)?),
        };
        let multiplier = term.product.map(Multiplier::new);
        let heads = aggregation.as_ref().map_or(1, |it| it.heads);
        let gathered = if let Some(Multiplier { heads: products, from, to, .. }) = multiplier {
            expect_slices("gathered columns", heads * input.width, from, products)?;
            expect_slices("output columns", width, to, products)?;
            heads * input.width
        } else {
            let each = input.width.max(width) / heads;
            expect_slices("input columns", input.width, each, heads)?;
            expect_slices("output columns", width, each, heads)?;
            width
        };
        Ok(Self { input, aggregation, multiplier, gathered })
    }

    fn add_to(
        &self,
        cpu: &Cpu,
        rows: Range<usize>,
        out: &mut [f32],
        keep: Option<&mut [f32]>,
        scratch: &mut Scratch,
    ) -> Result {
        let width = out.len() / rows.len();
        let gathered: &[f32] = match &self.aggregation {
            Some(aggregation) if self.multiplier.is_none() => {
                aggregation.add_to(cpu, &self.input, rows, out, &mut scratch.reading);
                return Ok(());
            }
            Some(aggregation) => {
                let tile =
                    keep.map_or_else(|| scratch.tile.reshape(rows.len(), self.gathered), Ok)?;
                tile.fill(0.0);
                aggregation.add_to(cpu, &self.input, rows, tile, &mut scratch.reading);
                tile
            }
            None => {
                let present = rows.start.min(self.input.rows)..rows.end.min(self.input.rows);
                if let (Some(values), Some(Multiplier { matrices, heads: 1, .. })) =
                    (self.input.sparse, &self.multiplier)
                {
                    sparse::add_product(
                        cpu,
                        (&self.input, values),
                        present,
                        (matrices, width),
                        out,
                    );
                    return Ok(());
                }
                self.input.span(cpu, present, &mut scratch.tile)?
            }
        };
        match &self.multiplier {
            Some(multiplier) => multiplier.add_to(gathered, self.gathered, out, width),
            None => add(out, gathered),
        }
        Ok(())
    }
}

pub(super) fn forward(cpu: &Cpu, operation: Combine<'_, Cpu>, out: &mut Buffer) -> Result {
    let Combine { rows, width, terms, bias, activation } = operation;
    expect("combine", "bias columns", bias.map_or(width, Buffer::width), width)?;
    if rows == 0 {
        let mut kept = terms.into_iter().filter_map(|term| term.keep);
        return kept
            .try_for_each(|it| it.reshape(0, 1).map(drop))
            .and(out.reshape(0, width).map(drop));
    }
    let plans =
        terms.iter().map(|term| Plan::new(term, rows, width)).collect::<Result<Vec<_>>>()?;
    let step = tile_rows(rows, plans.iter().map(|plan| plan.gathered).fold(width, usize::max));

    let mut kept = Vec::new();
    for (term, plan) in terms.into_iter().zip(&plans) {
        let values = term.keep.map(|buffer| buffer.reshape(rows, plan.gathered)).transpose()?;
        kept.push(values.unwrap_or_default().chunks_mut(step * plan.gathered));
    }
    let tiles: Vec<_> = (out.reshape(rows, width)?.chunks_mut(step * width))
        .map(|tile| (tile, kept.iter_mut().map(Iterator::next).collect::<Vec<_>>()))
        .collect();

    tiles.into_par_iter().enumerate().with_max_len(1).try_for_each(|(number, (tile, kept))| {
        let rows = number * step..rows.min((number + 1) * step);
        match bias {
            Some(bias) => {
                tile.chunks_exact_mut(width).for_each(|row| row.copy_from_slice(bias.values()))
            }
            None => tile.fill(0.0),
        }
        with_scratch(|scratch| {
            let mut terms = plans.iter().zip(kept);
            terms.try_for_each(|(plan, keep)| plan.add_to(cpu, rows.clone(), tile, keep, scratch))
        })?;
        if let Some(activation) = activation {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (row, values) in rows.zip(tile.chunks_exact_mut(width)) {
                        activation::forward(activation, row, values);
                    }
                },
            );
        }
        Ok(())
    })
}
