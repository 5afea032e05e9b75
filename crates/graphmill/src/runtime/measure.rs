//! Measuring time and memory.

use std::ops::AddAssign;
use std::time::Instant;

use graphmill_kernels::Device;
use serde::{Deserialize, Serialize};

use super::results::Profile;

/// Seconds per stage, of one batch, an epoch or a whole run. All time is counted in these, and
/// [`Profile`] is how the user sees those of an epoch. Checkpoints store those of the run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StageTimes {
    pub sample: f64,
    pub load: f64,
    pub wait: f64,
    pub forward: f64,
    pub backward: f64,
    pub exchange: f64,
    pub update: f64,
    pub validate: f64,
    pub save: f64,
    /// It follows the last checkpoint.
    #[serde(skip)]
    pub test: f64,
}

impl AddAssign for StageTimes {
    fn add_assign(&mut self, other: Self) {
        self.sample += other.sample;
        self.load += other.load;
        self.wait += other.wait;
        self.forward += other.forward;
        self.backward += other.backward;
        self.exchange += other.exchange;
        self.update += other.update;
        self.validate += other.validate;
        self.save += other.save;
        self.test += other.test;
    }
}

impl StageTimes {
    /// These times, and the peak of memory so far.
    pub fn to_profile(self) -> Profile {
        let Self {
            sample, load, wait, forward, backward, exchange, update, validate, save, ..
        } = self;
        let peak_gib = peak_gib();
        Profile {
            sample,
            load,
            wait,
            forward,
            backward,
            exchange,
            update,
            validate,
            save,
            peak_gib,
        }
    }
}

/// Adds the time that `work` takes to `seconds`.
pub(crate) fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    *seconds += started.elapsed().as_secs_f64();
    result
}

pub(crate) fn peak_gpu_gib(device: &impl Device) -> Option<f64> {
    device.peak_memory().map(|bytes| bytes as f64 / f64::from(1 << 30))
}

pub(crate) fn peak_gib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = line.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes / f64::from(1 << 20))
}
