//! Numbering the nodes of a block in the order in which they are first seen.
//!
//! A hash table finds each id's first appearance, and a prefix sum over those numbers them. Which
//! unit wins a slot varies from run to run; the smallest position does not.

use std::ops::Range;

use cubecl::prelude::*;
use graphmill_kernels::Result;

use crate::parallel::{NONE, unit, unit_count};
use crate::runtime::{Gpu, Grid, Words, operand};

operand! {
    /// The destinations, and then every pick.
    struct Seen, SeenIn {
        ids: Array<u32>,
        count: usize,
        destinations: usize,
    }
}

/// The table has `2^bits` slots, more than there are ids.
#[cube]
fn insert_ids(
    seen: &Seen,
    bits: u32,
    keys: &mut Array<Atomic<u32>>,
    earliest: &mut Array<Atomic<u32>>,
    slots: &mut Array<u32>,
) {
    for at in range_stepped(unit(), seen.count, unit_count()) {
        let id = seen.ids[at];
        let mut slot = (id * 0x9e37_79b9u32) >> (32 - bits);
        loop {
            // An exchange may fail for no reason, so an empty slot is tried again until it is not.
            let held = keys[slot as usize].compare_exchange_weak(NONE, id);
            if held == id {
                break;
            }
            slot = (slot + u32::cast_from(held != NONE)) & ((1u32 << bits) - 1);
        }
        earliest[slot as usize].fetch_min(at as u32);
        slots[at] = slot;
    }
}

/// Turns each id's slot into its first appearance.
#[cube]
fn mark_new(seen: &Seen, earliest: &Array<u32>, firsts: &mut Array<u32>, is_new: &mut Array<u32>) {
    for at in range_stepped(unit(), seen.count, unit_count()) {
        let first = earliest[firsts[at] as usize];
        firsts[at] = first;
        is_new[at] = u32::cast_from(at >= seen.destinations && first as usize == at);
    }
}

/// Relabels the `count` picks that were seen from `start` on, and appends the new ones to `nodes`.
#[cube]
fn label_picks(
    seen: &Seen,
    firsts: &Array<u32>,
    new_before: &Array<u32>,
    start: usize,
    count: usize,
    picks: &mut Array<u32>,
    nodes: &mut Array<u32>,
) {
    for pick in range_stepped(unit(), count, unit_count()) {
        let first = firsts[start + pick] as usize;
        let label = usize::min(first, seen.destinations) + new_before[first] as usize;
        picks[pick] = label as u32;
        if first == start + pick {
            nodes[label] = seen.ids[first];
        }
    }
}

/// The nodes of one type in a block, before the host knows how many they are.
pub struct Numbering {
    nodes: Words,
    destinations: usize,
    new_before: Words,
}

impl Numbering {
    /// Turns `picks`, in place, from ids into positions among `frontier` and the ids that are new.
    pub fn new(gpu: &Gpu, frontier: &Words, picks: &[&Words]) -> Result<Self> {
        let destinations = frontier.len();
        let count = destinations + picks.iter().map(|it| it.len()).sum::<usize>();
        let (ids, nodes) = (gpu.words(count)?, gpu.words(count)?);
        gpu.copy(frontier, &ids, 0);
        gpu.copy(frontier, &nodes, 0);
        let starts = picks
            .iter()
            .scan(destinations, |next, it| Some(std::mem::replace(next, *next + it.len())));
        picks.iter().zip(starts.clone()).for_each(|(picks, start)| gpu.copy(picks, &ids, start));

        let seen = || SeenIn { ids: ids.read(), count, destinations };
        let slots = (count + count / 2 + 2).next_power_of_two();
        let (keys, earliest) = (gpu.filled(slots, NONE)?, gpu.filled(slots, NONE)?);
        let (firsts, new_before) = (gpu.words(count)?, gpu.words(count + 1)?);
        let arguments = (seen(), slots.ilog2(), keys.write(), earliest.write(), firsts.write());
        gpu.launch(insert_ids::expand, Grid::units(count), arguments);
        let arguments = (seen(), earliest.read(), firsts.write(), new_before.write());
        gpu.launch(mark_new::expand, Grid::units(count), arguments);
        gpu.scan(&new_before)?;
        for (picks, start) in picks.iter().zip(starts) {
            let (firsts, before, count) = (firsts.read(), new_before.read(), picks.len());
            let arguments = (seen(), firsts, before, start, count, picks.write(), nodes.write());
            gpu.launch(label_picks::expand, Grid::units(count), arguments);
        }
        Ok(Self { nodes, destinations, new_before })
    }

    /// Where the number of new nodes can be read.
    pub fn count_of_new(&self) -> (&Words, Range<usize>) {
        (&self.new_before, self.new_before.len() - 1..self.new_before.len())
    }

    pub fn into_nodes(mut self, new: usize) -> Words {
        self.nodes.truncate(self.destinations + new);
        self.nodes
    }
}
