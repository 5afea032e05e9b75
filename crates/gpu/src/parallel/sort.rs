//! A stable radix sort. It has no atomics, so what is summed in its order repeats exactly.

use cubecl::prelude::*;
use graphmill_kernels::Result;

use super::{NONE, unit, unit_count};
use crate::runtime::{Gpu, Grid, UNITS, Words, operand};

/// A tile has a key per unit, and a digit has as many values: each unit counts one.
const DIGIT_BITS: u32 = UNITS.ilog2();

operand! {
    /// One digit of each key.
    struct Digits, DigitsOf {
        keys: Array<u32>,
        count: usize,
        tiles: usize,
        shift: u32,
    }
}

#[cube]
impl Digits {
    fn at(&self, at: usize) -> u32 {
        (self.keys[at] >> self.shift) % UNITS as u32
    }
}

/// Counts each digit in each tile, and ranks each key among those of its digit there.
#[cube]
fn rank_digits(digits: &Digits, counts: &mut Array<u32>, ranks: &mut Array<u32>) {
    let mut shared = SharedMemory::<u32>::new(UNITS);
    let me = UNIT_POS_X as usize;
    for tile in range_stepped(CUBE_POS_X as usize, digits.tiles, CUBE_COUNT_X as usize) {
        let at = tile * UNITS + me;
        let mine = select(at < digits.count, digits.at(at), NONE);
        shared[me] = mine;
        sync_cube();
        let mut rank = 0u32;
        let mut count = 0u32;
        for other in 0..UNITS {
            let digit = shared[other];
            rank += u32::cast_from(digit == mine && other < me);
            count += u32::cast_from(digit == UNIT_POS_X);
        }
        counts[me * digits.tiles + tile] = count;
        if at < digits.count {
            ranks[at] = rank;
        }
        sync_cube();
    }
}

#[cube]
fn place_by_digit(
    digits: &Digits,
    values: &Array<u32>,
    starts: &Array<u32>,
    ranks: &Array<u32>,
    placed_keys: &mut Array<u32>,
    placed_values: &mut Array<u32>,
) {
    for at in range_stepped(unit(), digits.count, unit_count()) {
        let to = starts[digits.at(at) as usize * digits.tiles + at / UNITS] + ranks[at];
        placed_keys[to as usize] = digits.keys[at];
        placed_values[to as usize] = values[at];
    }
}

impl Gpu {
    /// `keys`, all below `bound`, in ascending order, and the place that each came from.
    pub(crate) fn sort(&self, keys: &Words, bound: usize) -> Result<[Words; 2]> {
        let (count, tiles) = (keys.len(), keys.len().div_ceil(UNITS));
        let (starts, ranks) = (self.words(tiles * UNITS)?, self.words(count)?);
        let mut sorted = [keys.clone(), self.counting(count)?];
        for shift in (0..bound.next_power_of_two().ilog2()).step_by(DIGIT_BITS as usize) {
            let [keys, values] = &sorted;
            let digits = || DigitsOf { keys: keys.read(), count, tiles, shift };
            let arguments = (digits(), starts.write(), ranks.write());
            self.launch(rank_digits::expand, Grid::cubes(tiles), arguments);
            self.scan(&starts)?;
            let placed = [self.words(count)?, self.words(count)?];
            let [to_keys, to_values] = placed.each_ref().map(Words::write);
            let arguments =
                (digits(), values.read(), starts.read(), ranks.read(), to_keys, to_values);
            self.launch(place_by_digit::expand, Grid::units(count), arguments);
            sorted = placed;
        }
        Ok(sorted)
    }
}
