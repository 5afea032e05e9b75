//! Which seed nodes go into which batch, on which rank.

use std::ops::Range;

use crate::arrays::{Error, Result};

/// How seed nodes are dealt out. All ranks cut one order into global batches and take a share of
/// each, so all take the same number of steps and no node is dropped or repeated.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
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

impl Schedule {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { batch_size, rank, ranks, .. } = *self;
        if batch_size == 0 {
            return Err(Error::Invalid("batch_size must be at least 1, not 0".into()));
        }
        if rank >= ranks {
            return Err(Error::Invalid(format!("rank {rank} is not one of {ranks} ranks")));
        }
        Ok(())
    }

    fn global_size(&self) -> usize {
        self.batch_size.saturating_mul(self.ranks)
    }

    pub(crate) fn steps(&self, seeds: usize) -> usize {
        if self.drop_last { seeds / self.global_size() } else { seeds.div_ceil(self.global_size()) }
    }

    /// The places of all ranks in the epoch's order at `step`.
    pub(crate) fn global(&self, seeds: usize, step: usize) -> Range<usize> {
        let first = step * self.global_size();
        first..first + self.global_size().min(seeds - first)
    }

    /// This rank's places in the epoch's order at `step`, and the weight for its summed loss: the
    /// mean of the ranks' weighted sums is the mean loss of the global batch.
    pub(crate) fn share(&self, seeds: usize, step: usize) -> (Range<usize>, f64) {
        let global = self.global(seeds, step);
        let own = graphmill_cluster::share(global.len(), self.rank, self.ranks);
        (global.start + own.start..global.start + own.end, self.ranks as f64 / global.len() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_is_used_once_in_equal_numbers_of_steps() {
        for (seeds, ranks, batch_size) in [(5, 2, 2), (1, 2, 2), (0, 3, 1), (100, 7, 3), (24, 3, 4)]
        {
            let of = |rank| Schedule { batch_size, shuffle: false, drop_last: false, rank, ranks };
            let mut used = Vec::new();
            for step in 0..of(0).steps(seeds) {
                let shares: Vec<_> = (0..ranks).map(|rank| of(rank).share(seeds, step)).collect();
                let mean: f64 =
                    shares.iter().map(|(share, weight)| share.len() as f64 * weight).sum();
                assert!((mean / ranks as f64 - 1.0).abs() < 1e-12);
                assert!(shares.iter().all(|(share, _)| share.len() <= batch_size));
                used.extend(shares.into_iter().flat_map(|(share, _)| share));
            }
            assert_eq!(used, (0..seeds).collect::<Vec<_>>());
        }
    }
}
