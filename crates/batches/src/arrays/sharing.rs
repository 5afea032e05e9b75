//! A loader's batches as PyTorch's users describe them: by the size of one rank's share.

use super::error::{Error, Result, invalid};
use crate::epochs::ExampleList;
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

/// Batches that a sampler of the user's has chosen, in place of those of a [`Sharing`].
pub struct GivenBatches {
    places: Vec<u32>,
    ends: Vec<usize>,
}

impl GivenBatches {
    /// Each batch lists places among `count` examples. As in Python, -1 is the last.
    pub fn new<'a>(batches: impl IntoIterator<Item = &'a [i64]>, count: u32) -> Result<Self> {
        let mut given = Self { places: Vec::new(), ends: Vec::new() };
        for batch in batches {
            for &index in batch {
                let place = if index < 0 { index + i64::from(count) } else { index };
                if !(0..count.into()).contains(&place) {
                    return invalid(format!(
                        "the sampler gave the index {index}, and the loader has {count} inputs; \
                         an index is a place among those, and no node's id"
                    ));
                }
                given.places.push(place as u32);
            }
            given.ends.push(given.places.len());
        }
        Ok(given)
    }

    pub(super) fn largest(&self) -> usize {
        let starts = [0].iter().chain(&self.ends);
        self.ends.iter().zip(starts).map(|(end, start)| end - start).max().unwrap_or(0)
    }

    pub(super) fn examples(&self) -> ExampleList<'_> {
        ExampleList::Batched { examples: &self.places, ends: &self.ends }
    }
}
