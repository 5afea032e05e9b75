//! Belady's rule over the announced batches: keep the rows that are needed soonest.
//!
//! Held rows lie in a stack per rank. A row's rank can only improve while it waits there, so it is
//! checked when the row is about to be evicted, and a hit costs nothing.

use super::future::{Future, MAX_WINDOW, RANKS};
use super::zeroed::Zeroed;
use super::{Access, Key, NONE, Slot};

/// The window while the size of a batch is unknown.
const FIRST_WINDOW: usize = 64;
const MIN_WINDOW: usize = 8;
/// Among n rows used evenly, the best cache of c looks about sqrt(2 c n) uses ahead. Uneven use
/// takes more, and so does a cache of most rows: this many times sqrt(c n) / (1 - c / n).
const HORIZON: f64 = 3.0;
/// A cache under this share of the rows gains little, and should not cost memory by the graph.
const MAX_MARKS_PER_CELL: u64 = 128;
/// The stack of the rows whose rank may have worsened.
const UNRANKED: usize = RANKS;

/// How far a cache of some size looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    marks: u64,
    rows: u64,
}

impl Horizon {
    /// For `cells` that hold `share` of all `rows`.
    pub fn new(cells: usize, rows: u64, share: f64) -> Self {
        let marks = rows.min(cells as u64 * MAX_MARKS_PER_CELL).min(u32::MAX.into());
        Self { marks, rows: (HORIZON * share.sqrt() / (1.0 - share) * marks as f64) as u64 }
    }

    fn window(self, batch_rows: u64) -> u64 {
        self.rows.div_ceil(batch_rows.max(1)).clamp(MIN_WINDOW as u64, MAX_WINDOW as u64)
    }

    pub fn window_bytes(self, batch_rows: u64) -> u64 {
        Future::bytes(self.marks, batch_rows.saturating_mul(self.window(batch_rows)))
    }
}

pub(super) struct Lookahead {
    future: Future,
    tops: [Slot; RANKS + 1],
    /// Per slot, the one below it in its stack, and its row's mark.
    below_and_mark: Zeroed<[u32; 2]>,
    /// No stack of a higher rank holds a row.
    worst: usize,
    pub horizon: Horizon,
    announced_rows: u64,
    announced_batches: u64,
}

impl Lookahead {
    pub const BYTES_PER_CELL: usize = size_of::<[u32; 2]>();

    pub fn new(cells: usize, horizon: Horizon) -> Self {
        Self {
            future: Future::new(horizon.marks as usize),
            tops: [NONE; RANKS + 1],
            below_and_mark: Zeroed::new(cells + 1),
            worst: 0,
            horizon,
            announced_rows: 0,
            announced_batches: 0,
        }
    }

    pub fn window(&self) -> usize {
        let batch_rows = self.announced_rows.checked_div(self.announced_batches);
        batch_rows.map_or(FIRST_WINDOW, |rows| self.horizon.window(rows) as usize)
    }

    pub fn mark_of(&self, key: Key) -> u32 {
        self.future.mark_of(key)
    }

    pub fn rank(&self, mark: u32) -> usize {
        self.future.rank(mark)
    }

    pub fn foresee(&mut self, marks: Vec<u32>) {
        self.announced_rows += marks.len() as u64;
        self.announced_batches += 1;
        self.future.announce(marks);
    }

    pub fn forget_future(&mut self) {
        self.future.clear();
        (0..MAX_WINDOW).for_each(|rank| self.unrank(rank));
    }

    /// Takes note of a batch, before any of its rows is admitted.
    pub fn pass(&mut self, marks: &[u32], access: Access) {
        if self.future.is_empty() {
            // With no plan to protect, any batch is a hint of the next.
            self.future.count(marks.iter().copied());
        } else if access == Access::Foreseen {
            self.future.advance(marks);
            let due = std::mem::take(&mut self.tops[0]);
            self.tops[..MAX_WINDOW].rotate_left(1);
            self.rank_again(due);
        }
        if self.future.age() {
            (MAX_WINDOW..RANKS).for_each(|rank| self.unrank(rank));
        }
        let unranked = std::mem::take(&mut self.tops[UNRANKED]);
        self.rank_again(unranked);
    }

    /// Chooses a row that ranks worse than `rank`, if one does, and forgets it.
    pub fn evict_worse_than(&mut self, rank: usize) -> Option<Slot> {
        while self.worst > rank {
            let Some(slot) = self.pop(self.worst) else {
                self.worst -= 1;
                continue;
            };
            match self.rank(self.below_and_mark[slot as usize][1]) {
                improved if improved < self.worst => self.push(slot, improved),
                _ => return Some(slot),
            }
        }
        None
    }

    pub fn insert(&mut self, slot: Slot, mark: u32, rank: usize) {
        self.below_and_mark[slot as usize][1] = mark;
        self.push(slot, rank);
        self.worst = self.worst.max(rank);
    }

    fn rank_again(&mut self, mut slot: Slot) {
        while slot != NONE {
            let [below, mark] = self.below_and_mark[slot as usize];
            self.insert(slot, mark, self.rank(mark));
            slot = below;
        }
    }

    fn unrank(&mut self, rank: usize) {
        while let Some(slot) = self.pop(rank) {
            self.push(slot, UNRANKED);
        }
    }

    fn push(&mut self, slot: Slot, stack: usize) {
        self.below_and_mark[slot as usize][0] = std::mem::replace(&mut self.tops[stack], slot);
    }

    fn pop(&mut self, stack: usize) -> Option<Slot> {
        let slot = Some(self.tops[stack]).filter(|&slot| slot != NONE)?;
        self.tops[stack] = self.below_and_mark[slot as usize][0];
        Some(slot)
    }
}
