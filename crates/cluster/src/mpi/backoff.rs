//! When to pause between polls of MPI.
//!
//! A waiting rank should sleep, but data moves only while both sides poll, in some transports by
//! 8 KiB a poll. MPI does not say whether a poll moved any, so that is told from the time it took.
//! There is no yielding: beside a thread that computes, it gives away a whole time slice.

use std::thread;
use std::time::{Duration, Instant};

/// For how long polling goes on after the last sign of work.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// Polls are judged in bursts, because the first after a sleep is slow in any case.
const BURST: usize = 16;
/// What copying a few KiB adds to a poll, at the least.
const SMALL_COPY: Duration = Duration::from_nanos(200);
/// What a cold cache does not add.
const LARGE_COPY: Duration = Duration::from_micros(20);
/// The slowest transport that is worth spinning for.
const NANOSECONDS_PER_BYTE: u64 = 10;

/// The pauses of one operation.
pub struct Backoff {
    /// The time of a poll with nothing to do.
    quickest: Duration,
    /// The time left for polls that seem to work. Two threads that wait at once slow each
    /// other's polls, and would otherwise keep each other awake for good.
    allowance: Duration,
}

impl Backoff {
    /// For an operation that sends and receives about so many `bytes`.
    pub fn new(bytes: usize) -> Self {
        let allowance = Duration::from_nanos(bytes as u64 * NANOSECONDS_PER_BYTE);
        Self { quickest: Duration::from_secs(1), allowance }
    }

    pub fn poll_until(&mut self, mut finished: impl FnMut() -> bool) {
        let mut last_work = Instant::now();
        loop {
            let (mut now, mut times) = (Instant::now(), [Duration::ZERO; BURST]);
            for time in &mut times {
                if finished() {
                    return;
                }
                let before = std::mem::replace(&mut now, Instant::now());
                *time = now - before;
            }
            if self.shows_work(times) {
                last_work = now;
            }
            if now - last_work > SPIN {
                thread::sleep(((now - last_work) / 16).min(LONGEST_SLEEP));
            }
        }
    }

    fn shows_work(&mut self, times: [Duration; BURST]) -> bool {
        self.quickest = times.into_iter().fold(self.quickest, Duration::min);
        let slower_by = |extra| times.iter().filter(|&&it| it > 2 * self.quickest + extra).count();
        if self.allowance.is_zero() || slower_by(SMALL_COPY) < 4 && slower_by(LARGE_COPY) == 0 {
            return false;
        }
        self.allowance = self.allowance.saturating_sub(times.iter().sum());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_polls_count_as_work_for_as_long_as_the_bytes_could_take() {
        let burst = |slow, nanoseconds| {
            std::array::from_fn(|at| Duration::from_nanos(if at < slow { nanoseconds } else { 80 }))
        };
        let mut backoff = Backoff::new(100_000);
        assert!(!backoff.shows_work(burst(0, 0)), "idle");
        assert!(!backoff.shows_work(burst(1, 5000)), "a cold cache");
        assert!(backoff.shows_work(burst(BURST, 700)), "many small copies");
        assert!(backoff.shows_work(burst(1, 1_000_000)), "one large copy");
        assert!(!backoff.shows_work(burst(BURST, 700)), "the allowance is spent");
    }
}
