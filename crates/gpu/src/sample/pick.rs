//! One hop over one relation: count the picks, choose their positions, and read their sources.

use cubecl::prelude::*;
use graphmill_kernels::Result;
use graphmill_sample::{Fanout, Hop};

use super::lists::{Lists, Neighborhoods};
use super::{Method, labor, neighbor};
use crate::parallel::{unit, unit_count};
use crate::runtime::{Gpu, Grid, Words, operand};

operand! {
    /// The picks of a hop, before they are chosen.
    struct Slots, SlotsOf {
        offsets: Array<u32>,
        /// Per pick, its destination's place in the frontier.
        rows: Array<u32>,
        count: usize,
    }
}

#[cube]
impl Slots {
    pub fn first(&self, row: usize) -> usize {
        self.offsets[row] as usize
    }

    pub fn picks(&self, row: usize) -> u32 {
        self.offsets[row + 1] - self.offsets[row]
    }
}

#[cube]
fn count_picks(lists: &Lists, fanout: u32, counts: &mut Array<u32>) {
    for row in range_stepped(unit(), lists.count, unit_count()) {
        counts[row] = u32::min(lists.degree(row), fanout);
    }
}

operand! {
    /// Where to note a source that does not exist.
    struct Check, CheckOf {
        source_count: u32,
        damaged: Array<Atomic<u32>>,
        relation: usize,
    }
}

/// Writes each destination's sources in the order of its list.
#[cube]
fn read_sources(
    lists: &Lists,
    slots: &Slots,
    positions: &Array<u32>,
    are_ascending: u32,
    check: &mut Check,
    sources: &mut Array<u32>,
) {
    for pick in range_stepped(unit(), slots.count, unit_count()) {
        let row = slots.rows[pick] as usize;
        if lists.is_here(row) {
            let position = positions[pick];
            let mut place = pick;
            if are_ascending == 0 && slots.picks(row) < lists.degree(row) {
                place = slots.first(row);
                for other in slots.first(row)..slots.first(row + 1) {
                    place += usize::cast_from(positions[other] < position);
                }
            }
            let source = lists.sources[lists.start(row) + position as usize];
            if source >= check.source_count {
                check.damaged[check.relation].store(1);
            }
            sources[place] = select(source < check.source_count, source, 0u32);
        }
    }
}

/// A frontier whose picks have been counted.
pub struct Counted {
    frontier: Words,
    /// Absent where nothing is picked.
    lists: Option<Neighborhoods>,
    /// The last is the total.
    pub offsets: Words,
}

impl Counted {
    pub fn new(
        gpu: &Gpu,
        frontier: &Words,
        lists: Option<Neighborhoods>,
        fanout: Fanout,
    ) -> Result<Self> {
        let offsets = gpu.words(frontier.len() + 1)?;
        if let Some(lists) = &lists {
            let fanout = fanout.picks(u32::MAX as usize) as u32;
            let arguments = (lists.lengths(gpu), fanout, offsets.write());
            gpu.launch(count_picks::expand, Grid::units(frontier.len()), arguments);
            gpu.scan(&offsets)?;
        } else {
            gpu.fill(&offsets, 0);
        }
        Ok(Self { frontier: frontier.clone(), lists, offsets })
    }

    /// The node id of each of the `total` picks. One that does not exist sets the relation's word
    /// in `damaged`.
    pub fn pick(
        &self,
        gpu: &Gpu,
        hop: &Hop<'_>,
        method: Method,
        total: usize,
        damaged: &Words,
    ) -> Result<Words> {
        let Some(lists) = self.lists.as_ref().filter(|_| total > 0) else {
            return Ok(gpu.nothing().clone());
        };
        let rows = gpu.rows_of(&self.offsets, total)?;
        let slots = || SlotsOf { offsets: self.offsets.read(), rows: rows.read(), count: total };
        let (positions, are_ascending) = match method {
            Method::Labor(sampler) if hop.fanout != Fanout::All => {
                (labor::choose(gpu, sampler, hop, lists, &slots)?, true)
            }
            _ => (neighbor::choose(gpu, hop, &self.frontier, lists, &slots)?, false),
        };
        let sources = gpu.words(total)?;
        for lists in lists.each_buffer() {
            let (source_count, relation) = (hop.source_count, hop.relation_id);
            let check = CheckOf { source_count, damaged: damaged.write(), relation };
            let arguments =
                (lists, slots(), positions.read(), are_ascending.into(), check, sources.write());
            gpu.launch(read_sources::expand, Grid::units(total), arguments);
        }
        Ok(sources)
    }
}
