//! Sums that are held in vector registers, written once for every instruction set.

use std::any::TypeId;
use std::ops::Range;

use pulp::{Scalar128b, Simd};

/// With a broadcast factor and a loaded operand, these fill the sixteen registers of AVX2.
pub(super) const MAX_VECTORS: usize = 13;

/// Evaluates `$body` with `$name` a constant that equals `$count`, which is one of the `$value`s.
macro_rules! with_constant {
    ($count:expr, [$($value:literal)*], |$name:ident| $body:expr) => {
        match $count {
            $($value => {
                const $name: usize = $value;
                $body
            })*
            count => unreachable!("no kernel holds {count} vectors"),
        }
    };
}

/// The same for up to [`MAX_VECTORS`].
macro_rules! with_vectors {
    ($count:expr, |$name:ident| $body:expr) => {
        $crate::cpu::vectors::with_constant!($count, [1 2 3 4 5 6 7 8 9 10 11 12 13], |$name| $body)
    };
}
pub(super) use {with_constant, with_vectors};

/// `a * b + c`, rounded once wherever the processor has an instruction for that.
#[inline(always)]
pub(super) fn mul_add<S: Simd>(simd: S, a: S::f32s, b: S::f32s, c: S::f32s) -> S::f32s {
    if TypeId::of::<S>() == TypeId::of::<Scalar128b>() {
        simd.add_f32s(simd.mul_f32s(a, b), c)
    } else {
        simd.mul_add_f32s(a, b, c)
    }
}

/// The first `N` vectors of `values`.
#[inline(always)]
pub(super) fn load<S: Simd, const N: usize>(values: &[f32]) -> [S::f32s; N] {
    let mut vectors = [bytemuck::Zeroable::zeroed(); N];
    vectors.copy_from_slice(S::as_simd_f32s(&values[..N * S::F32_LANES]).0);
    vectors
}

#[inline(always)]
pub(super) fn store<S: Simd, const N: usize>(vectors: [S::f32s; N], out: &mut [f32]) {
    S::as_mut_simd_f32s(&mut out[..N * S::F32_LANES]).0.copy_from_slice(&vectors);
}

/// Adds each of `rows`, times its factor, to `sums`: one after the other.
///
/// The length of `sums` takes `N` vectors, and at least one whole. If it is no multiple of the
/// lanes, the last vector overlaps the one before, and both compute the same there.
#[inline(always)]
pub(super) fn add_in_registers<'a, S: Simd, const N: usize>(
    simd: S,
    sums: &mut [f32],
    rows: impl Iterator<Item = (f32, &'a [f32])>,
) {
    let (lanes, length) = (S::F32_LANES, sums.len());
    assert!(length > (N - 1) * lanes && length >= lanes);
    let start = |vector: usize| if vector + 1 < N { vector * lanes } else { length - lanes };
    let mut held = [simd.splat_f32s(0.0); N];
    for (vector, held) in held.iter_mut().enumerate() {
        [*held] = load::<S, 1>(&sums[start(vector)..]);
    }
    for (factor, row) in rows {
        let (factor, row) = (simd.splat_f32s(factor), &row[..length]);
        for (vector, held) in held.iter_mut().enumerate() {
            let [values] = load::<S, 1>(&row[start(vector)..]);
            *held = mul_add(simd, factor, values, *held);
        }
    }
    for (vector, held) in held.into_iter().enumerate() {
        store::<S, 1>([held], &mut sums[start(vector)..]);
    }
}

/// The sums of the products of `shared` with each of `rows`, which are as long.
#[inline(always)]
pub(super) fn dots<S: Simd, const N: usize>(
    simd: S,
    shared: &[f32],
    rows: [&[f32]; N],
) -> [f32; N] {
    let (whole, rest) = S::as_simd_f32s(shared);
    let (mut sums, mut vectors) = ([simd.splat_f32s(0.0); N], [whole; N]);
    for row in 0..N {
        let (values, last) = S::as_simd_f32s(&rows[row][..shared.len()]);
        vectors[row] = &values[..whole.len()];
        if !rest.is_empty() {
            sums[row] = simd.mul_f32s(simd.partial_load_f32s(rest), simd.partial_load_f32s(last));
        }
    }
    for (at, &shared) in whole.iter().enumerate() {
        for row in 0..N {
            sums[row] = mul_add(simd, shared, vectors[row][at], sums[row]);
        }
    }
    let mut totals = [0.0; N];
    for row in 0..N {
        totals[row] = simd.reduce_sum_f32s(sums[row]);
    }
    totals
}

/// Cuts `vectors` into the fewest runs of at most `most`, as equal as can be.
#[inline(always)]
pub(super) fn even_runs(vectors: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let runs = vectors.div_ceil(most);
    (0..runs).map(move |run| run * vectors / runs..(run + 1) * vectors / runs)
}

/// Weighted sums of rows that are `width` wide, a panel of columns at a time.
pub(super) struct RowSums {
    panels: Vec<Range<usize>>,
}

impl RowSums {
    pub fn new(width: usize, lanes: usize) -> Self {
        let runs = even_runs(width.div_ceil(lanes), MAX_VECTORS);
        Self { panels: runs.map(|run| run.start * lanes..width.min(run.end * lanes)).collect() }
    }

    /// Adds to `sums` the rows of `table` that begin at the given places, each times its factor.
    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        sums: &mut [f32],
        table: &[f32],
        rows: impl Iterator<Item = (f32, usize)> + Clone,
    ) {
        for panel in &self.panels {
            let (sums, length) = (&mut sums[panel.clone()], panel.len());
            let rows = rows.clone().map(|(factor, start)| {
                (factor, &table[start + panel.start..start + panel.start + length])
            });
            if length < S::F32_LANES {
                for (factor, row) in rows {
                    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
                }
                continue;
            }
            with_vectors!(length.div_ceil(S::F32_LANES), |N| {
                add_in_registers::<S, N>(simd, sums, rows)
            });
        }
    }
}
