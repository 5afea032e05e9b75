//! Keys to slots and back.
//!
//! A chained hash table, because its size is exact and final. One that probes rounds up to a power
//! of two and grows as removals leave their marks, which a budget cannot allow for.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::zeroed::Zeroed;
use super::{Key, NONE, Slot};

/// Short chains spare cache misses.
const CHAINS_PER_SLOT: usize = 2;

pub(super) struct Index {
    heads: Zeroed<Slot>,
    /// Per slot, the halves of its key and the next slot of its chain.
    entries: Zeroed<[u32; 3]>,
}

impl Index {
    pub const BYTES_PER_SLOT: usize = size_of::<[u32; 3]>() + CHAINS_PER_SLOT * size_of::<Slot>();

    /// For the slots from 1 to `slots`.
    pub fn new(slots: usize) -> Self {
        Self { heads: Zeroed::new(CHAINS_PER_SLOT * slots + 1), entries: Zeroed::new(slots + 1) }
    }

    fn chain(&self, key: Key) -> usize {
        let hash = FixedState::default().hash_one(key);
        ((u128::from(hash) * self.heads.len() as u128) >> 64) as usize
    }

    pub fn key(&self, slot: Slot) -> Key {
        let [low, high, _] = self.entries[slot as usize];
        Key::from(high) << 32 | Key::from(low)
    }

    fn next(&self, slot: Slot) -> Slot {
        self.entries[slot as usize][2]
    }

    /// The slot of `key`, or `NONE`.
    pub fn find(&self, key: Key) -> Slot {
        let mut slot = self.heads[self.chain(key)];
        while slot != NONE && self.key(slot) != key {
            slot = self.next(slot);
        }
        slot
    }

    /// Neither `key` nor `slot` may be present.
    pub fn insert(&mut self, key: Key, slot: Slot) {
        let chain = self.chain(key);
        self.entries[slot as usize] = [key as u32, (key >> 32) as u32, self.heads[chain]];
        self.heads[chain] = slot;
    }

    /// `slot` must be present.
    pub fn remove(&mut self, slot: Slot) {
        let (chain, next) = (self.chain(self.key(slot)), self.next(slot));
        let mut before = self.heads[chain];
        if before == slot {
            self.heads[chain] = next;
            return;
        }
        while self.next(before) != slot {
            before = self.next(before);
        }
        self.entries[before as usize][2] = next;
    }
}
