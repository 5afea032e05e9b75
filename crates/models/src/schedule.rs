//! The learning rate of each step.

use std::f64::consts::PI;

/// How the learning rate changes over a run. By default it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// The rate rises in a straight line over this many steps, and is full at the last of them.
    pub warmup_steps: u64,
    /// If the rate then falls along half a cosine: the length of the run, after which it would be zero.
    pub cosine_until: Option<u64>,
}

impl Schedule {
    /// The share of the full rate at step number `step`, counted from 0.
    pub fn share(self, step: u64) -> f64 {
        let Some(falling) = step.checked_sub(self.warmup_steps) else {
            return (step + 1) as f64 / self.warmup_steps as f64;
        };
        let Some(end) = self.cosine_until else { return 1.0 };
        let progress = falling as f64 / end.saturating_sub(self.warmup_steps).max(1) as f64;
        0.5 + 0.5 * (PI * progress.min(1.0)).cos()
    }
}

#[cfg(test)]
mod tests {
    use super::Schedule;

    #[test]
    fn the_rate_rises_to_the_full_and_then_stays_or_falls_to_nothing() {
        let constant = Schedule { warmup_steps: 4, cosine_until: None };
        assert_eq!([0, 1, 3, 4, 99].map(|step| constant.share(step)), [0.25, 0.5, 1.0, 1.0, 1.0]);
        let cosine = Schedule { cosine_until: Some(14), ..constant };
        assert_eq!([3, 4, 9, 14, 99].map(|step| cosine.share(step)), [1.0, 1.0, 0.5, 0.0, 0.0]);
    }
}
