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

/// What one step of the inner index does to a vector of sums.
pub(super) trait Step: Copy {
    fn apply<S: Simd>(self, simd: S, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s;
}

#[derive(Clone, Copy)]
pub(super) struct MulAdd;

impl Step for MulAdd {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        mul_add(simd, left, right, sum)
    }
}

pub(super) struct Product<'a, T>(pub Operands<'a>, pub T);

impl<T: Step> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let layout = self.0.layout;
        for depths in layout.depths(usize::MAX) {
            for columns in layout.panels() {
                with_constant!(columns.len() / S::F32_LANES, [1 2 3 4], |N| {
                    match self.0.left.is_transposed {
                        true => self.add_panel::<S, N, true>(simd, &depths, &columns),
                        false => self.add_panel::<S, N, false>(simd, &depths, &columns),
                    }
                });
            }
        }
    }
}

#[inline(always)]
fn add_step<S: Simd, const N: usize>(
    (simd, step): (S, impl Step),
    sums: &mut [[S::f32s; N]; ROWS],
    left: impl Fn(usize) -> f32,
    right: [S::f32s; N],
) {
    for (offset, sums) in sums.iter_mut().enumerate() {
        let value = simd.splat_f32s(left(offset));
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = step.apply(simd, value, right, *sum);
        }
    }
}

impl<'a, T: Step> Product<'a, T> {
    #[inline(always)]
    fn add_panel<S: Simd, const N: usize, const IS_TRANSPOSED: bool>(
        &mut self,
        simd: S,
        depths: &Range<usize>,
        columns: &Range<usize>,
    ) {
        let (panel, _) = S::as_simd_f32s(self.0.panel(depths, columns)).0.as_chunks::<N>();
        let (Operands { out, left, ahead, .. }, step) = (&mut self.0, (simd, self.1));
        for first in (0..left.rows).step_by(ROWS) {
            // Past the last row, whatever is computed is not stored.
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
                    let mut at = (depths.start + start) * left.stride + first;
                    let last = left.values.len().checked_sub(ROWS).expect("it is padded");
                    for right in panel {
                        assert!(at <= last);
                        let across = &left.values[at..at + ROWS];
                        add_step(step, &mut sums, |offset| across[offset], *right);
                        at += left.stride;
                    }
                    continue;
                }
                // Zipped, since a check of bounds between the loads would make the sums spill.
                let [a, b, c, d, e, f] = lines;
                let at = |line: &'a [f32]| &line[start..];
                let left = at(a).iter().zip(at(b)).zip(at(c)).zip(at(d)).zip(at(e)).zip(at(f));
                for (right, (((((a, b), c), d), e), f)) in panel.iter().zip(left) {
                    add_step(step, &mut sums, |offset| *[a, b, c, d, e, f][offset], *right);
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
