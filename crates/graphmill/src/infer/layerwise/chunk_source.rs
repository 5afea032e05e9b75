//! The chunks of one layer, as batches for the loader.

use graphmill_kernels::{Block, Device};
use graphmill_sample::{Draw, Seeds};

use super::chunks::Chunk;
use super::operand::Operand;
use crate::Result;
use crate::batch::BatchSource;
use crate::data::{BoundData, Loaded};

pub(super) struct ChunkSource<'a, D: Device> {
    pub bound: &'a BoundData<'a, D>,
    pub chunks: &'a [Chunk<'a>],
    /// The tables that the layer reads.
    pub operands: &'a [Option<Operand<'a, D>>],
}

impl<D: Device> ChunkSource<'_, D> {
    fn load(&self, operand: &Operand<'_, D>, block: &Block<D>) -> Result<Loaded<D>> {
        let nodes = self.bound.device.read_index(&block.nodes[operand.node_type])?;
        // A block's destinations are the first of its sources.
        let count = if operand.is_for_sources {
            nodes.len()
        } else {
            block.destinations[operand.node_type]
        };
        operand.load(self.bound, &nodes[..count])
    }
}

impl<D: Device> BatchSource<D> for ChunkSource<'_, D> {
    /// The chunk's rows of each operand.
    type Rows = Vec<Option<Loaded<D>>>;

    fn seeds(&self, number: u64) -> Seeds {
        let chunk = &self.chunks[number as usize];
        Seeds::of_type(chunk.node_type, chunk.nodes)
    }

    fn draw(&self, _: u64) -> Draw {
        Draw::unused()
    }

    fn fetch(&self, _: u64, block: &Block<D>) -> Result<Self::Rows> {
        let load = |operand| self.load(operand, block);
        self.operands.iter().map(|it| it.as_ref().map(load).transpose()).collect()
    }
}
