//! The ranks of an MPI job: joining it, exchanging with the others, and ending together.

mod collective;

pub use collective::{Alone, Collective, Traffic};
