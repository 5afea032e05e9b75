//! How long to wait before another try.

use std::time::{Duration, Instant};

use graphmill_base::Monitor;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::Result;

/// Tries in a row that may bring nothing new.
pub(super) const MAX_TRIES: u32 = 6;
/// The longest that a server may have us wait for one try.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Our own pause after that many `tries` in a row. It doubles each time.
pub(super) fn pause_after(tries: u32) -> Duration {
    FIRST_PAUSE * (1 << (tries - 1))
}

/// The wait that a `Retry-After` header asks for, as a number of seconds or as a date.
pub(super) fn asked_wait(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(header).ok()?;
    // A date that has passed gives a negative duration, and so no wait.
    date.duration_since(Timestamp::now()).try_into().ok()
}

/// Sleeps in short turns, so that Ctrl-C is seen.
pub(super) fn wait(duration: Duration, monitor: Monitor<'_>) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < duration {
        monitor.check()?;
        std::thread::sleep(Duration::from_millis(25));
    }
    Ok(())
}
