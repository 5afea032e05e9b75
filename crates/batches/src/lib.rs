//! Batches, made ahead of their use.

pub mod arrays;
#[path = "stream/producers.rs"]
pub mod pipeline;
