//! A message in place of "Bus error", which is how the system ends a process that reads a mapped
//! file beyond its end. That happens when another program cuts the file short.
//!
//! The handler of a signal may not allocate, so all of this works in buffers on the stack.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Read;

use crate::last_words::exit_with;

/// A line of `/proc/self/maps` with the longest of paths.
const MAX_LINE_BYTES: usize = 4096 + 256;

/// From now on, a mapped file that cannot be read ends the process with a message.
///
/// `signal_hook` would first call the handler that `std` has set, which resets the signal to its
/// default, so that a second thread's fault would end the process before the message.
pub fn explain_bus_errors() {
    // SAFETY: all zeros is an action with no flags and an empty mask. The handler has the form that
    // SA_SIGINFO asks for, and neither allocates nor takes a lock.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a description of the signal, which for SIGBUS has an address.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    // Linux tells this cause from faulty hardware, and from a signal that somebody sent.
    if cfg!(target_os = "linux") && code != libc::BUS_ADRERR {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
        return;
    }
    let mut line = [0; MAX_LINE_BYTES];
    let path = mapped_at(address, &mut line).unwrap_or("a file of the data set");
    exit_with(format_args!(
        "{path}: the file was cut short while it was in use, or its disk failed; put it back or \
         import again, and a run goes on with --resume"
    ));
}

/// The path of the file that is mapped at `address`, read into `line`. Only Linux tells.
fn mapped_at(address: usize, line: &mut [u8; MAX_LINE_BYTES]) -> Option<&str> {
    let mut maps = File::open("/proc/self/maps").ok()?;
    loop {
        let length = read_line(&mut maps, line)?;
        if covers(&line[..length], address) == Some(true) {
            // None of the columns before the path holds a slash.
            let start = line[..length].iter().position(|&byte| byte == b'/')?;
            return str::from_utf8(&line[start..length]).ok();
        }
    }
}

/// Fills `line` with as much of the next line as fits, and returns that length.
fn read_line(file: &mut File, line: &mut [u8]) -> Option<usize> {
    let mut length = 0;
    loop {
        let mut byte = [0];
        file.read_exact(&mut byte).ok()?;
        if byte == *b"\n" {
            return Some(length);
        }
        if let Some(place) = line.get_mut(length) {
            *place = byte[0];
            length += 1;
        }
    }
}

/// Whether `address` is in the range that a `line` starts with, such as "7f00-7f80 ".
fn covers(line: &[u8], address: usize) -> Option<bool> {
    let range = line.split(|&byte| byte == b' ').next()?;
    let (start, end) = str::from_utf8(range).ok()?.split_once('-')?;
    let parse = |digits| usize::from_str_radix(digits, 16).ok();
    Some((parse(start)?..parse(end)?).contains(&address))
}
