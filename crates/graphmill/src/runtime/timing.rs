//! The speed of training, and the work of each rank, as they are reported.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How fast training has gone since this process began or resumed the run.
///
/// The first 20 steps and the first epoch are left out as warm-up, but never more than half of
/// them. So are validation, tests and checkpoints. A figure is `None` until it can be computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// The mean time of a step.
    pub step_seconds: Option<f64>,
    /// Its sample standard deviation.
    pub step_seconds_std: Option<f64>,
    /// The mean time of the steps of a whole epoch.
    pub epoch_seconds: Option<f64>,
    /// Its sample standard deviation.
    pub epoch_seconds_std: Option<f64>,
    /// On GPUs, the most memory that any rank has held on its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_gpu_gib: Option<f64>,
}

/// What one rank did in the training steps of an epoch, and how long that took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankWork {
    /// From 0.
    pub rank: usize,
    /// Its share of the training nodes.
    pub examples: u64,
    /// The distinct nodes that each of its batches read, summed over the batches.
    pub input_nodes: u64,
    /// Drawing blocks, which runs beside the steps.
    pub sample_seconds: f64,
    /// Fetching features and labels, which also runs beside the steps.
    pub load_seconds: f64,
    /// The time of its steps, less the two kinds of waiting.
    pub compute_seconds: f64,
    /// Waiting for a batch that was not ready.
    pub batch_wait_seconds: f64,
    /// Exchanging with the other ranks, and waiting for them.
    pub rank_wait_seconds: f64,
    /// The most memory that its process has held so far, mapped data included. Linux only.
    pub peak_gib: Option<f64>,
    /// On a GPU, the most memory that it has held there so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_gpu_gib: Option<f64>,
}

/// Such as "12.30 ± 0.40 ms per step". A mean of a second or more is given in seconds.
fn time_per(what: &str, mean: f64, deviation: Option<f64>) -> String {
    let (factor, unit) = if mean < 1.0 { (1000.0, "ms") } else { (1.0, "s") };
    let deviation = deviation.map(|it| format!(" ± {:.2}", factor * it)).unwrap_or_default();
    format!("{:.2}{deviation} {unit} per {what}", factor * mean)
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = [
            self.step_seconds.map(|mean| time_per("step", mean, self.step_seconds_std)),
            self.epoch_seconds.map(|mean| time_per("epoch", mean, self.epoch_seconds_std)),
            self.peak_gpu_gib.map(|peak| format!("peak GPU memory {peak:.2} GiB")),
        ];
        let known: Vec<_> = figures.into_iter().flatten().collect();
        f.write_str(&known.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Timing;

    #[test]
    fn timing_on_a_gpu_names_its_peak_memory_in_words_and_in_json() {
        let timing = Timing {
            step_seconds: Some(0.0013),
            step_seconds_std: Some(0.0002),
            epoch_seconds: Some(2.5),
            epoch_seconds_std: None,
            peak_gpu_gib: Some(1.5),
        };
        let expected = "1.30 ± 0.20 ms per step, 2.50 s per epoch, peak GPU memory 1.50 GiB";
        assert_eq!(timing.to_string(), expected);
        assert_eq!(serde_json::json!(timing)["peak_gpu_gib"], 1.5);
    }
}
