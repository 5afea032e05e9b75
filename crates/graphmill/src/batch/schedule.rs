//! Which seed nodes go into which batch, and to which rank.

use graphmill_kernels::Device;
use graphmill_sample::{Block, BlockBuilder, Draw};

use crate::data::Problem;
use crate::{Error, Result};

/// One pass over some nodes, cut into global batches.
pub(crate) struct Schedule<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    nodes: Vec<u32>,
    batch_size: usize,
}

impl<'a, D: Device> Schedule<'a, D> {
    /// Takes `nodes` in their order. On parts, each batch is then arranged by owner.
    pub fn new(problem: &'a Problem<'a, D>, mut nodes: Vec<u32>, batch_size: usize) -> Self {
        if let Some(owners) = problem.owners() {
            let target = problem.spec.schema.target;
            nodes.chunks_mut(batch_size).for_each(|batch| owners.arrange(target, batch));
        }
        Self { problem, nodes, batch_size }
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
        self.problem.context.ranks().share(self.global(batch))
    }

    /// This rank's blocks of a batch.
    pub fn sample(
        &self,
        builder: &mut BlockBuilder<'_>,
        batch: u64,
        draw: Draw,
    ) -> Result<Vec<Block>> {
        let Problem { spec, dataset, .. } = self.problem;
        let blocks = builder.sample(spec.schema.target, self.own(batch), &spec.fanouts, draw);
        blocks.map_err(|error| Error::from_sampling(error, dataset))
    }
}
