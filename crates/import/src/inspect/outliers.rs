//! Whether a few values set the scale of a feature. Standardising divides by the deviation, so all
//! other values then come out nearly equal.

use super::extremes::Bounds;

/// The signal is lost if the deviation is this many times the range of the usual values.
const DROWNED: f64 = 50.0;
/// The usual values must vary in this many rows of the sample to be a signal.
const MIN_VARYING_ROWS: usize = 5;

/// The value that lies farthest out, if extreme ones drown the others. `sample` holds some values
/// of a feature that has `bounds` over all its `rows`.
pub(super) fn find(mut sample: Vec<f32>, bounds: Bounds, rows: u32) -> Option<f32> {
    sample.sort_unstable_by(f32::total_cmp);
    // Each value counts once, so that neither zeros nor a mark for "no value" pass for the usual.
    let runs: Vec<&[f32]> = sample.chunk_by(f32::eq).collect();
    let range = |runs: &[&[f32]]| f64::from(runs[runs.len() - 1][0]) - f64::from(runs[0][0]);
    let halves = runs.windows(runs.len().div_ceil(2).max(2));
    let usual = halves.min_by(|a, b| range(a).total_cmp(&range(b)))?;
    let counts = usual.iter().map(|run| run.len());
    if counts.clone().sum::<usize>() - counts.max()? < MIN_VARYING_ROWS {
        return None;
    }

    let distance = |value: f32| (f64::from(value) - f64::from(usual[0][0])).abs();
    let Bounds { least, greatest } = bounds;
    let farthest = if distance(least) > distance(greatest) { least } else { greatest };
    // The sample may lack the farthest value, which by itself makes for this much.
    let deviation = deviation(&sample).max(distance(farthest) / f64::from(rows).sqrt());
    (deviation > DROWNED * range(usual)).then_some(farthest)
}

fn deviation(values: &[f32]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum();
    (squares / count).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlier(value: fn(u32) -> f32) -> Option<f32> {
        let values: Vec<_> = (0..1000).map(value).collect();
        let least = values.iter().copied().fold(f32::INFINITY, f32::min);
        let greatest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        find(values, Bounds { least, greatest }, 1000)
    }

    #[test]
    fn a_mark_for_no_value_is_found_whether_it_is_rare_or_common() {
        assert_eq!(outlier(|row| if row == 7 { -9e18 } else { (row % 2) as f32 }), Some(-9e18));
        assert_eq!(
            outlier(|row| if row % 3 > 0 { -999.0 } else { row as f32 / 1e3 }),
            Some(-999.0)
        );
    }

    #[test]
    fn an_outlier_that_the_sample_lacks_is_found() {
        let sample: Vec<_> = (0..100).map(|row| row as f32).collect();
        assert_eq!(
            find(sample.clone(), Bounds { least: 0.0, greatest: 1e12 }, 1 << 24),
            Some(1e12)
        );
        assert_eq!(find(sample, Bounds { least: 0.0, greatest: 1e5 }, 1 << 24), None);
    }

    #[test]
    fn flags_sparse_counts_and_large_numbers_have_no_outlier() {
        assert_eq!(outlier(|row| (row % 100 == 0).into()), None);
        assert_eq!(outlier(|row| if row % 20 == 0 { row as f32 } else { 0.0 }), None);
        assert_eq!(outlier(|row| 1e6 + row as f32), None);
        assert_eq!(outlier(|_| 3.0), None);
    }
}
