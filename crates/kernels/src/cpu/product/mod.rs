//! Matrix products of a tile, by one of two kernels.
//!
//! Both add the terms of a sum one after the other, in the order of the inner index, so they give
//! the same bits: the one that skips zeros only leaves out terms that change nothing.

mod dense;
mod skipping;

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::Cpu;
use super::ahead::Ahead;
use super::matrix::{Tile, View};
use super::vectors::even_runs;

/// A panel of this many values stays in the first-level cache while all rows pass over it.
const PANEL_VALUES: usize = 6 << 10;

/// Which kernel multiplies.
#[derive(Clone, Copy)]
enum Method {
    Dense,
    /// For a left factor that ReLU or dropout has thinned.
    SkipZeros,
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
        let (method, panel_vectors) = if skipping::is_faster(density, columns.div_ceil(lanes)) {
            (Method::SkipZeros, skipping::panel_vectors(lanes))
        } else {
            (Method::Dense, dense::panel_vectors(registers))
        };
        Self { method, depth, columns, lanes, panel_vectors }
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
pub(super) fn pack(cpu: &Cpu, columns: View<'_>, panel: &mut [f32]) {
    struct Pack<'a>(View<'a>, &'a mut [f32]);

    impl WithSimd for Pack<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(View { values, rows, columns, stride, is_transposed }, panel) = self;
            let width = panel.len() / rows;
            if is_transposed {
                panel.fill(0.0);
                // A band of rows is one cache line of each column.
                for (first, band) in (0..).step_by(16).zip(panel.chunks_mut(16 * width)) {
                    for column in 0..columns {
                        let from = &values[column * stride + first..];
                        band.chunks_exact_mut(width).zip(from).for_each(|(to, x)| to[column] = *x);
                    }
                }
                return;
            }
            for (row, to) in panel.chunks_exact_mut(width).enumerate() {
                let (from, rest) = S::as_simd_f32s(&values[row * stride..][..columns]);
                let to = S::as_mut_simd_f32s(to).0;
                for (at, to) in to.iter_mut().enumerate() {
                    *to = from.get(at).copied().unwrap_or_else(|| simd.partial_load_f32s(rest));
                }
            }
        }
    }
    cpu.run(Pack(columns, panel));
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
) {
    assert_eq!([left.columns, out.width], [layout.depth, layout.columns]);
    let operands = Operands { out, left, layout, packed, ahead };
    match (layout.method, left.is_transposed) {
        (Method::Dense, false) => cpu.run(dense::Product::<false>(operands)),
        (Method::Dense, true) => cpu.run(dense::Product::<true>(operands)),
        (Method::SkipZeros, _) => cpu.run(skipping::Product(operands)),
    }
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
