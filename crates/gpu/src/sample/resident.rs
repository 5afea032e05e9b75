//! A relation that lies on the device, cut between lists wherever it outgrows a buffer.

use cubecl::prelude::*;
use graphmill_dataset::{Csc, Relation};
use graphmill_kernels::Result;

use super::lists::{Directory, Lists, Neighborhoods, PLACE};
use crate::Error;
use crate::parallel::{first_at_least, unit, unit_count};
use crate::runtime::{Gpu, Grid, Words};

/// The lists of consecutive nodes. Its offsets count from its own start, so 32 bits hold them.
struct Piece {
    first_node: u32,
    offsets: Words,
    sources: Words,
}

pub struct Resident {
    pieces: Vec<Piece>,
    /// The length of the longest list.
    longest: usize,
}

#[cube]
fn place_lists(
    nodes: &Array<u32>,
    count: usize,
    offsets: &Array<u32>,
    first_node: u32,
    lists: u32,
    buffer: u32,
    places: &mut Array<u32>,
) {
    for row in range_stepped(unit(), count, unit_count()) {
        // A node before the piece wraps around to far beyond it, where the padding lies too.
        let within = nodes[row] - first_node;
        if within < lists {
            let start = offsets[within as usize];
            places[PLACE * row] = buffer;
            places[PLACE * row + 1] = start;
            places[PLACE * row + 2] = offsets[within as usize + 1] - start;
        }
    }
}

#[cube]
fn count_degrees(
    lists: &Lists,
    nodes: &Array<u32>,
    without_loops: &mut Array<u32>,
    stored: &mut Array<u32>,
) {
    for row in range_stepped(unit(), lists.count, unit_count()) {
        if lists.is_here(row) {
            let degree = lists.degree(row);
            let end = lists.start(row) + degree as usize;
            let first = first_at_least(&lists.sources, lists.start(row), end, nodes[row]);
            let loops = first_at_least(&lists.sources, first, end, nodes[row] + 1) - first;
            without_loops[row] = degree - loops as u32;
            stored[row] = degree;
        }
    }
}

impl Resident {
    pub fn new(gpu: &Gpu, id: usize, relation: &Relation<'_>) -> Result<Self, Error> {
        let Csc { mut offsets, sources } = relation.lists.separate().ok_or(Error::ManyRelations)?;
        if !offsets.is_sorted() || offsets.last().is_some_and(|&end| end > sources.len() as u64) {
            return Err(graphmill_sample::Error::Damaged { relation: id }.into());
        }
        let longest =
            offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0);
        gpu.check_room(offsets.len() + sources.len())?;
        let (most, mut first_node, mut pieces) = (gpu.buffer_words(), 0, Vec::new());
        while let [start, second, ..] = *offsets {
            let bounds = &offsets[..offsets.len().min(most)];
            let lists = bounds.partition_point(|&end| end - start <= most as u64) - 1;
            if lists == 0 {
                return Err(gpu.too_large((second - start) as usize).into());
            }
            let within: Vec<_> = bounds[..=lists].iter().map(|&it| (it - start) as u32).collect();
            let sources = &sources[start as usize..bounds[lists] as usize];
            let (within, sources) = (gpu.send_lasting(&within)?, gpu.send_lasting(sources)?);
            pieces.push(Piece { first_node, offsets: within, sources });
            (offsets, first_node) = (&offsets[lists..], first_node + lists as u32);
        }
        Ok(Self { pieces, longest })
    }

    pub fn find(&self, gpu: &Gpu, nodes: &Words) -> Result<Neighborhoods> {
        let directory = match &self.pieces[..] {
            [whole] => Directory::Offsets(whole.offsets.clone()),
            _ => Directory::Places(self.places(gpu, nodes)?),
        };
        let buffers = self.pieces.iter().map(|piece| piece.sources.clone()).collect();
        Ok(Neighborhoods { nodes: nodes.clone(), directory, buffers, longest: self.longest })
    }

    fn places(&self, gpu: &Gpu, nodes: &Words) -> Result<Words> {
        let count = nodes.len();
        let places = gpu.filled(PLACE * count, 0)?;
        for (Piece { first_node, offsets, .. }, buffer) in self.pieces.iter().zip(0..) {
            let lists = offsets.len() as u32 - 1;
            let arguments =
                (nodes.read(), count, offsets.read(), *first_node, lists, buffer, places.write());
            gpu.launch(place_lists::expand, Grid::units(count), arguments);
        }
        Ok(places)
    }

    /// Each node's in-degree without self-loops, and as stored.
    pub fn degrees(&self, gpu: &Gpu, nodes: &Words) -> Result<[Words; 2]> {
        let [without_loops, stored] = [gpu.words(nodes.len())?, gpu.words(nodes.len())?];
        for lists in self.find(gpu, nodes)?.each_buffer() {
            let arguments = (lists, nodes.read(), without_loops.write(), stored.write());
            gpu.launch(count_degrees::expand, Grid::units(nodes.len()), arguments);
        }
        Ok([without_loops, stored])
    }
}
