//! Which seed nodes go into which batch, and to which rank.

use graphmill_kernels::Device;
use graphmill_sample::{Block, BlockBuilder, Draw};

use super::request::SampleRequest;
use crate::data::BoundData;
use crate::{Error, Result};

/// One pass over some nodes, cut into global batches.
pub(crate) struct Schedule<'a, D: Device> {
    bound: &'a BoundData<'a, D>,
    nodes: Vec<u32>,
    batch_size: usize,
}

impl<'a, D: Device> Schedule<'a, D> {
    /// Takes `nodes` in their order. On parts, each batch is then arranged by owner.
    pub fn new(bound: &'a BoundData<'a, D>, mut nodes: Vec<u32>, batch_size: usize) -> Self {
        if let Some(owners) = bound.owners() {
            let target = bound.spec.schema.target;
            nodes.chunks_mut(batch_size).for_each(|batch| owners.arrange(target, batch));
        }
        Self { bound, nodes, batch_size }
    }

    pub fn batches(&self) -> u64 {
        self.nodes.len().div_ceil(self.batch_size) as u64
    }

    /// The seed nodes of all ranks, one share after another.
    pub fn global(&self, batch: u64) -> &[u32] {
        self.nodes.chunks(self.batch_size).nth(batch as usize).unwrap_or_default()
    }

    /// This rank's seed nodes, which may be none.
    pub fn own(&self, batch: u64) -> &[u32] {
        self.bound.context.ranks().share(self.global(batch))
    }

    /// What this rank samples for a batch, through all layers of the model.
    pub fn request(&self, batch: u64, draw: Draw) -> SampleRequest<'_> {
        let spec = &self.bound.spec;
        SampleRequest {
            node_type: spec.schema.target,
            seeds: self.own(batch),
            draw,
            fanouts: &spec.fanouts,
            first_layer: 0,
        }
    }

    /// This rank's blocks of a batch, sampled at once and on the host.
    pub fn sample(
        &self,
        builder: &mut BlockBuilder<'_>,
        batch: u64,
        draw: Draw,
    ) -> Result<Vec<Block>> {
        let SampleRequest { node_type, seeds, fanouts, .. } = self.request(batch, draw);
        let blocks = builder.sample(node_type, seeds, fanouts, draw);
        blocks.map_err(|error| Error::from_sampling(error, self.bound.dataset))
    }
}
