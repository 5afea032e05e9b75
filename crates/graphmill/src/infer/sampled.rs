//! Inference of a model with views. No two examples need share a layer's rows, so it goes in batches
//! as training does. An example's sample depends on its node and its time alone, and so repeats.

use graphmill_base::{Key, Purpose};
use graphmill_kernels::{Block, Device};
use graphmill_models::{Batch, Model, Workspace};
use graphmill_sample::{Draw, NeighborSampler, Seeds};

use crate::Result;
use crate::batch::{BatchFeatures, BatchLoader, BatchSource, Loans, ReadyBatch, fetch};
use crate::data::{BoundData, Meaning};

/// The output of a model's first `layers` layers for some examples.
pub(super) struct SampledInference<'a, D: Device> {
    pub bound: &'a BoundData<'a, D>,
    pub meaning: Meaning<'a>,
    pub examples: &'a [u32],
    pub layers: usize,
}

impl<D: Device> SampledInference<'_, D> {
    fn batch_size(&self) -> usize {
        self.bound.history.as_ref().map_or(1, |history| history.batch_size)
    }

    /// The examples of all ranks in one batch.
    fn batch(&self, number: u64) -> &[u32] {
        self.examples.chunks(self.batch_size()).nth(number as usize).unwrap_or_default()
    }

    /// This rank's among those.
    fn share(&self, number: u64) -> &[u32] {
        let ranks = self.bound.context.ranks().all();
        let all = self.batch(number);
        all.chunks(all.len().div_ceil(ranks.size())).nth(ranks.rank()).unwrap_or_default()
    }

    /// Gives rank 0's `sink` the examples in their order, some at a time, with their outputs.
    pub fn run(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut sink: impl FnMut(&[u32], &[f32]) -> Result,
    ) -> Result {
        let Self { bound, layers, .. } = *self;
        let BoundData { context, device, .. } = *bound;
        let count = self.examples.len().div_ceil(self.batch_size()) as u64;
        let mut workspace = Workspace::forward_only(model, &bound.orders_for_views(model), layers);
        let loader = BatchLoader::new(bound, &NeighborSampler, model, None);
        loader.for_each(
            0..count,
            self,
            |ReadyBatch { number, blocks, mut rows, of_views, .. }| {
                rows.extend(of_views);
                let mut own = context.compute(|| -> Result<_> {
                    let mut batch = Batch { blocks, features: rows };
                    // Without gradients, there is nothing to repay.
                    Loans::take(bound, model, &mut batch)?;
                    workspace.forward(device, model, &batch, None)?;
                    Ok(device.download(workspace.outputs(self.meaning.node_type))?)
                })?;
                // An earlier layer has the rows of other views too, after those of the seeds.
                own.truncate(self.share(number).len() * model.width(layers - 1));
                bound.check_output(&own)?;
                let outputs = context.ranks().all().gather(&own).concat();
                if context.ranks().is_first() {
                    sink(self.batch(number), &outputs)?;
                }
                context.advance(purpose, number + 1, count, None)?;
                context.check_stop_together()
            },
        )?;
        Ok(())
    }
}

impl<D: Device> BatchSource<D> for SampledInference<'_, D> {
    type Rows = BatchFeatures<D>;

    fn seeds(&self, number: u64) -> Seeds {
        self.meaning.seeds_of(self.share(number))
    }

    fn draw(&self, _: u64) -> Draw {
        let seed = self.bound.history.as_ref().map_or(0, |history| history.seed);
        Draw { key: Key::new(Purpose::Validate, seed), step: 0 }
    }

    fn fetch(&self, _: u64, first: &Block<D>) -> Result<Self::Rows> {
        fetch(self.bound, None, first, None)
    }
}
