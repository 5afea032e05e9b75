//! A job on MPI, whose library is loaded at run time and only under a launcher.

mod backoff;
#[allow(unsafe_code)]
mod binding;
#[allow(unsafe_code)]
mod communicator;
mod differences;
mod error;
#[allow(unsafe_code)]
mod heartbeat;
mod job;
mod judge;
mod launcher;
mod library_places;
mod lifetime;
mod machine;
mod search;
#[allow(unsafe_code)]
mod system;
mod watchdog;
mod world;

pub use error::Error;
pub use job::LongWork;
pub use launcher::{how_to_run_alone, is_size_unstated, launched_copies, ranks_on_machine};
pub use machine::{Machine, share_of_cores};
pub use search::describe_library;
pub use system::physical_memory;
pub use world::{Ending, Facts, World};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job must still end in order after one of its threads has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
