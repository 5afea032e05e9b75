//! The neighbour lists of a frontier, in whichever buffers they lie.

use cubecl::prelude::*;

use crate::runtime::{Gpu, Words, operand};

/// The words in a list's place: the number of its buffer, its start there, and its length.
pub const PLACE: usize = 3;

/// A list for each node of a frontier.
pub struct Neighborhoods {
    pub places: Words,
    pub buffers: Vec<Words>,
}

operand! {
    /// One buffer of [`Neighborhoods`]. A kernel that reads lists is launched once for each.
    struct Lists, ListsIn {
        places: Array<u32>,
        count: usize,
        sources: Array<u32>,
        buffer: u32,
    }
}

impl Neighborhoods {
    fn lists(&self, sources: &Words, buffer: u32) -> ListsIn {
        let count = self.places.len() / PLACE;
        ListsIn { places: self.places.read(), count, sources: sources.read(), buffer }
    }

    pub fn each_buffer(&self) -> impl Iterator<Item = ListsIn> {
        self.buffers.iter().zip(0..).map(|(sources, buffer)| self.lists(sources, buffer))
    }

    /// For a kernel that only needs the lengths.
    pub fn lengths(&self, gpu: &Gpu) -> ListsIn {
        self.lists(gpu.nothing(), 0)
    }
}

#[cube]
impl Lists {
    pub fn is_here(&self, row: usize) -> bool {
        self.places[PLACE * row] == self.buffer
    }

    pub fn start(&self, row: usize) -> usize {
        self.places[PLACE * row + 1] as usize
    }

    pub fn degree(&self, row: usize) -> u32 {
        self.places[PLACE * row + 2]
    }
}
