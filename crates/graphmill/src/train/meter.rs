//! Measuring training as it goes: the time of steps and epochs, and the work of each rank.

use std::fmt;

use graphmill_kernels::Device;
use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::trainer::Step;
use crate::runtime::{Profile, Ranks, peak_gib, peak_gpu_gib};

const WARM_UP_STEPS: usize = 20;
const WARM_UP_EPOCHS: usize = 1;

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

/// Sums over the steps that this rank has taken of the open epoch.
#[derive(Default)]
struct EpochSums {
    steps: u64,
    seconds: f64,
    rank_wait_seconds: f64,
    examples: u64,
    input_nodes: u64,
}

/// Adds up the steps as they are reported.
pub(crate) struct Meter<'a> {
    ranks: &'a Ranks,
    steps_per_epoch: u64,
    /// What [`Ranks::seconds`] was when the last step was reported.
    rank_wait_before: f64,
    open_epoch: EpochSums,
    steps: Durations,
    epochs: Durations,
    peak_gpu_gib: Option<f64>,
}

impl<'a> Meter<'a> {
    pub fn new(ranks: &'a Ranks, steps_per_epoch: u64) -> Self {
        Self {
            ranks,
            steps_per_epoch,
            rank_wait_before: ranks.seconds(),
            open_epoch: EpochSums::default(),
            steps: Durations::after_warm_up_of(WARM_UP_STEPS),
            epochs: Durations::after_warm_up_of(WARM_UP_EPOCHS),
            peak_gpu_gib: None,
        }
    }

    /// Leaves out of the next step what this rank has waited for others since the last one.
    pub fn skip_waits(&mut self) {
        self.rank_wait_before = self.ranks.seconds();
    }

    /// Counts a step that has just been reported.
    pub fn add(&mut self, step: &Step<'_>) {
        self.steps.add(step.seconds);
        let sums = &mut self.open_epoch;
        sums.steps += 1;
        sums.seconds += step.seconds;
        sums.rank_wait_seconds += self.ranks.seconds() - self.rank_wait_before;
        sums.examples += self.ranks.share(step.seeds).len() as u64;
        sums.input_nodes += step.input_nodes as u64;
        self.skip_waits();
    }

    /// Ends the epoch whose steps had this `profile`. All ranks call it, and rank 0 gets the work
    /// of each.
    pub fn close_epoch(&mut self, profile: &Profile, device: &impl Device) -> Vec<RankWork> {
        let sums = std::mem::take(&mut self.open_epoch);
        // An epoch that was resumed or cut short would pass for a fast one.
        if sums.steps == self.steps_per_epoch {
            self.epochs.add(sums.seconds);
        }
        let work = self.ranks.gather(&RankWork {
            rank: self.ranks.all().rank(),
            examples: sums.examples,
            input_nodes: sums.input_nodes,
            sample_seconds: profile.sample,
            load_seconds: profile.load,
            compute_seconds: (sums.seconds - profile.wait - sums.rank_wait_seconds).max(0.0),
            batch_wait_seconds: profile.wait,
            rank_wait_seconds: sums.rank_wait_seconds,
            peak_gib: peak_gib(),
            peak_gpu_gib: peak_gpu_gib(device),
        });
        self.peak_gpu_gib = work.iter().filter_map(|it| it.peak_gpu_gib).reduce(f64::max);
        work
    }

    pub fn timing(&self) -> Timing {
        Timing {
            step_seconds: self.steps.mean(),
            step_seconds_std: self.steps.deviation(),
            epoch_seconds: self.epochs.mean(),
            epoch_seconds_std: self.epochs.deviation(),
            peak_gpu_gib: self.peak_gpu_gib,
        }
    }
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
