//! One hop over one relation: count the picks, choose their positions, and read their sources.

use cubecl::prelude::*;
use graphmill_kernels::Result;
use graphmill_sample::{Fanout, Hop};

use super::lists::{Lists, Neighborhoods};
use super::sizes::{Note, Sizes};
use super::slots::{Slots, SlotsOf};
use super::{Method, labor, neighbor};
use crate::parallel::random::Key;
use crate::parallel::scan::{Sums, Tally};
use crate::parallel::{NONE, unit, unit_count};
use crate::runtime::{Gpu, Grid, Words, operand};

#[cube]
fn count_picks(lists: &Lists, fanout: u32, tally: &mut Tally) {
    for row in tally.first()..tally.end() {
        tally.set(row, u32::min(lists.degree(row), fanout));
    }
    tally.add_up();
}

/// Fills in the slots. The positions are chosen here if they are uniform, in no order.
#[cube]
fn lay_out_picks(lists: &Lists, tally: &Tally, key: &Key, is_uniform: u32, slots: &mut Slots) {
    let span_starts = tally.span_starts();
    for row in range_stepped(unit(), lists.count + 1, unit_count()) {
        slots.offsets[row] = tally.before(&span_starts, row);
    }
    let total = tally.before(&span_starts, lists.count) as usize;
    for pick in range_stepped(unit(), total, unit_count()) {
        // The picks of `row` start at or before this one, and those of `after` beyond it.
        let mut row = 0usize;
        let mut after = lists.count;
        while row + 1 < after {
            let middle = (row + after) / 2;
            if tally.before(&span_starts, middle) as usize <= pick {
                row = middle;
            } else {
                after = middle;
            }
        }
        slots.rows[pick] = row as u32;
        if is_uniform != 0 {
            let first = tally.before(&span_starts, row);
            let picks = tally.before(&span_starts, row + 1) - first;
            let key = key.with(lists.nodes[row]);
            let step = pick as u32 - first;
            slots.positions[pick] = neighbor::position(&key, lists.degree(row), picks, step);
        }
    }
}

operand! {
    /// Where to note what is found about the picks: see [`Picked`].
    struct Findings, FindingsAt {
        sizes: Array<Atomic<u32>>,
        count: usize,
        loops: usize,
        damage: usize,
    }
}

/// Writes each destination's sources in the order of its list, and pads them to `room`.
#[cube]
fn read_sources(
    lists: &Lists,
    slots: &Slots,
    are_ascending: u32,
    source_count: u32,
    findings: &mut Findings,
    sources: &mut Array<u32>,
    room: usize,
) {
    let total = slots.first(lists.count);
    if unit() == 0 {
        findings.sizes[findings.count].store(total as u32);
    }
    for pick in range_stepped(unit(), total, unit_count()) {
        let row = slots.rows[pick] as usize;
        if lists.is_here(row) {
            let position = slots.positions[pick];
            let mut place = pick;
            if are_ascending == 0 && slots.picks(row) < lists.degree(row) {
                place = slots.first(row);
                for other in slots.first(row)..slots.first(row + 1) {
                    place += usize::cast_from(slots.positions[other] < position);
                }
            }
            let source = lists.sources[lists.start(row) + position as usize];
            if source >= source_count {
                findings.sizes[findings.damage].store(1);
            }
            if source == lists.nodes[row] {
                findings.sizes[findings.loops].fetch_add(1);
            }
            sources[place] = select(source < source_count, source, NONE);
        }
    }
    for spare in range_stepped(total + unit(), room, unit_count()) {
        sources[spare] = NONE;
    }
}

/// The picks of one relation, with padding after them.
pub struct Picked {
    /// An entry for each row of the padded frontier, and one more.
    pub offsets: Words,
    pub sources: Words,
    /// No destination has more.
    pub longest: usize,
    pub count: Note,
    /// How many have their destination's id, which within one node type makes them self-loops.
    pub loops: Note,
    /// Not zero if a source does not exist.
    pub damage: Note,
}

impl Picked {
    /// No picks, for a frontier of `rows` rows.
    pub fn none(gpu: &Gpu, rows: usize, sizes: &mut Sizes) -> Result<Self> {
        Ok(Self::over(gpu.filled(rows + 1, 0)?, gpu.nothing().clone(), 0, sizes))
    }

    fn over(offsets: Words, sources: Words, longest: usize, sizes: &mut Sizes) -> Self {
        let [count, loops, damage] = [(); Self::NOTES].map(|()| sizes.note());
        Self { offsets, sources, longest, count, loops, damage }
    }

    /// How many notes each takes.
    pub const NOTES: usize = 3;
}

/// A frontier whose picks have been counted on the device.
pub struct Counted {
    lists: Neighborhoods,
    sums: Sums,
    longest: usize,
    /// There are no more picks than this.
    pub most: u64,
}

impl Counted {
    pub fn new(gpu: &Gpu, lists: Neighborhoods, fanout: Fanout) -> Result<Self> {
        let rows = lists.nodes.len();
        let longest = fanout.picks(lists.longest);
        let sums = Sums::new(gpu, rows)?;
        let arguments = (lists.lengths(gpu), longest as u32, sums.write());
        gpu.launch(count_picks::expand, sums.counting_grid(), arguments);
        Ok(Self { lists, sums, longest, most: rows as u64 * longest as u64 })
    }

    /// Waits for the count, and makes [`most`](Self::most) exact.
    pub fn read_count(&mut self, gpu: &Gpu) -> Result {
        self.most = gpu.receive(self.sums.totals())?.into_iter().map(u64::from).sum();
        Ok(())
    }

    /// Puts the node id of each pick into `sources`, which has room for the most that there can be.
    pub fn pick(
        &self,
        gpu: &Gpu,
        hop: &Hop<'_>,
        method: Method,
        sources: Words,
        sizes: &mut Sizes,
    ) -> Result<Picked> {
        let Self { lists, sums, longest, .. } = self;
        let room = sources.len();
        let offsets = gpu.words(lists.nodes.len() + 1)?;
        let rows = gpu.words(room)?;
        let positions = gpu.words(room)?;
        let slots = |bind: fn(&Words) -> _| SlotsOf {
            offsets: bind(&offsets),
            rows: bind(&rows),
            positions: bind(&positions),
        };
        let labor = match method {
            Method::Labor(sampler) if hop.fanout != Fanout::All => Some(sampler),
            _ => None,
        };

        let draw = hop.draw;
        let key = draw.key.with(draw.step).with(hop.depth as u64).with(hop.relation_id as u64);
        let is_uniform = labor.is_none().into();
        gpu.launch(
            lay_out_picks::expand,
            Sums::reading_grid(room.max(offsets.len())),
            (lists.lengths(gpu), sums.read(), key.into(), is_uniform, slots(Words::write)),
        );
        if let Some(sampler) = labor {
            labor::choose(gpu, sampler, hop, lists, &|| slots(Words::write));
        }

        let picked = Picked::over(offsets.clone(), sources, *longest, sizes);
        for lists in lists.each_buffer() {
            let findings = FindingsAt {
                sizes: sizes.write(),
                count: picked.count.0,
                loops: picked.loops.0,
                damage: picked.damage.0,
            };
            let arguments = (
                lists,
                slots(Words::read),
                labor.is_some().into(),
                hop.source_count,
                findings,
                picked.sources.write(),
                room,
            );
            gpu.launch(read_sources::expand, Grid::units(room), arguments);
        }
        Ok(picked)
    }
}
