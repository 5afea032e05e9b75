//! From seed nodes to batches that are ready on a device, for training and for inference alike.
//!
//! A [`Schedule`] cuts the examples into batches. The loader samples each batch and fetches its rows
//! ahead of its use, on threads of its own.

mod fetch;
mod loader;
mod schedule;

pub(crate) use self::fetch::fetch;
pub(crate) use self::loader::{Loader, Request, labor, sampler};
pub(crate) use self::schedule::Schedule;
