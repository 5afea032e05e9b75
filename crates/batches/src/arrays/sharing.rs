//! A loader's batches as PyTorch's users describe them: by the size of one rank's share.

use super::error::{Error, Result};
use crate::schedule::Batching;

/// How a loader deals out its seed nodes.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    /// Seed nodes per batch and rank.
    pub batch_size: usize,
    /// Whether each epoch has a random order.
    pub shuffle: bool,
    /// Whether a last global batch that is short is skipped.
    pub drop_last: bool,
    /// This process, from 0.
    pub rank: usize,
    /// The number of processes.
    pub ranks: usize,
}

impl Sharing {
    pub(super) fn batching(self) -> Result<Batching> {
        let Self { batch_size, drop_last, rank, ranks, .. } = self;
        if batch_size == 0 {
            return Err(Error::Invalid("batch_size must be at least 1, not 0".into()));
        }
        if rank >= ranks {
            return Err(Error::Invalid(format!("rank {rank} is not one of {ranks} ranks")));
        }
        Ok(Batching { global_size: batch_size.saturating_mul(ranks), drop_last, rank, ranks })
    }
}
