//! Between a regression's labels and the numbers that its model reads and puts out.

use serde::{Deserialize, Serialize};

/// A regression's model puts out how many deviations a target is above its mean. Both are those of
/// the training labels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TargetScale {
    pub mean: f64,
    pub deviation: f64,
}

impl TargetScale {
    /// The model's `output` in the label's own units.
    pub fn amount(self, output: f32) -> f64 {
        self.mean + self.deviation * f64::from(output)
    }

    /// The output that stands for `amount`.
    pub fn output(self, amount: f64) -> f32 {
        ((amount - self.mean) / self.deviation) as f32
    }
}
