//! LABOR: a subgroup per destination searches for the rank that cuts off its picks, and then keeps
//! what lies below. Ranks are computed afresh in each pass, so a hub needs no memory.

use cubecl::prelude::*;
use graphmill_sample::{Hop, LaborSampler};

use super::lists::{Lists, Neighborhoods};
use super::slots::{Slots, SlotsOf};
use crate::parallel::random::Key;
use crate::parallel::{NONE, lane, lane_count, plane, plane_count};
use crate::runtime::{Gpu, operand};

/// Ranks are uniform, so interpolating nearly always ends the search within these passes. Halving
/// takes over after them, since many equal ranks defeat it.
const INTERPOLATED_PASSES: u32 = 8;

operand! {
    /// The random number of each source node: see [`LaborSampler`].
    struct Ranks, RanksAt {
        this_era: Key,
        next_era: Key,
        phases: Key,
        period: u32,
        /// Nodes from this phase on are in the next era already.
        turning_phase: u32,
    }
}

#[cube]
impl Ranks {
    fn of(&self, source: u32) -> u32 {
        let mut rank = self.this_era.column(source);
        if self.turning_phase < self.period {
            let phase = u32::mul_hi(self.phases.column(source), self.period);
            rank = select(phase >= self.turning_phase, self.next_era.column(source), rank);
        }
        rank
    }
}

#[cube]
fn keep_lowest_ranks(lists: &Lists, slots: &mut Slots, ranks: &Ranks) {
    for row in range_stepped(plane(), lists.count, plane_count()) {
        if lists.is_here(row) {
            let start = lists.start(row);
            let degree = lists.degree(row) as usize;
            let picks = slots.picks(row);
            // Fewer than `picks` ranks are below `low`, and at least that many reach up to `high`.
            let mut low = 0u32;
            let mut high = NONE.runtime();
            let mut below_low = 0u32;
            let mut up_to_high = degree as u32;
            let mut pass = 0u32;
            while up_to_high > picks && low < high {
                let share =
                    f32::cast_from(picks - below_low) / f32::cast_from(up_to_high - below_low);
                let guess = u32::cast_from(f32::min(share, 0.99f32) * f32::cast_from(high - low));
                let reach = select(pass < INTERPOLATED_PASSES, guess, (high - low) / 2);
                let middle = low + u32::min(reach, high - low - 1);
                let mut mine = 0u32;
                for position in range_stepped(lane(), degree, lane_count()) {
                    mine += u32::cast_from(ranks.of(lists.sources[start + position]) <= middle);
                }
                let found = plane_sum(mine);
                if found >= picks {
                    high = middle;
                    up_to_high = found;
                } else {
                    low = middle + 1;
                    below_low = found;
                }
                pass += 1;
            }

            // Those from `low` to `high` are all wanted, or are equal and go by position.
            let mut kept = slots.first(row) as u32;
            let mut between = 0u32;
            for first in range_stepped(0usize, degree, lane_count()) {
                let position = first + lane();
                let rank = ranks.of(lists.sources[start + usize::min(position, degree - 1)]);
                let is_between = u32::cast_from(position < degree && rank >= low && rank <= high);
                let order = between + plane_inclusive_sum(is_between);
                let is_wanted = is_between == 1 && order <= picks - below_low;
                let is_kept = u32::cast_from(is_wanted || (position < degree && rank < low));
                let place = kept + plane_inclusive_sum(is_kept) - 1;
                if is_kept == 1 {
                    slots.positions[place as usize] = position as u32;
                }
                between += plane_sum(is_between);
                kept += plane_sum(is_kept);
            }
        }
    }
}

/// Fills in the positions of the slots, in ascending order for each destination.
pub fn choose(
    gpu: &Gpu,
    sampler: LaborSampler,
    hop: &Hop<'_>,
    lists: &Neighborhoods,
    slots: &dyn Fn() -> SlotsOf,
) {
    let depth = if sampler.layer_dependency { 0 } else { hop.depth as u64 };
    let (source_type, period) = (hop.relation.source as u64, sampler.batch_dependency.get());
    let (era, elapsed) = (hop.draw.step / u64::from(period), hop.draw.step % u64::from(period));
    let key_at = |era: u64| hop.draw.key.with(era).with(depth).with(source_type).into();
    for lists in lists.each_buffer() {
        let ranks = RanksAt {
            this_era: key_at(era),
            next_era: key_at(era.wrapping_add(1)),
            phases: hop.draw.key.with(u64::MAX).with(source_type).into(),
            period,
            turning_phase: period - elapsed as u32,
        };
        let grid = gpu.planes(lists.count);
        gpu.launch(keep_lowest_ranks::expand, grid, (lists, slots(), ranks));
    }
}
