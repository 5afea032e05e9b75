//! What the announced batches tell of each row: when it is next used, and how often.
//!
//! A row's mark names the first and the last announced batch that use it, and each batch lists the
//! rows that come again. A window long enough to matter holds a good part of the graph's nodes, so
//! three bytes for every row are less than a hash table of those in the window, and faster.

use std::collections::VecDeque;

use super::Key;
use super::zeroed::Zeroed;

/// The most batches that count; any more wait their turn. Each has a stamp of its own in a byte.
pub(super) const MAX_WINDOW: usize = u8::MAX as usize;
/// The number of ranks: one per batch of the window, then one per count.
pub(super) const RANKS: usize = MAX_WINDOW + 256;
/// Counts are halved after this many uses per mark, so those of rare rows never saturate.
const USES_PER_HALVING: usize = 32;

/// Of a row: the stamps of its next and its last announced use, or zeros; and its count of uses.
type Mark = [u8; 3];

/// The rows of one batch that are used again, as numbers of marks.
struct Returns {
    marks: Vec<u32>,
    /// Runs of `marks` that return together: the stamp of that batch, and where the run starts.
    runs: Vec<(u8, usize)>,
}

pub(super) struct Future {
    /// If there are more rows, they share marks, which costs hits and never correctness.
    marks: Zeroed<Mark>,
    batches: VecDeque<Returns>,
    waiting: VecDeque<Vec<u32>>,
    /// The oldest batch's stamp, less 1.
    now: usize,
    uses: usize,
}

impl Future {
    pub fn new(marks: usize) -> Self {
        let (batches, waiting) = Default::default();
        Self { marks: Zeroed::new(marks), batches, waiting, now: 0, uses: 0 }
    }

    /// The most memory that is held, with so many `marks`, while batches of `rows` in all are announced.
    pub fn bytes(marks: u64, rows: u64) -> u64 {
        (marks * size_of::<Mark>() as u64).saturating_add(rows.saturating_mul(4))
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn mark_of(&self, key: Key) -> u32 {
        let marks = self.marks.len() as u64;
        (if key < marks { key } else { key % marks }) as u32
    }

    fn stamp(&self, ahead: usize) -> u8 {
        ((self.now + ahead) % MAX_WINDOW + 1) as u8
    }

    /// How many batches come before that of `stamp`, if it is announced.
    fn ahead(&self, stamp: u8) -> Option<usize> {
        let ahead = (usize::from(stamp).checked_sub(1)? + MAX_WINDOW - self.now) % MAX_WINDOW;
        (ahead < self.batches.len()).then_some(ahead)
    }

    /// The lower, the more a row is worth keeping.
    pub fn rank(&self, mark: u32) -> usize {
        let [next, _, count] = self.marks[mark as usize];
        self.ahead(next).unwrap_or(RANKS - 1 - usize::from(count))
    }

    pub fn announce(&mut self, mut marks: Vec<u32>) {
        if self.batches.len() == MAX_WINDOW {
            return self.waiting.push_back(marks);
        }
        let stamp = self.stamp(self.batches.len());
        // Counting has no branch to mispredict, so it overlaps the cache misses of a piece.
        for piece in marks.chunks(256) {
            self.count(piece.iter().copied());
            for &mark in piece {
                let last = std::mem::replace(&mut self.marks[mark as usize][1], stamp);
                match self.ahead(last) {
                    Some(ahead) => self.batches[ahead].push(mark, stamp),
                    None if last == stamp => {} // The batch repeats it.
                    None => self.marks[mark as usize][0] = stamp,
                }
            }
        }
        // No more rows can return than the batch has, so its memory serves for those.
        marks.clear();
        self.batches.push_back(Returns { marks, runs: Vec::new() });
    }

    pub fn count(&mut self, marks: impl Iterator<Item = u32>) {
        for mark in marks {
            let count = &mut self.marks[mark as usize][2];
            *count = count.saturating_add(1);
            self.uses += 1;
        }
    }

    /// Halves the counts if it is time to, and tells whether it was.
    pub fn age(&mut self) -> bool {
        let is_time = self.uses / USES_PER_HALVING >= self.marks.len();
        if is_time {
            self.marks.iter_mut().for_each(|[_, _, count]| *count /= 2);
            self.uses = 0;
        }
        is_time
    }

    /// Moves past the oldest batch, whose rows have `marks`. If the caller fetched other rows than
    /// it announced, stale stamps remain, and mislead until their rows are next used.
    pub fn advance(&mut self, marks: &[u32]) {
        let Some(returns) = self.batches.pop_front() else { return };
        let stamp = self.stamp(0);
        self.now = (self.now + 1) % MAX_WINDOW;
        for &mark in marks {
            let [next, last, _] = &mut self.marks[mark as usize];
            *next *= u8::from(*next != stamp);
            *last *= u8::from(*last != stamp);
        }
        let mut end = returns.marks.len();
        for &(stamp, start) in returns.runs.iter().rev() {
            returns.marks[start..end].iter().for_each(|&mark| self.marks[mark as usize][0] = stamp);
            end = start;
        }
        if let Some(marks) = self.waiting.pop_front() {
            self.announce(marks);
        }
    }

    /// Drops the announced batches, and keeps the counts.
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.marks.iter_mut().for_each(|mark| *mark = [0, 0, mark[2]]);
        }
        self.batches.clear();
        self.waiting.clear();
    }
}

impl Returns {
    fn push(&mut self, mark: u32, stamp: u8) {
        if self.runs.last().is_none_or(|&(last, _)| last != stamp) {
            self.runs.push((stamp, self.marks.len()));
        }
        self.marks.push(mark);
    }
}
