//! Uniform sampling without replacement: Floyd's algorithm, with a unit per pick.
//!
//! Step `j` of `k` draws a number up to `top = degree - k + j`, and takes `top` itself if that
//! number is taken. It is taken if an earlier step drew it too, or if it is the `top` of an earlier
//! step whose own number was taken. So each step's outcome follows from the draws alone.

use cubecl::prelude::*;
use graphmill_kernels::Result;
use graphmill_sample::Hop;

use super::lists::{Lists, Neighborhoods};
use super::pick::{Slots, SlotsOf};
use crate::parallel::random::Key;
use crate::parallel::{unit, unit_count};
use crate::runtime::{Gpu, Grid, Words};

#[cube]
fn draw(lists: &Lists, slots: &Slots, nodes: &Array<u32>, key: &Key, drawn: &mut Array<u32>) {
    for pick in range_stepped(unit(), slots.count, unit_count()) {
        let row = slots.rows[pick] as usize;
        let top = lists.degree(row) - (slots.first(row + 1) - pick) as u32;
        drawn[pick] = key.with(nodes[row]).with(top).below(top + 1);
    }
}

#[cube]
fn settle(lists: &Lists, slots: &Slots, drawn: &Array<u32>, positions: &mut Array<u32>) {
    for pick in range_stepped(unit(), slots.count, unit_count()) {
        let row = slots.rows[pick] as usize;
        let first = slots.first(row);
        let first_top = lists.degree(row) - slots.picks(row);
        // With every neighbour picked, the tops are the answer.
        let mut is_taken = first_top == 0;
        let mut step = pick - first;
        while !is_taken {
            let number = drawn[first + step];
            for earlier in first..first + step {
                is_taken = is_taken || drawn[earlier] == number;
            }
            if number < first_top || (number - first_top) as usize >= step {
                break;
            }
            step = (number - first_top) as usize;
        }
        positions[pick] = select(is_taken, first_top + (pick - first) as u32, drawn[pick]);
    }
}

/// Each pick's position in its destination's list, in no order.
pub fn choose(
    gpu: &Gpu,
    hop: &Hop<'_>,
    frontier: &Words,
    lists: &Neighborhoods,
    slots: &dyn Fn() -> SlotsOf,
) -> Result<Words> {
    let key = hop.draw.key.with(hop.draw.step).with(hop.depth as u64).with(hop.relation_id as u64);
    let count = slots().count;
    let (drawn, positions) = (gpu.words(count)?, gpu.words(count)?);
    let arguments = (lists.lengths(gpu), slots(), frontier.read(), key.into(), drawn.write());
    gpu.launch(draw::expand, Grid::units(count), arguments);
    let arguments = (lists.lengths(gpu), slots(), drawn.read(), positions.write());
    gpu.launch(settle::expand, Grid::units(count), arguments);
    Ok(positions)
}
