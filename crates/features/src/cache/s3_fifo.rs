//! S3-FIFO: a small queue for newcomers, a main queue, and a memory of who left the small one.

use std::collections::VecDeque;

use super::cells::Cells;
use super::classic::Classic;
use super::index::Index;
use super::{Key, NONE, Slot};

const MAX_USES: u8 = 3;

pub(super) struct S3Fifo {
    small: VecDeque<Slot>,
    small_cells: usize,
    small_limit: usize,
    main: VecDeque<Slot>,
    uses: Vec<u8>,
    ghosts: Ghosts,
    expects_ghost: bool,
}

impl S3Fifo {
    pub const BYTES_PER_CELL: usize = 2 * size_of::<Slot>() + 1 + Index::BYTES_PER_SLOT;

    pub fn new(cells: usize) -> Self {
        let small_limit = cells / 10;
        let ghosts = cells - small_limit;
        Self {
            small: VecDeque::with_capacity(cells),
            small_cells: 0,
            small_limit,
            main: VecDeque::with_capacity(cells),
            uses: vec![0; cells + 1],
            ghosts: Ghosts { index: Index::new(ghosts), capacity: ghosts as u64, recorded: 0 },
            expects_ghost: false,
        }
    }
}

impl Classic for S3Fifo {
    fn hit(&mut self, slot: Slot) {
        let uses = &mut self.uses[slot as usize];
        *uses = MAX_USES.min(*uses + 1);
    }

    fn expect(&mut self, key: Key) {
        self.expects_ghost = self.ghosts.index.find(key) != NONE;
    }

    fn evict(&mut self, cells: &Cells) -> Slot {
        // The main queue can run empty first when room is made for a wide row.
        while (self.small_cells > self.small_limit || self.main.is_empty())
            && let Some(oldest) = self.small.pop_front()
        {
            self.small_cells -= cells.of(oldest).count();
            if std::mem::take(&mut self.uses[oldest as usize]) == 0 {
                self.ghosts.record(cells.key(oldest));
                return oldest;
            }
            self.main.push_back(oldest);
        }
        loop {
            let oldest = self.main.pop_front().expect("a row is held");
            let Some(uses) = self.uses[oldest as usize].checked_sub(1) else { return oldest };
            self.uses[oldest as usize] = uses;
            self.main.push_back(oldest);
        }
    }

    fn insert(&mut self, slot: Slot, size: usize) {
        if self.expects_ghost {
            self.main.push_back(slot);
        } else {
            self.small.push_back(slot);
            self.small_cells += size;
        }
    }
}

/// The last keys evicted from the small queue. None is there twice: a ghost never enters that queue.
struct Ghosts {
    index: Index,
    capacity: u64,
    recorded: u64,
}

impl Ghosts {
    fn record(&mut self, key: Key) {
        let slot = (self.recorded % self.capacity + 1) as Slot;
        if self.recorded >= self.capacity {
            self.index.remove(slot);
        }
        self.index.insert(key, slot);
        self.recorded += 1;
    }
}
