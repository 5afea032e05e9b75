//! Matrix products of a tile, by one of two kernels.
//!
//! Both add the terms of a sum one after the other, in the order of the inner index, so they give
//! the same bits: with a finite right factor, the one that skips zeros only leaves out terms that
//! change nothing. In bf16, every product is dense.

mod dense;
mod pairs;
mod skipping;

use std::ops::Range;

use super::Cpu;
use super::ahead::Ahead;
use super::matrix::{Tile, View};
use super::vectors::even_runs;
use crate::Result;

/// A panel of this many values stays in the first-level cache while all rows pass over it.
const PANEL_VALUES: usize = 6 << 10;

/// Which kernel multiplies.
#[derive(Clone, Copy)]
enum Method {
    Dense,
    /// For a left factor that ReLU or dropout has thinned.
    SkipZeros,
    /// In bf16.
    Pairs,
}

/// The share of the values in `rows` that are not zero; one if there are none.
#[inline(always)]
pub(super) fn density<'a>(rows: impl Iterator<Item = &'a [f32]>) -> f32 {
    let (mut values, mut zeros) = (0, 0);
    for row in rows {
        values += row.len();
        zeros += row.iter().map(|&value| u32::from(value == 0.0)).sum::<u32>() as usize;
    }
    1.0 - zeros as f32 / values.max(1) as f32
}

/// How a right factor is laid out for its kernel: in panels of whole vectors, one after the other,
/// each row-major. The last is filled up with zeros.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    method: Method,
    depth: usize,
    columns: usize,
    lanes: usize,
    panel_vectors: usize,
}

impl Layout {
    /// For a right factor of `depth` rows, and a left one of that [`density`].
    pub fn new(cpu: &Cpu, density: f32, depth: usize, columns: usize) -> Self {
        let (lanes, registers) = cpu.vectors();
        let dense = dense::panel_vectors(registers);
        let (method, panel_vectors, depth) = if cpu.is_bf16 {
            (Method::Pairs, dense, depth.div_ceil(2))
        } else if skipping::is_faster(density, columns.div_ceil(lanes)) {
            (Method::SkipZeros, skipping::panel_vectors(lanes), depth)
        } else {
            (Method::Dense, dense, depth)
        };
        Self { method, depth, columns, lanes, panel_vectors }
    }

    pub fn skips_zeros(self) -> bool {
        matches!(self.method, Method::SkipZeros)
    }

    /// The values that it takes.
    pub fn size(self) -> usize {
        self.depth * self.columns.next_multiple_of(self.lanes)
    }

    /// The columns of each panel, with the padding.
    fn panels(self) -> impl Iterator<Item = Range<usize>> + Clone {
        let runs = even_runs(self.columns.div_ceil(self.lanes), self.panel_vectors);
        runs.map(move |run| run.start * self.lanes..run.end * self.lanes)
    }

    /// Cuts `packed` into its panels, each with the columns of the factor that it holds.
    pub fn split(self, mut packed: &mut [f32]) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
        self.panels().map(move |columns| {
            let panel = packed.split_off_mut(..self.depth * columns.len()).expect("it is as large");
            (columns.start..columns.end.min(self.columns), panel)
        })
    }

    /// Equal pieces of the depth, of at most `most` rows, whose panels fit the cache.
    fn depths(self, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let widest = self.panels().map(|columns| columns.len()).max().unwrap_or(1);
        even_runs(self.depth, most.min(PANEL_VALUES.div_ceil(widest).next_multiple_of(4)))
    }
}

/// Fills a `panel` with `columns`, a part of a right factor.
pub(super) fn pack(cpu: &Cpu, columns: View<'_>, panel: &mut [f32]) -> Result {
    if cpu.is_bf16 {
        return pairs::with_pairs(cpu, columns.transposed(), |it| {
            it.transposed().copy_to(cpu, panel)
        });
    }
    columns.copy_to(cpu, panel);
    Ok(())
}

/// Adds `left` times a `packed` right factor to `out`, and reads `ahead` meanwhile.
///
/// A transposed `left` must be a view of a [`Tile`], whose padding may be read.
pub(super) fn add_product(
    cpu: &Cpu,
    out: Tile<'_>,
    left: View<'_>,
    (layout, packed): (Layout, &[f32]),
    ahead: &mut Ahead,
) -> Result {
    let mut multiply = |left: View<'_>| {
        assert_eq!([left.columns, out.width], [layout.depth, layout.columns]);
        let out = Tile { values: &mut *out.values, ..out };
        let operands = Operands { out, left, layout, packed, ahead };
        match layout.method {
            Method::Dense => cpu.run(dense::Product(operands, dense::MulAdd)),
            Method::SkipZeros => cpu.run(skipping::Product(operands)),
            Method::Pairs => pairs::multiply(cpu, operands),
        }
    };
    if cpu.is_bf16 {
        return pairs::with_pairs(cpu, left, multiply);
    }
    multiply(left);
    Ok(())
}

struct Operands<'a> {
    out: Tile<'a>,
    left: View<'a>,
    layout: Layout,
    packed: &'a [f32],
    ahead: &'a mut Ahead,
}

impl<'a> Operands<'a> {
    /// The rows `depths` of the panel that holds `columns`.
    #[inline(always)]
    fn panel(&self, depths: &Range<usize>, columns: &Range<usize>) -> &'a [f32] {
        let first = columns.start * self.layout.depth + depths.start * columns.len();
        &self.packed[first..][..depths.len() * columns.len()]
    }
}
