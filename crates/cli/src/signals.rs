//! Ctrl-C and SIGTERM ask the work to stop, which lets training save a checkpoint first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Wrappers such as `timeout` deliver one signal twice; a person who insists takes longer.
const ECHO: Duration = Duration::from_secs(1);

/// Sets `stop` on the first signal. A later Ctrl-C ends the process at once, which is safe,
/// because files only ever appear whole.
pub fn stop_on_signals(stop: Arc<AtomicBool>) {
    // With SIGXFSZ handled, a limit on file size is an error from `write` and not a core dump.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM, SIGXFSZ]) else { return };
    let _ = std::thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            stop.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO && signal == SIGINT {
                let _ = emulate_default_handler(SIGINT);
            }
        }
    });
}
