//! The policies that go by the past alone, and admit every miss.

use std::collections::VecDeque;

use super::cells::Cells;
use super::zeroed::Zeroed;
use super::{Key, NONE, Slot};

pub(super) trait Classic: Send + Sync {
    fn hit(&mut self, slot: Slot);

    /// Names the row that room is about to be made for.
    fn expect(&mut self, _key: Key) {}

    /// Chooses a row and forgets it. At least one is held.
    fn evict(&mut self, cells: &Cells) -> Slot;

    /// Admits the expected row, which takes `size` cells.
    fn insert(&mut self, slot: Slot, size: usize);
}

/// Slots by age, in a ring that `NONE` closes.
struct List {
    older_and_newer: Zeroed<[Slot; 2]>,
}

impl List {
    const BYTES_PER_CELL: usize = size_of::<[Slot; 2]>();

    fn new(cells: usize) -> Self {
        Self { older_and_newer: Zeroed::new(cells + 1) }
    }

    /// After the newest comes `NONE`, and after that the oldest.
    fn newer(&self, slot: Slot) -> Slot {
        self.older_and_newer[slot as usize][1]
    }

    fn link(&mut self, older: Slot, newer: Slot) {
        self.older_and_newer[older as usize][1] = newer;
        self.older_and_newer[newer as usize][0] = older;
    }

    fn push(&mut self, slot: Slot) {
        self.link(self.older_and_newer[NONE as usize][0], slot);
        self.link(slot, NONE);
    }

    fn remove(&mut self, slot: Slot) {
        let [older, newer] = self.older_and_newer[slot as usize];
        self.link(older, newer);
    }
}

pub(super) struct Lru(List);

impl Lru {
    pub const BYTES_PER_CELL: usize = List::BYTES_PER_CELL;

    pub fn new(cells: usize) -> Self {
        Self(List::new(cells))
    }
}

impl Classic for Lru {
    fn hit(&mut self, slot: Slot) {
        self.0.remove(slot);
        self.0.push(slot);
    }

    fn evict(&mut self, _: &Cells) -> Slot {
        let oldest = self.0.newer(NONE);
        self.0.remove(oldest);
        oldest
    }

    fn insert(&mut self, slot: Slot, _: usize) {
        self.0.push(slot);
    }
}

pub(super) struct Clock {
    queue: VecDeque<Slot>,
    used: Vec<bool>,
}

impl Clock {
    pub const BYTES_PER_CELL: usize = size_of::<Slot>() + size_of::<bool>();

    pub fn new(cells: usize) -> Self {
        Self { queue: VecDeque::with_capacity(cells), used: vec![false; cells + 1] }
    }
}

impl Classic for Clock {
    fn hit(&mut self, slot: Slot) {
        self.used[slot as usize] = true;
    }

    fn evict(&mut self, _: &Cells) -> Slot {
        loop {
            let oldest = self.queue.pop_front().expect("a row is held");
            if !std::mem::take(&mut self.used[oldest as usize]) {
                return oldest;
            }
            self.queue.push_back(oldest);
        }
    }

    fn insert(&mut self, slot: Slot, _: usize) {
        self.queue.push_back(slot);
    }
}

pub(super) struct Sieve {
    list: List,
    used: Vec<bool>,
    hand: Slot,
}

impl Sieve {
    pub const BYTES_PER_CELL: usize = List::BYTES_PER_CELL + size_of::<bool>();

    pub fn new(cells: usize) -> Self {
        Self { list: List::new(cells), used: vec![false; cells + 1], hand: NONE }
    }
}

impl Classic for Sieve {
    fn hit(&mut self, slot: Slot) {
        self.used[slot as usize] = true;
    }

    fn evict(&mut self, _: &Cells) -> Slot {
        loop {
            let slot = self.hand;
            self.hand = self.list.newer(slot);
            if slot != NONE && !std::mem::take(&mut self.used[slot as usize]) {
                self.list.remove(slot);
                return slot;
            }
        }
    }

    fn insert(&mut self, slot: Slot, _: usize) {
        self.list.push(slot);
    }
}
