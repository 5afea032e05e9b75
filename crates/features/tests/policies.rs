//! Each policy against a simple model of it.

use std::collections::VecDeque;

use graphmill_base::{Key, Purpose};
use graphmill_features::{Access, CachePolicy, Directory};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ROWS: u32 = 60;

/// Queues run from old to new, and hold a row with its bit or counter.
#[derive(Default)]
struct Model {
    main: VecDeque<(u32, u8)>,
    small: VecDeque<(u32, u8)>,
    ghosts: VecDeque<u32>,
    hand: usize,
}

impl Model {
    fn misses(&mut self, batch: &[u32], capacity: usize, policy: CachePolicy) -> u64 {
        let missing: Vec<_> = batch.iter().filter(|&&row| !self.hit(row, policy)).collect();
        for &&row in &missing {
            let is_held = self.main.iter().chain(&self.small).any(|&(held, _)| held == row);
            if capacity == 0 || is_held {
                continue;
            }
            let on_probation = policy == CachePolicy::S3Fifo && !self.ghosts.contains(&row);
            if self.main.len() + self.small.len() == capacity {
                self.evict(capacity, policy);
            }
            if on_probation { &mut self.small } else { &mut self.main }.push_back((row, 0));
        }
        missing.len() as u64
    }

    fn hit(&mut self, row: u32, policy: CachePolicy) -> bool {
        for queue in [&mut self.main, &mut self.small] {
            let Some(at) = queue.iter().position(|&(held, _)| held == row) else { continue };
            match policy {
                CachePolicy::Lru => queue.make_contiguous()[at..].rotate_left(1),
                CachePolicy::S3Fifo => queue[at].1 = 3.min(queue[at].1 + 1),
                _ => queue[at].1 = 1,
            }
            return true;
        }
        false
    }

    fn evict(&mut self, capacity: usize, policy: CachePolicy) {
        if policy == CachePolicy::Sieve {
            while std::mem::take(&mut self.main[self.hand].1) > 0 {
                self.hand = (self.hand + 1) % capacity;
            }
            self.main.remove(self.hand);
            self.hand %= self.main.len().max(1);
            return;
        }
        while self.small.len() > capacity / 10 {
            let (row, counter) = self.small.pop_front().unwrap();
            if counter == 0 {
                self.ghosts.push_front(row);
                return self.ghosts.truncate(capacity - capacity / 10);
            }
            self.main.push_back((row, 0));
        }
        while let Some((row, counter @ 1..)) = self.main.pop_front() {
            self.main.push_back((row, counter - 1));
        }
    }
}

/// Belady's rule with bypass: after each batch, keep the rows that are needed soonest.
fn optimal_misses(trace: &[Vec<u32>], capacity: usize) -> u64 {
    let (mut held, mut misses) = (Vec::new(), 0);
    for (step, batch) in trace.iter().enumerate() {
        for row in batch {
            if !held.contains(row) {
                held.push(*row);
                misses += 1;
            }
        }
        let next_use = |row: &u32| trace[step + 1..].iter().position(|later| later.contains(row));
        held.sort_by_cached_key(|row| next_use(row).unwrap_or(usize::MAX));
        held.truncate(capacity);
    }
    misses
}

/// Batches in which low rows are the more frequent, and may repeat.
fn traces(batches: usize) -> impl Strategy<Value = Vec<Vec<u32>>> {
    let row = (0..ROWS, 0..ROWS).prop_map(|(a, b)| a.min(b));
    prop::collection::vec(prop::collection::vec(row, 0..16), 1..batches)
}

fn distinct(mut trace: Vec<Vec<u32>>) -> Vec<Vec<u32>> {
    for batch in &mut trace {
        batch.sort_unstable();
        batch.dedup();
    }
    trace
}

/// Two node types, so that equal ids must be told apart.
fn typed(batch: &[u32]) -> [Vec<u32>; 2] {
    [0, 1].map(|half| batch.iter().filter(|&row| row % 2 == half).map(|row| row / 2).collect())
}

fn lookahead(capacity: usize, trace: &[Vec<u32>]) -> Directory {
    let mut directory = Directory::new(&[ROWS / 2; 2], capacity as u64, CachePolicy::Lookahead);
    trace.iter().for_each(|batch| directory.foresee(&typed(batch)));
    directory
}

fn replay(directory: &mut Directory, trace: &[Vec<u32>]) -> u64 {
    trace.iter().map(|batch| directory.visit(&typed(batch), Access::Foreseen).misses).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn classic_policies_equal_their_models(trace in traces(150), capacity in 0..45usize) {
        for policy in [CachePolicy::Lru, CachePolicy::Clock, CachePolicy::Sieve, CachePolicy::S3Fifo] {
            let mut directory = Directory::new(&[ROWS], capacity as u64, policy);
            let mut model = Model::default();
            for batch in &trace {
                let misses = directory.visit(&[batch], Access::Foreseen).misses;
                prop_assert_eq!(misses, model.misses(batch, capacity, policy), "{}", policy);
            }
        }
    }

    /// The longer traces outrun the longest window, and wrap its stamps around.
    #[test]
    fn lookahead_told_everything_is_optimal(trace in traces(600), capacity in 0..30usize) {
        let trace = distinct(trace);
        let misses = replay(&mut lookahead(capacity, &trace), &trace);
        prop_assert_eq!(misses, optimal_misses(&trace, capacity));
    }

    #[test]
    fn passing_batches_cost_the_plan_nothing(
        trace in traces(60), passing in traces(60), capacity in 1..30usize,
    ) {
        let trace = distinct(trace);
        let (mut directory, mut misses) = (lookahead(capacity, &trace), 0);
        for (batch, passing) in trace.iter().zip(passing.iter().cycle()) {
            directory.visit(&typed(passing), Access::Passing);
            misses += directory.visit(&typed(batch), Access::Foreseen).misses;
        }
        prop_assert!(misses <= optimal_misses(&trace, capacity));
    }

    #[test]
    fn a_forgotten_future_does_not_hinder_the_next(
        dropped in traces(60), trace in traces(60), capacity in 1..30usize,
    ) {
        let (mut directory, trace) = (lookahead(capacity, &dropped), distinct(trace));
        replay(&mut directory, &dropped[..dropped.len() / 2]);
        directory.forget_future();
        trace.iter().for_each(|batch| directory.foresee(&typed(batch)));
        prop_assert!(replay(&mut directory, &trace) <= optimal_misses(&trace, capacity));
    }
}

#[test]
fn beyond_its_window_lookahead_keeps_the_most_frequent_rows() {
    let mut directory = Directory::new(&[ROWS], 2, CachePolicy::Lookahead);
    let mut hits = |batch: &[u32]| {
        directory.foresee(&[batch]);
        directory.visit(&[batch], Access::Foreseen).hits
    };
    for batch in [[0, 1], [7, 8], [7, 8], [7, 8], [2, 3], [4, 5], [2, 3]] {
        hits(&batch);
    }
    assert_eq!(hits(&[7, 8]), 2);
}

#[test]
fn the_window_that_lookahead_asks_for_comes_near_the_optimum() {
    let draw = |step: u64, pick: u64| Key::new(Purpose::Generate, step).with(pick).below(2000);
    let batch = |step| (0..100).map(|pick| (draw(step, pick).pow(2) / 2000) as u32).collect();
    let trace = distinct((0..250).map(batch).collect());
    for capacity in [20, 200, 1000] {
        let misses = |window: fn(&Directory) -> usize| {
            let mut directory = Directory::new(&[2000], capacity, CachePolicy::Lookahead);
            let (mut announced, mut misses) = (0, 0);
            for (step, batch) in trace.iter().enumerate() {
                while announced < trace.len().min(step + window(&directory)) {
                    directory.foresee(&[&trace[announced]]);
                    announced += 1;
                }
                misses += directory.visit(&[batch], Access::Foreseen).misses;
            }
            misses
        };
        let (asked, optimum) = (misses(Directory::window), misses(|_| 250));
        assert!(asked * 100 <= optimum * 105, "{capacity}: {asked} against {optimum}");
    }
}
