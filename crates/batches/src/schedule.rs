//! Which examples go into which batch, and to which rank.

use std::ops::Range;

use graphmill_cluster::share;
use graphmill_sample::Draw;

/// How examples are dealt out. All ranks cut one order into global batches and take a share of each,
/// so all take the same number of steps, and no example is dropped or repeated.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// The examples of all ranks in one batch. It is at least 1.
    pub global_size: usize,
    /// Whether a last batch that is short is skipped.
    pub drop_last: bool,
    /// This process, from 0.
    pub rank: usize,
    /// The number of processes.
    pub ranks: usize,
}

impl Batching {
    /// How many batches that many `examples` make.
    pub fn batches(&self, examples: usize) -> u64 {
        let whole = examples / self.global_size;
        let all = examples.div_ceil(self.global_size);
        (if self.drop_last { whole } else { all }) as u64
    }
}

/// One rank's part in one batch.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// Its own examples, which may be none.
    pub own: &'a [u32],
    /// Those of all ranks.
    pub all: &'a [u32],
    /// The batch's randomness.
    pub draw: Draw,
}

/// One pass over some examples, cut into batches.
pub struct Schedule {
    examples: Vec<u32>,
    batching: Batching,
    /// Where each batch ends, unless all have the size of `batching`.
    ends: Option<Vec<usize>>,
}

impl Schedule {
    /// Takes `examples` in their order.
    pub fn new(examples: Vec<u32>, batching: Batching) -> Self {
        Self { examples, batching, ends: None }
    }

    /// The same examples, in batches that have these `ends`.
    pub(crate) fn cut_at(self, ends: &[usize]) -> Self {
        Self { ends: Some(ends.to_vec()), ..self }
    }

    /// The number of batches, which is the same on every rank.
    pub fn batches(&self) -> u64 {
        match &self.ends {
            Some(ends) => ends.len() as u64,
            None => self.batching.batches(self.examples.len()),
        }
    }

    /// The examples of all ranks in a batch, one share after another.
    pub fn global(&self, batch: u64) -> &[u32] {
        if let Some(ends) = &self.ends {
            let start = (batch as usize).checked_sub(1).map_or(0, |before| ends[before]);
            return &self.examples[start..ends[batch as usize]];
        }
        let mut batches = self.examples.chunks(self.batching.global_size);
        batches.nth(batch as usize).unwrap_or_default()
    }

    /// This rank's examples in a batch, which may be none.
    pub fn own(&self, batch: u64) -> &[u32] {
        let global = self.global(batch);
        &global[share(global.len(), self.batching.rank, self.batching.ranks)]
    }

    /// This rank's part in a batch whose randomness is `draw`.
    pub fn share(&self, batch: u64, draw: Draw) -> Share<'_> {
        Share { own: self.own(batch), all: self.global(batch), draw }
    }

    /// Reorders each batch, so that a rank's share holds as many as fit of the examples that it is
    /// the `owner` of.
    pub fn arrange(&mut self, owner: impl Fn(u32) -> usize) {
        let Batching { global_size, ranks, .. } = self.batching;
        for batch in self.examples.chunks_mut(global_size) {
            let mut free_places: Vec<Range<usize>> =
                (0..ranks).map(|rank| share(batch.len(), rank, ranks)).collect();
            let mut left_over = Vec::new();
            let unarranged = batch.to_vec();
            for example in unarranged {
                match free_places[owner(example)].next() {
                    Some(place) => batch[place] = example,
                    None => left_over.push(example),
                }
            }
            for (place, example) in free_places.into_iter().flatten().zip(left_over) {
                batch[place] = example;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(examples: u32, global_size: usize, rank: usize, ranks: usize) -> Schedule {
        let batching = Batching { global_size, drop_last: false, rank, ranks };
        Schedule::new((0..examples).collect(), batching)
    }

    #[test]
    fn every_example_is_used_once_in_equal_numbers_of_steps() {
        for (examples, ranks, each) in [(5, 2, 2), (1, 2, 2), (0, 3, 1), (100, 7, 3), (24, 3, 4)] {
            let of_rank = |rank| schedule(examples, each * ranks, rank, ranks);
            let mut used = Vec::new();
            for batch in 0..of_rank(0).batches() {
                for schedule in (0..ranks).map(of_rank) {
                    assert!(schedule.own(batch).len() <= each);
                    used.extend_from_slice(schedule.own(batch));
                }
            }
            assert_eq!(used, (0..examples).collect::<Vec<_>>());
        }
    }

    #[test]
    fn examples_go_to_their_owners_as_far_as_balance_allows() {
        let mut schedule = schedule(10, 7, 0, 3);
        schedule.arrange(|example| [2, 2, 0, 2, 2, 1, 2, 2, 0, 1][example as usize]);
        // The shares are 3, 2 and 2, so three of rank 2's five examples go elsewhere.
        assert_eq!(schedule.global(0), [2, 3, 4, 5, 6, 0, 1]);
        assert_eq!(schedule.global(1), [8, 9, 7]);
    }
}
