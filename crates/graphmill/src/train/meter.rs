//! Measuring training as it goes: the time of steps and epochs, and the work of each rank.

use graphmill_kernels::Device;

use super::durations::Durations;
use super::step::Step;
use crate::runtime::{RankWork, Ranks, StageTimes, Timing, peak_gib, peak_gpu_gib};

const WARM_UP_STEPS: usize = 20;
const WARM_UP_EPOCHS: usize = 1;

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
        sums.examples += step.own_examples as u64;
        sums.input_nodes += step.input_nodes as u64;
        self.skip_waits();
    }

    /// Ends the epoch whose steps took these `times`. All ranks call it, and rank 0 gets the work
    /// of each.
    pub fn close_epoch(&mut self, times: &StageTimes, device: &impl Device) -> Vec<RankWork> {
        let sums = std::mem::take(&mut self.open_epoch);
        // An epoch that was resumed or cut short would pass for a fast one.
        if sums.steps == self.steps_per_epoch {
            self.epochs.add(sums.seconds);
        }
        let work = self.ranks.gather(&RankWork {
            rank: self.ranks.all().rank(),
            examples: sums.examples,
            input_nodes: sums.input_nodes,
            sample_seconds: times.sample,
            load_seconds: times.load,
            compute_seconds: (sums.seconds - times.wait - sums.rank_wait_seconds).max(0.0),
            batch_wait_seconds: times.wait,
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
