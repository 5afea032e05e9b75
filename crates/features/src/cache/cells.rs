//! Which row lies in which cells, and which cells are free.

use super::index::Index;
use super::zeroed::Zeroed;
use super::{Key, NONE, Slot};

pub(super) struct Cells {
    index: Index,
    /// Per cell, the next one of its row or of the released ones.
    next: Zeroed<Slot>,
    released: Slot,
    /// Cells beyond this many have never been used, so their memory is untouched.
    used: Slot,
    free: usize,
}

impl Cells {
    pub const BYTES_PER_CELL: usize = Index::BYTES_PER_SLOT + size_of::<Slot>();

    pub fn new(count: usize) -> Self {
        let (index, next) = (Index::new(count), Zeroed::new(count + 1));
        Self { index, next, released: NONE, used: 0, free: count }
    }

    pub fn count(&self) -> usize {
        self.next.len() - 1
    }

    pub fn free(&self) -> usize {
        self.free
    }

    /// The first cell of the row, or `NONE`.
    pub fn find(&self, key: Key) -> Slot {
        self.index.find(key)
    }

    pub fn key(&self, slot: Slot) -> Key {
        self.index.key(slot)
    }

    /// The cells of the row that starts in `slot`, counted from 0.
    pub fn of(&self, slot: Slot) -> impl Iterator<Item = usize> {
        // A link is followed only on demand, which spares rows of one cell a cache miss.
        let mut current = None;
        std::iter::from_fn(move || {
            let cell = current.map_or(slot, |cell: Slot| self.next[cell as usize]);
            current = Some(cell);
            (cell as usize).checked_sub(1)
        })
    }

    /// Gives `count` of the free cells to a row that has none.
    pub fn take(&mut self, key: Key, count: usize) -> Slot {
        let mut first = NONE;
        for _ in 0..count {
            let mut cell = self.released;
            if cell == NONE {
                self.used += 1;
                cell = self.used;
            } else {
                self.released = self.next[cell as usize];
            }
            self.next[cell as usize] = first;
            first = cell;
        }
        self.free -= count;
        self.index.insert(key, first);
        first
    }

    pub fn release(&mut self, slot: Slot) {
        self.index.remove(slot);
        let mut cell = slot;
        while cell != NONE {
            let next = std::mem::replace(&mut self.next[cell as usize], self.released);
            (self.released, cell) = (cell, next);
            self.free += 1;
        }
    }
}
