//! The two calls to the C library that `std` lacks.

use std::ffi::CStr;

/// This machine's name.
pub fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call writes no more than the length that it is given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    text_before_nul(&name)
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
