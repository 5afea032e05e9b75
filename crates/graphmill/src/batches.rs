//! Seed nodes into batches that are ready on a device.

use std::num::NonZeroU32;
use std::ops::Range;
use std::time::Instant;

use graphmill_kernels::{Block, Device};
use graphmill_models::{Architecture, Batch, Model, Orders};
use graphmill_sample::{BlockBuilder, Draw, Fanout, LaborSampler, NeighborSampler, Sampler};

use crate::problem::Problem;
use crate::results::timed;
use crate::settings::Settings;
use crate::{Error, Profile, Result};

pub(crate) fn sampler(settings: &Settings) -> Box<dyn Sampler> {
    match settings.sampler {
        crate::Sampler::Neighbor => Box::new(NeighborSampler),
        crate::Sampler::Labor => Box::new(LaborSampler {
            layer_dependency: settings.layer_dependency.unwrap_or(false),
            batch_dependency: settings
                .batch_dependency
                .and_then(NonZeroU32::new)
                .unwrap_or(NonZeroU32::MIN),
        }),
    }
}

type BlockLoader<D> =
    dyn Fn(&D, usize, graphmill_sample::Block) -> graphmill_kernels::Result<Block<D>> + Send + Sync;

/// Samples and loads batches for one model, ahead of their use.
pub(crate) struct Loader<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    sampler: &'a dyn Sampler,
    with_degrees: bool,
    load_block: Box<BlockLoader<D>>,
}

/// What to sample for one batch.
pub(crate) struct Request<'a> {
    pub node_type: usize,
    pub seeds: &'a [u32],
    pub draw: Draw,
    /// `[hop][relation]`. The last hop feeds layer number `first_layer`.
    pub fanouts: &'a [Vec<Fanout>],
    pub first_layer: usize,
}

impl<'a, D: Device> Loader<'a, D> {
    /// With the `orders` of training, the batches will be fit for the backward pass.
    pub fn new(
        problem: &'a Problem<'a, D>,
        sampler: &'a dyn Sampler,
        model: &Model<D>,
        orders: Option<&Orders>,
    ) -> Self {
        let with_degrees = model.spec().architecture == Architecture::Gcn;
        Self { problem, sampler, with_degrees, load_block: Box::new(model.block_loader(orders)) }
    }

    /// For each of `items` in order, samples its `request`, and gives `consume` the batch together
    /// with whatever `attach` made of its input nodes. Returns the time spent on the way.
    pub fn for_each<'r, T: Send>(
        &self,
        items: Range<u64>,
        request: impl Fn(u64) -> Request<'r> + Sync,
        attach: impl Fn(u64, &[Vec<u32>]) -> Result<T> + Sync,
        mut consume: impl FnMut(u64, Batch<D>, T) -> Result,
    ) -> Result<Profile> {
        let Problem { context, device, dataset, graph, inputs, .. } = self.problem;
        let new_producer = || {
            let mut builder = BlockBuilder::new(graph, self.sampler, self.with_degrees);
            let (request, attach) = (&request, &attach);
            move |item| {
                let Request { node_type, seeds, draw, fanouts, first_layer } = request(item);
                let (mut sampling, mut loading) = (0.0, 0.0);
                let blocks =
                    timed(&mut sampling, || builder.sample(node_type, seeds, fanouts, draw))
                        .map_err(|error| Error::from_sampling(error, dataset))?;
                let loaded = timed(&mut loading, || -> Result<_> {
                    let attached = attach(item, &blocks[0].nodes)?;
                    let features = match first_layer {
                        0 => inputs.load(*device, blocks[0].nodes.iter().map(Vec::as_slice))?,
                        _ => Vec::new(),
                    };
                    let blocks = (first_layer..).zip(blocks);
                    let blocks =
                        blocks.map(|(layer, block)| (self.load_block)(device, layer, block));
                    Ok((Batch { blocks: blocks.collect::<Result<_, _>>()?, features }, attached))
                })?;
                Ok((loaded, sampling, loading))
            }
        };
        let (mut profile, mut idle_since) = (Profile::default(), Instant::now());
        context.pipeline(items, new_producer, |item, ((batch, attached), sampling, loading)| {
            profile.wait += idle_since.elapsed().as_secs_f64();
            profile.sample += sampling;
            profile.load += loading;
            consume(item, batch, attached)?;
            idle_since = Instant::now();
            Ok(())
        })?;
        Ok(profile)
    }
}
