//! The settings of the optimiser beyond plain Adam at one rate.

use serde::{Deserialize, Serialize};

use super::choices::{Optimizer, Schedule};
use super::extras::is_default;
use super::options::Options;

/// Each is left out of a run's files when it is off, as in the releases that did not have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub(crate) struct Optimization {
    /// `None` is Adam.
    #[serde(skip_serializing_if = "is_default")]
    pub optimizer: Option<Optimizer>,
    #[serde(skip_serializing_if = "is_default")]
    pub warmup_steps: u64,
    /// `None` is a constant rate.
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<Schedule>,
    #[serde(skip_serializing_if = "is_default")]
    pub clip_norm: Option<f64>,
}

impl Optimization {
    pub(super) fn resolve(options: &Options) -> Self {
        Self {
            optimizer: options.optimizer.filter(|&it| it != Optimizer::Adam),
            warmup_steps: options.warmup_steps.unwrap_or(0),
            schedule: options.schedule.filter(|&it| it != Schedule::Constant),
            clip_norm: options.clip_norm.filter(|&it| it > 0.0),
        }
    }

    /// Whether the rate of a step depends on the length of the run.
    pub fn is_cosine(&self) -> bool {
        self.schedule == Some(Schedule::Cosine)
    }
}
