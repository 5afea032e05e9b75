//! How long to pause between two polls of MPI.

use std::thread;
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// A poll that takes this much longer than the quickest has moved data.
const WORK: Duration = Duration::from_micros(10);

/// Polls until `finished`, taking little of a core while nothing moves.
pub fn poll_until(mut finished: impl FnMut() -> bool) {
    let (mut last_work, mut quickest) = (Instant::now(), Duration::MAX);
    loop {
        let before = Instant::now();
        if finished() {
            return;
        }
        let after = Instant::now();
        quickest = quickest.min(after - before);
        if after - before > 2 * quickest + WORK {
            last_work = after;
        }
        let idle = after - last_work;
        if idle > SPIN {
            thread::sleep((idle / 16).min(LONGEST_SLEEP));
        }
    }
}
