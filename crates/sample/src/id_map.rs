//! Numbering the nodes of a block in the order in which they are first seen.

use graphmill_base::prefetch;

const NONE: u32 = u32::MAX;
const AHEAD: usize = 32;
/// An array over all nodes is used while it is at most this many times the ids to be numbered,
/// about the size of the hash table. So memory follows the batch, not the graph.
const DENSE_RATIO: usize = 8;

/// Node ids to positions. The memory is reused from hop to hop.
#[derive(Debug, Default)]
pub struct IdMap {
    /// Dense: a position per node. Hashed: pairs of id and position, probed linearly.
    slots: Vec<u32>,
    /// The hash table's size in bits, if that is what `slots` is.
    hash_bits: Option<u32>,
}

impl IdMap {
    /// Forgets everything but `nodes`, and makes room for `more` ids, all below `node_count`.
    pub fn reset(&mut self, nodes: &[u32], more: usize, node_count: u32) {
        let most = nodes.len() + more;
        let pairs = (most + most / 2 + 2).next_power_of_two();
        let hashed = node_count as usize > DENSE_RATIO * most;
        self.hash_bits = hashed.then_some(pairs.ilog2());
        self.slots.clear();
        self.slots.resize(if hashed { 2 * pairs } else { node_count as usize }, NONE);
        for (at, &node) in nodes.iter().enumerate() {
            self.prefetch(nodes.get(at + AHEAD));
            let slot = self.slot(node);
            *slot = (*slot).min(at as u32); // A repeated seed node keeps its first position.
        }
    }

    /// Turns `ids` into positions in `nodes`, appending the ids that are new.
    pub fn relabel(&mut self, ids: &mut [u32], nodes: &mut Vec<u32>) {
        let mut count = nodes.len();
        nodes.resize(count + ids.len(), 0);
        for at in 0..ids.len() {
            self.prefetch(ids.get(at + AHEAD));
            // No branch on whether the id is new: that is a coin toss, and a miss to find out.
            let slot = self.slot(ids[at]);
            let is_new = *slot == NONE;
            *slot = (*slot).min(count as u32);
            nodes[count] = std::mem::replace(&mut ids[at], *slot);
            count += usize::from(is_new);
        }
        nodes.truncate(count);
    }

    #[inline(always)]
    fn home(&self, id: u32) -> usize {
        match self.hash_bits {
            None => id as usize,
            Some(bits) => {
                2 * (u64::from(id).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, id: Option<&u32>) {
        if let Some(&id) = id {
            prefetch(&self.slots, self.home(id));
        }
    }

    /// The position of `id`, if it has one.
    pub fn position(&self, id: u32) -> Option<u32> {
        let at = self.probe(id) + usize::from(self.hash_bits.is_some());
        Some(self.slots[at]).filter(|&position| position != NONE)
    }

    /// Where `id` is in `slots`, or would go.
    #[inline(always)]
    fn probe(&self, id: u32) -> usize {
        let mut at = self.home(id);
        while self.hash_bits.is_some() && self.slots[at] != id && self.slots[at] != NONE {
            at = (at + 2) & (self.slots.len() - 1);
        }
        at
    }

    /// The position of `id`, which is `NONE` if it has none yet.
    #[inline(always)]
    fn slot(&mut self, id: u32) -> &mut u32 {
        let mut at = self.probe(id);
        if self.hash_bits.is_some() {
            self.slots[at] = id;
            at += 1;
        }
        &mut self.slots[at]
    }
}
