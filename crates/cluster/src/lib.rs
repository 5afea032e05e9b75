//! The ranks of an MPI job: joining it, exchanging with the others, and ending together.

mod collective;
mod mpi;

pub use collective::{Alone, Collective, Traffic};
pub use mpi::{Ending, Error, LongWork, Machine, World, describe_library, launched_copies};
