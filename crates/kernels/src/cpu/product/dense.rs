//! The dense kernel: six rows of the result, a few vectors wide, stay in registers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::Operands;
use crate::cpu::vectors::{load, mul_add, store, with_constant};

const ROWS: usize = 6;
/// Steps of the inner index between two chances to read ahead.
const STEPS: usize = 32;

/// As many as leave registers for a row of the panel and a broadcast value.
pub(super) fn panel_vectors(registers: usize) -> usize {
    if registers < 32 { 2 } else { 4 }
}

pub(super) struct Product<'a, const IS_TRANSPOSED: bool>(pub Operands<'a>);

impl<const IS_TRANSPOSED: bool> WithSimd for Product<'_, IS_TRANSPOSED> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let layout = self.0.layout;
        for depths in layout.depths(usize::MAX) {
            for columns in layout.panels() {
                with_constant!(columns.len() / S::F32_LANES, [1 2 3 4], |N| {
                    self.add_panel::<S, N>(simd, &depths, &columns)
                });
            }
        }
    }
}

/// One step of the inner index.
#[inline(always)]
fn add_step<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [[S::f32s; N]; ROWS],
    left: impl Fn(usize) -> f32,
    right: [S::f32s; N],
) {
    for (offset, sums) in sums.iter_mut().enumerate() {
        let value = simd.splat_f32s(left(offset));
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = mul_add(simd, value, right, *sum);
        }
    }
}

impl<'a, const IS_TRANSPOSED: bool> Product<'a, IS_TRANSPOSED> {
    #[inline(always)]
    fn add_panel<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        depths: &Range<usize>,
        columns: &Range<usize>,
    ) {
        let (panel, _) = S::as_simd_f32s(self.0.panel(depths, columns)).0.as_chunks::<N>();
        let Operands { out, left, ahead, .. } = &mut self.0;
        for first in (0..left.rows).step_by(ROWS) {
            // Past the last row, that one is computed again, and not stored.
            let row = |offset: usize| (first + offset).min(left.rows - 1);
            let mut sums = [[simd.splat_f32s(0.0); N]; ROWS];
            let mut lines: [&[f32]; ROWS] = [&[]; ROWS];
            for offset in 0..ROWS {
                sums[offset] =
                    load::<S, N>(&out.values[row(offset) * out.stride + columns.start..]);
                if !IS_TRANSPOSED {
                    let start = row(offset) * left.stride + depths.start;
                    lines[offset] = &left.values[start..][..panel.len()];
                }
            }
            for (start, panel) in (0..).step_by(STEPS).zip(panel.chunks(STEPS)) {
                ahead.during(panel.len() * ROWS * N);
                if IS_TRANSPOSED {
                    let values = &left.values[(depths.start + start) * left.stride + first..];
                    for (step, right) in panel.iter().enumerate() {
                        let across = &values[step * left.stride..step * left.stride + ROWS];
                        add_step(simd, &mut sums, |offset| across[offset], *right);
                    }
                    continue;
                }
                // Zipped, since a check of bounds between the loads would make the sums spill.
                let [a, b, c, d, e, f] = lines;
                let at = |line: &'a [f32]| &line[start..];
                let left = at(a).iter().zip(at(b)).zip(at(c)).zip(at(d)).zip(at(e)).zip(at(f));
                for (right, (((((a, b), c), d), e), f)) in panel.iter().zip(left) {
                    add_step(simd, &mut sums, |offset| *[a, b, c, d, e, f][offset], *right);
                }
            }
            for (row, sums) in (first..first + ROWS).zip(sums) {
                if row < left.rows {
                    store::<S, N>(sums, &mut out.values[row * out.stride + columns.start..]);
                }
            }
        }
    }
}
