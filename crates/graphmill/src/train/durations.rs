//! The mean and the deviation of many durations, without the first ones and in constant memory.

/// Running sums by Welford's method, which does not cancel as a sum of squares does.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        self.count += 1;
        let offset = value - self.mean;
        self.mean += offset / self.count as f64;
        self.squared_deviations += offset * (value - self.mean);
    }
}

/// Durations in seconds. The first ones fill caches and compile kernels, so they are left out as
/// warm-up. That never takes more than half, so a short run has a mean too.
pub(crate) struct Durations {
    warm_up: usize,
    /// Up to twice the warm-up. Which of these count depends on how many follow.
    early: Vec<f64>,
    later: Moments,
}

impl Durations {
    pub fn after_warm_up_of(warm_up: usize) -> Self {
        Self { warm_up, early: Vec::new(), later: Moments::default() }
    }

    pub fn add(&mut self, seconds: f64) {
        if self.early.len() < 2 * self.warm_up {
            self.early.push(seconds);
        } else {
            self.later.add(seconds);
        }
    }

    fn counted(&self) -> Moments {
        let mut moments = self.later;
        for &seconds in &self.early[self.early.len() / 2..] {
            moments.add(seconds);
        }
        moments
    }

    /// `None` if there are no durations.
    pub fn mean(&self) -> Option<f64> {
        let moments = self.counted();
        (moments.count > 0).then_some(moments.mean)
    }

    /// The sample standard deviation, which needs two durations after the warm-up.
    pub fn deviation(&self) -> Option<f64> {
        let Moments { count, squared_deviations, .. } = self.counted();
        (count > 1).then(|| (squared_deviations / (count - 1) as f64).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::Durations;

    fn durations(warm_up: usize, seconds: &[f64]) -> Durations {
        let mut durations = Durations::after_warm_up_of(warm_up);
        seconds.iter().for_each(|&it| durations.add(it));
        durations
    }

    #[test]
    fn the_warm_up_is_left_out_of_the_mean_and_the_deviation() {
        let long = durations(2, &[90.0, 50.0, 1.0, 1.0, 2.0, 3.0, 3.0]);
        assert!((long.mean().unwrap() - 2.0).abs() < 1e-12);
        assert!((long.deviation().unwrap() - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_run_shorter_than_its_warm_up_is_timed_by_its_second_half() {
        assert_eq!(durations(20, &[90.0, 50.0, 1.0, 3.0]).mean(), Some(2.0));
        assert_eq!(durations(20, &[7.0]).mean(), Some(7.0));
        assert_eq!(durations(20, &[7.0]).deviation(), None);
        assert_eq!(durations(20, &[]).mean(), None);
    }
}
