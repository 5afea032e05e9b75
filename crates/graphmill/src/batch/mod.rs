//! From seed nodes to batches that are ready on a device, for training and for inference alike.
//!
//! A [`Schedule`] cuts the examples into batches. The loader samples each batch and fetches its rows
//! ahead of its use, on threads of its own.

mod fetch;
mod loader;
mod request;
mod resident;
mod sampler;
mod schedule;

pub(crate) use self::fetch::{BatchFeatures, fetch};
pub(crate) use self::loader::{BatchLoader, BatchSource, ReadyBatch};
pub(crate) use self::request::SampleRequest;
pub(crate) use self::resident::Resident;
pub(crate) use self::sampler::sampler;
pub(crate) use self::schedule::Schedule;
#[cfg(feature = "gpu")]
pub(crate) use self::{resident::HostRows, sampler::labor};
