//! Ending the process with a message from where no error can be returned: the allocator, or the
//! handler of a signal. Nothing here allocates or takes a lock.
//!
//! No file is left half written, because files only ever appear whole.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Writes straight to standard error. `std`'s own writer has a lock, which another thread may hold.
struct RawStderr;

impl fmt::Write for RawStderr {
    #[allow(unsafe_code)]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: `write` only reads the bytes of `text`.
        let written = unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
        if written < 0 { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Prints `message` as an error, and exits with status 1.
pub fn exit_with(message: fmt::Arguments<'_>) -> ! {
    static IS_ENDING: AtomicBool = AtomicBool::new(false);
    // Several threads often meet the same fault at once. The first speaks for all.
    while IS_ENDING.swap(true, Ordering::Relaxed) {
        std::thread::sleep(Duration::from_secs(1));
    }
    // On a terminal, the cursor may stand at the end of a progress bar.
    let line_break = if io::stderr().is_terminal() { "\n" } else { "" };
    let _ = writeln!(RawStderr, "{line_break}error: {message}");
    signal_hook::low_level::exit(1)
}
