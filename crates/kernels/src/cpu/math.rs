//! Small loops that the compiler vectorises. None reorders a sum, so the width of the vectors
//! changes no bit.

/// `sums += values`, over the length of `sums`.
#[inline(always)]
pub(super) fn add(sums: &mut [f32], values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// `sums += factor * values`, over the length of `sums`.
#[inline(always)]
pub(super) fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// The sum of `term(a[i], b[i])`, in sixteen interleaved lanes.
#[inline(always)]
pub(super) fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) =
        (a.as_chunks::<16>(), b[..a.len()].as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..16 {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let mut quarter = [0.0; 4];
    for lane in 0..4 {
        quarter[lane] = (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]);
    }
    let mut sum = (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum += term(a, b);
    }
    sum
}

#[inline(always)]
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

/// `e^x` for `x <= 0`, within 2 parts in 10^7. Below -60 it is 0, which keeps subnormal numbers,
/// and their slow arithmetic, out of the gradients. NaN stays NaN.
#[inline(always)]
pub(super) fn exp_negative(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let rest = x - power * LN_2_HIGH - power * LN_2_LOW;
    // In pairs, since one chain of fourteen operations would leave the processor waiting.
    let square = rest * rest;
    let high = (1.0 / 24.0 + rest * (1.0 / 120.0)) + square * (1.0 / 720.0 + rest * (1.0 / 5040.0));
    let series = 1.0 + (rest + (square * (0.5 + rest * (1.0 / 6.0)) + (square * square) * high));
    let two_to_power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { series * two_to_power }
}

/// `e^x - 1` for `x <= 0`, within 2 * 10^-7, in few operations. `mul_add` may round once or twice.
#[inline(always)]
pub(super) fn exp_minus_one(x: f32, mul_add: impl Fn(f32, f32, f32) -> f32) -> f32 {
    // As `ROUND` above, with the exponent's bias added.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    // The polynomial of least relative error for 2^f, where f is within a half of zero.
    #[allow(clippy::approx_constant)]
    const SERIES: [f32; 5] = [0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147];
    let x = if x > -20.0 { x } else { -20.0 };
    let shifted = mul_add(x, std::f32::consts::LOG2_E, ROUND);
    let rest = mul_add(x, std::f32::consts::LOG2_E, ROUND - shifted);
    let mut series = SERIES[0];
    for coefficient in [SERIES[1], SERIES[2], SERIES[3], SERIES[4], 1.0] {
        series = mul_add(series, rest, coefficient);
    }
    mul_add(series, f32::from_bits(shifted.to_bits() << 23), -1.0)
}

/// The standard normal distribution at one point.
pub(super) struct Normal {
    /// The probability of a smaller value, within 3 * 10^-7.
    pub below: f32,
    pub density: f32,
}

impl Normal {
    /// By formula 26.2.17 of Abramowitz and Stegun, which needs only the density and a polynomial.
    #[inline(always)]
    pub fn at(x: f32) -> Self {
        const SERIES: [f32; 5] = [1.3302745, -1.8212559, 1.7814779, -0.35656378, 0.31938154];
        const DENSITY_AT_ZERO: f32 = 0.3989423;
        let density = DENSITY_AT_ZERO * exp_negative(-0.5 * x * x);
        let t = 1.0 / (1.0 + 0.2316419 * x.abs());
        let series = SERIES[1..].iter().fold(SERIES[0], |sum, coefficient| sum * t + coefficient);
        let tail = density * t * series;
        Self { below: if x < 0.0 { tail } else { 1.0 - tail }, density }
    }
}

#[cfg(test)]
mod tests {
    use super::{Normal, exp_minus_one, exp_negative};

    #[test]
    fn the_normal_distribution_is_the_integral_of_its_density() {
        const STEP: f64 = 1e-4;
        let density = |x: f64| (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt();
        let mut below = 0.0;
        for x in (-120_000..120_000).map(|step| f64::from(step) * STEP) {
            below += STEP * density(x - STEP / 2.0);
            let error = f64::from(Normal::at(x as f32).below) - below;
            assert!(error.abs() < 3e-7, "{x}: {error}");
        }
    }

    #[test]
    fn exp_minus_one_is_accurate_however_it_rounds() {
        for mul_add in [f32::mul_add, |a, b, c| a * b + c] {
            for x in (0..300_000).map(|step| step as f32 * -1e-4).chain([f32::NEG_INFINITY]) {
                let error = f64::from(exp_minus_one(x, mul_add)) - f64::from(x).exp_m1();
                assert!(error.abs() < 2e-7, "{x}: {error}");
            }
        }
    }

    #[test]
    fn exp_is_accurate_and_keeps_nan() {
        for x in (0..600_000).map(|step| step as f32 * -1e-4) {
            let error = f64::from(exp_negative(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 2e-7, "{x}: {error}");
        }
        assert_eq!([0.0, -61.0, f32::NEG_INFINITY].map(exp_negative), [1.0, 0.0, 0.0]);
        assert!(exp_negative(f32::NAN).is_nan());
    }
}
