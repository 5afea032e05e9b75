//! The kernel that skips zeros: a long piece of one row of the result stays in registers, and each
//! non-zero value of the left factor adds a row of the panel to it.
//!
//! That takes a load for each multiply-add, which the first-level cache can just keep up with.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::Operands;
use crate::cpu::matrix::View;
use crate::cpu::vectors::{MAX_VECTORS, load, mul_add, store, with_vectors};

/// The rows whose non-zero values are found at once.
const ROWS: usize = 256;

/// This many sums keep two units busy.
const BUSY_VECTORS: usize = 8;
/// With that many, skipping is the faster way up to this share of values that are not zero.
const MAX_DENSITY: f32 = 0.6;

/// Whether this kernel beats the dense one, for a result that is `vectors` wide.
pub(super) fn is_faster(density: f32, vectors: usize) -> bool {
    density < MAX_DENSITY * vectors.min(BUSY_VECTORS) as f32 / BUSY_VECTORS as f32
}

/// A panel of wide vectors would otherwise be too shallow.
pub(super) fn panel_vectors(lanes: usize) -> usize {
    if lanes < 16 { MAX_VECTORS } else { BUSY_VECTORS }
}

pub(super) struct Product<'a>(pub Operands<'a>);

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (layout, left, mut masks) = (self.0.layout, self.0.left, [0; ROWS]);
        for first in (0..left.rows).step_by(ROWS) {
            let masks = &mut masks[..ROWS.min(left.rows - first)];
            for depths in layout.depths(u64::BITS as usize) {
                mark_nonzeros(left, first, &depths, masks);
                for columns in layout.panels() {
                    with_vectors!(columns.len() / S::F32_LANES, |N| {
                        self.add_panel::<S, N>(simd, (first, masks), &depths, &columns)
                    });
                }
            }
        }
    }
}

/// For each row from `first` on, sets a bit for each of the columns `depths` that is not zero.
#[inline(always)]
fn mark_nonzeros(left: View<'_>, first: usize, depths: &Range<usize>, masks: &mut [u64]) {
    // In halves, so that a lane of the masks is as wide as a value.
    let mut halves = [[0_u32; ROWS]; 2];
    for (half, start) in halves.iter_mut().zip(depths.clone().step_by(32)) {
        let (half, count) = (&mut half[..masks.len()], 32.min(depths.end - start));
        if left.is_transposed {
            for bit in 0..count {
                let values = &left.values[(start + bit) * left.stride + first..];
                for (mask, &value) in half.iter_mut().zip(values) {
                    *mask |= if value == 0.0 { 0 } else { 1 << bit };
                }
            }
            continue;
        }
        for (row, mask) in (first..).zip(half) {
            let values = &left.values[row * left.stride + start..];
            let bits = |values: &[f32]| {
                let bit = |(bit, &value): (usize, &f32)| u32::from(value != 0.0) << bit;
                values.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit)
            };
            *mask = match values.first_chunk::<32>() {
                Some(values) => bits(values) & u32::MAX >> (32 - count),
                None => bits(&values[..count]),
            };
        }
    }
    for ((mask, low), high) in masks.iter_mut().zip(halves[0]).zip(halves[1]) {
        *mask = u64::from(high) << 32 | u64::from(low);
    }
}

impl Product<'_> {
    #[inline(always)]
    fn add_panel<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (first, masks): (usize, &[u64]),
        depths: &Range<usize>,
        columns: &Range<usize>,
    ) {
        let (panel, _) = S::as_simd_f32s(self.0.panel(depths, columns)).0.as_chunks::<N>();
        let Operands { out, left, ahead, .. } = &mut self.0;
        let [down, across] = if left.is_transposed { [1, left.stride] } else { [left.stride, 1] };
        for (row, &mask) in (first..).zip(masks) {
            let out = &mut out.values[row * out.stride + columns.start..];
            let values = &left.values[row * down + depths.start * across..];
            let (mut sums, mut mask) = (load::<S, N>(out), mask);
            ahead.during((mask.count_ones() as usize + 2) * N);
            while mask != 0 {
                let step = mask.trailing_zeros() as usize;
                mask &= mask - 1;
                let value = simd.splat_f32s(values[step * across]);
                for (sum, &right) in sums.iter_mut().zip(&panel[step]) {
                    *sum = mul_add(simd, value, right, *sum);
                }
            }
            store::<S, N>(sums, out);
        }
    }
}
