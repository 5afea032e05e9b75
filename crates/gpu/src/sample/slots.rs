//! Where the picks of a hop lie while a sampler chooses them.

use cubecl::prelude::*;

use crate::runtime::operand;

operand! {
    /// The picks of a hop, before their sources are read.
    struct Slots, SlotsOf {
        /// Where each destination's picks start. The last is the number of picks.
        offsets: Array<u32>,
        /// Per pick, its destination's place in the frontier.
        rows: Array<u32>,
        /// Per pick, its position in its destination's list.
        positions: Array<u32>,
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
