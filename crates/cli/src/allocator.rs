//! The system's allocator, with a message in place of an abort when it has no more to give.
//!
//! What is large is checked against the budget before it is allocated. This is for all the rest,
//! which can still meet a limit that `ulimit` has set.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

use graphmill_base::Size;

use crate::last_words::exit_with;

/// The Python package holds this code too, and its loaders turn a failure into a `MemoryError`.
static IS_COMMAND_LINE: AtomicBool = AtomicBool::new(false);

struct Explaining;

#[global_allocator]
static ALLOCATOR: Explaining = Explaining;

fn checked(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() && IS_COMMAND_LINE.load(Ordering::Relaxed) {
        exit_with(format_args!(
            "out of memory: the system refused {} more; raise the process's limits (ulimit -d and \
             -v), or lower --memory, --threads or --batch-size",
            Size(bytes as u64)
        ));
    }
    memory
}

// SAFETY: each call goes to `System` as it came, and its result comes back as it is. A failure
// ends the process without unwinding, which an allocator may do.
unsafe impl GlobalAlloc for Explaining {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above, and `memory` came from `System`.
        checked(unsafe { System.realloc(memory, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// From now on, a failed allocation ends the process with a message.
pub fn prepare_for_limits() {
    IS_COMMAND_LINE.store(true, Ordering::Relaxed);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_arenas();
}

/// glibc reserves 64 MiB of addresses for each thread that allocates. Under `ulimit -v`, threads that
/// start late would take what the budget has promised to others, so they are made to share.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn limit_arenas() {
    use rustix::process::{Resource, getrlimit};

    /// The arenas then take a thirty-second of the limit at most.
    const ADDRESSES_PER_ARENA: u64 = 2 << 30;

    let Some(limit) = getrlimit(Resource::As).current else { return };
    let arenas = i32::try_from(limit / ADDRESSES_PER_ARENA).unwrap_or(i32::MAX).max(1);
    // SAFETY: this only sets a number that the allocator reads when a thread first allocates.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas) };
}
