//! Prefix sums, which turn counts into offsets.

use cubecl::prelude::*;
use graphmill_kernels::Result;

use super::{NONE, unit, unit_count};
use crate::runtime::{Gpu, Grid, UNITS, Words};

const PER_UNIT: usize = 8;
const TILE: usize = UNITS * PER_UNIT;

/// Stops at the largest value, so that a total which is too large looks it.
#[cube]
fn plus(a: u32, b: u32) -> u32 {
    a + u32::min(b, NONE - a)
}

#[cube]
fn scan_tiles(values: &mut Array<u32>, count: usize, totals: &mut Array<u32>, tiles: usize) {
    let mut shared = SharedMemory::<u32>::new(UNITS);
    let me = UNIT_POS_X as usize;
    for tile in range_stepped(CUBE_POS_X as usize, tiles, CUBE_COUNT_X as usize) {
        let first = tile * TILE + me * PER_UNIT;
        let end = usize::min(first + PER_UNIT, count);
        let mut sum = 0u32;
        for at in first..end {
            sum = plus(sum, values[at]);
        }
        let mut distance = 1usize;
        while distance < UNITS {
            shared[me] = sum;
            sync_cube();
            if me >= distance {
                sum = plus(sum, shared[me - distance]);
            }
            sync_cube();
            distance *= 2;
        }
        shared[me] = sum;
        sync_cube();
        let mut before = 0u32;
        if me > 0 {
            before = shared[me - 1];
        }
        for at in first..end {
            let value = values[at];
            values[at] = before;
            before = plus(before, value);
        }
        if me == UNITS - 1 {
            totals[tile] = sum;
        }
        sync_cube();
    }
}

#[cube]
fn add_tile_starts(values: &mut Array<u32>, count: usize, starts: &Array<u32>) {
    for at in range_stepped(unit(), count, unit_count()) {
        values[at] = plus(values[at], starts[at / TILE]);
    }
}

impl Gpu {
    /// Replaces each value by the sum of those before it. The last value is never counted, so a
    /// spare one at the end becomes the total.
    pub(crate) fn scan(&self, values: &Words) -> Result {
        let (count, tiles) = (values.len(), values.len().div_ceil(TILE));
        let totals = self.words(tiles)?;
        let arguments = (values.write(), count, totals.write(), tiles);
        self.launch(scan_tiles::expand, Grid::cubes(tiles), arguments);
        if tiles > 1 {
            self.scan(&totals)?;
            let arguments = (values.write(), count, totals.read());
            self.launch(add_tile_starts::expand, Grid::units(count), arguments);
        }
        Ok(())
    }
}
