//! The calls to the system that `std` lacks.

use std::ffi::CStr;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

use rustix::process::{getpgrp, getsid};

use super::lock;

/// This machine's name.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// All the memory that this machine has, in bytes. `rustix` can tell that on Linux alone.
pub fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions, and answers -1 where it does not know.
    let ask = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    ask(libc::_SC_PHYS_PAGES)?.checked_mul(ask(libc::_SC_PAGESIZE)?)
}

/// Whether an interactive shell started this process, directly or through a script.
///
/// Such a shell has a terminal, and puts each command in a process group of its own. A shell that
/// only runs a script leaves its commands in the group that began the session.
pub fn is_started_from_a_prompt() -> bool {
    let has_terminal = File::open("/dev/tty").is_ok();
    has_terminal && getsid(None).is_ok_and(|session| session != getpgrp())
}

/// What a C function left in a zeroed buffer.
pub fn text_before_nul(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}

/// Ends the process without its exit handlers, among which MPI's may wait for a lost rank.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Prints an error in one write, so that the lines of several ranks do not mix.
pub fn print_error(message: &str) {
    let _ = std::io::stderr().write_all(format!("error: {message}\n").as_bytes());
}

/// Runs `run`, and prints `message` if C code calls `exit` meanwhile.
pub fn explaining_exit<T>(message: String, run: impl FnOnce() -> T) -> T {
    static MESSAGE: Mutex<Option<String>> = Mutex::new(None);
    extern "C" fn explain() {
        lock(&MESSAGE).as_deref().map(print_error);
    }
    *lock(&MESSAGE) = Some(message);
    // SAFETY: the handler may run at any time, and this code is never unloaded.
    unsafe { libc::atexit(explain) };
    let result = run();
    *lock(&MESSAGE) = None;
    result
}
