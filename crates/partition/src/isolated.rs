//! Runs C code in a child process, where it can do the caller no harm.
//!
//! METIS prints to standard output, draws from the process's `rand`, cannot be stopped, and replaces
//! the handler of SIGTERM with one that jumps onto its own stack from whichever thread is hit.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Ends and reaps the child when dropped.
struct Child {
    id: libc::pid_t,
    has_answered: bool,
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: neither call touches memory. A child that is not yet reaped keeps its id, and the
        // first wait shows that this one is not, even if the program has the system reap them.
        unsafe {
            let wait = |flags| libc::waitpid(self.id, std::ptr::null_mut(), flags);
            if !self.has_answered && wait(libc::WNOHANG) == 0 {
                libc::kill(self.id, libc::SIGKILL);
            }
            while wait(0) < 0 && io::Error::last_os_error().kind() == ErrorKind::Interrupted {}
        }
    }
}

/// Lets `work` fill `answer` in a child process, and copies that back. `work` returns whether it
/// succeeded, and must take no lock but the allocator's. The child is killed once `is_wanted` says no.
pub(crate) fn fill(
    answer: &mut [i32],
    work: impl FnOnce(&mut [i32]) -> bool,
    is_wanted: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut receiver, mut sender) = UnixStream::pair()?;
    receiver.set_read_timeout(Some(POLL_INTERVAL))?;
    // SAFETY: the child has only this thread, so it must not wait for what another thread holds. It
    // computes on its copy of memory, allocates, which the C libraries of Linux and macOS keep working
    // across a fork, and writes to its socket. It leaves by `_exit`, so no destructor runs twice.
    let id = unsafe { libc::fork() };
    if id == 0 {
        // With the receiver closed here, a write fails if the parent is gone, and does not block.
        for descriptor in [libc::STDOUT_FILENO, libc::STDERR_FILENO, receiver.as_raw_fd()] {
            if descriptor != sender.as_raw_fd() {
                // SAFETY: this process never returns to the code that owns the descriptor.
                unsafe { libc::close(descriptor) };
            }
        }
        if catch_unwind(AssertUnwindSafe(|| work(answer))).unwrap_or(false) {
            let _ = sender.write_all(bytemuck::cast_slice(answer));
        }
        // SAFETY: see the fork.
        unsafe { libc::_exit(0) }
    }
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(sender);
    let mut child = Child { id, has_answered: false };
    let mut rest: &mut [u8] = bytemuck::cast_slice_mut(answer);
    while !rest.is_empty() {
        if !is_wanted() {
            return Err(ErrorKind::Interrupted.into());
        }
        match receiver.read(rest) {
            Ok(0) => return Err(io::Error::other("its process ended without an answer")),
            Ok(length) => rest = &mut rest[length..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
    child.has_answered = true;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_larger_than_the_socket_comes_back() {
        let mut answer = vec![0; 1 << 20];
        let work = |it: &mut [i32]| {
            it.fill(7);
            true
        };
        fill(&mut answer, work, || true).unwrap();
        assert!(answer.iter().all(|&it| it == 7));
    }

    #[test]
    fn a_child_that_fails_or_dies_is_an_error() {
        assert!(fill(&mut [0], |_| false, || true).is_err());
        // SAFETY: this ends the child, and touches no memory.
        assert!(fill(&mut [0], |_| unsafe { libc::raise(libc::SIGKILL) == 0 }, || true).is_err());
    }

    #[test]
    fn a_child_that_is_no_longer_wanted_is_not_waited_for() {
        let endless = |_: &mut [i32]| loop {
            std::thread::sleep(POLL_INTERVAL);
        };
        assert_eq!(fill(&mut [0], endless, || false).unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
