//! Seed nodes into batches that are ready on a device.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use graphmill_cluster::{Collective, RemoteSampler};
use graphmill_kernels::{Block, Device};
use graphmill_models::{Model, Orders};
use graphmill_sample::{BlockBuilder, Draw, Fanout, LaborSampler, NeighborSampler, Sampler};

use crate::config::Settings;
use crate::data::Problem;
use crate::runtime::{Profile, stop_if, timed};
use crate::train::{Resident, Setup};
use crate::{Error, Result};

pub(crate) fn labor(settings: &Settings) -> Option<LaborSampler> {
    match settings.sampler {
        crate::Sampler::Neighbor => None,
        crate::Sampler::Labor => Some(LaborSampler {
            layer_dependency: settings.layer_dependency.unwrap_or(false),
            batch_dependency: settings
                .batch_dependency
                .and_then(NonZeroU32::new)
                .unwrap_or(NonZeroU32::MIN),
        }),
    }
}

/// The host's sampler of training. On parts, all ranks use it together.
pub(crate) fn sampler<'a, D: Device>(setup: &Setup<'a, D>) -> Arc<dyn Sampler + Send + 'a> {
    let Problem { context, dataset, .. } = &setup.problem;
    let local: Arc<dyn Sampler + Send> = match labor(setup.settings()) {
        Some(labor) => Arc::new(labor),
        None => Arc::new(NeighborSampler),
    };
    match context.ranks().parts_ahead(dataset) {
        Some(owners) => Arc::new(RemoteSampler { owners, local }),
        None => local,
    }
}

/// What preparing a batch waits for.
#[derive(Clone, Copy)]
enum Waits<'a> {
    /// Nothing: fetching is part of sampling, and several batches are under way at once.
    Nothing,
    /// The disk, or a copy to a GPU. Fetching is a stage of its own after sampling, and takes one
    /// batch at a time in order, as a cache needs.
    Copy,
    /// A GPU that holds the graph. One thread samples and fetches, one batch ahead of the steps: more
    /// threads would only queue behind each other, and each batch under way takes the GPU's memory.
    Device,
    /// One thread samples and fetches, in step with the other ranks.
    Ranks(&'a dyn Collective),
}

impl Waits<'_> {
    fn alone(device: &impl Device, reads_disk: bool) -> Self {
        if reads_disk || device.room().is_some() { Self::Copy } else { Self::Nothing }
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
    reversible: Vec<Vec<bool>>,
    waits: Waits<'a>,
    resident: Option<&'a dyn Resident<D>>,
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
        let with_degrees = model.spec().needs_degrees();
        let waits = match problem.context.ranks().parts_ahead(problem.dataset) {
            Some(owners) => Waits::Ranks(owners.ranks),
            None => Waits::alone(problem.device, problem.inputs.is_on_disk()),
        };
        Self {
            problem,
            sampler,
            with_degrees,
            load_block: Box::new(model.block_loader(orders)),
            reversible: model.reversible_edges(orders),
            waits,
            resident: None,
        }
    }

    /// Leaves the sampling to the device, if the graph is placed for that.
    pub fn with(self, resident: Option<&'a dyn Resident<D>>) -> Self {
        let waits =
            if resident.is_some_and(Resident::has_graph) { Waits::Device } else { self.waits };
        Self { resident, waits, ..self }
    }

    fn sample(
        &self,
        builder: &mut BlockBuilder<'_>,
        request: Request<'_>,
        times: &mut Profile,
    ) -> Result<Vec<Block<D>>> {
        let on_device = || self.resident?.sample(&request, &self.reversible);
        if let Some(blocks) = timed(&mut times.sample, on_device) {
            return blocks;
        }
        let Request { node_type, seeds, draw, fanouts, first_layer } = request;
        let blocks = timed(&mut times.sample, || builder.sample(node_type, seeds, fanouts, draw));
        let blocks = blocks.map_err(|error| Error::from_sampling(error, self.problem.dataset))?;
        let load = |(layer, block)| Ok((self.load_block)(self.problem.device, layer, block)?);
        timed(&mut times.load, || (first_layer..).zip(blocks).map(load).collect())
    }

    /// For batches that need no other rank, wherever the features lie.
    pub fn locally(self, reads_disk: bool) -> Self {
        Self { waits: Waits::alone(self.problem.device, reads_disk), ..self }
    }

    /// For each of `items` in order, samples its `request`, and gives `consume` the blocks together
    /// with whatever `fetch` made of the first. Returns the time spent on the way.
    pub fn for_each<'r, T: Send>(
        &self,
        items: Range<u64>,
        request: impl Fn(u64) -> Request<'r> + Sync,
        fetch: impl Fn(u64, &Block<D>) -> Result<T> + Sync,
        mut consume: impl FnMut(u64, Vec<Block<D>>, T) -> Result,
    ) -> Result<Profile> {
        let Problem { context, graph, .. } = self.problem;
        let new_producer = || {
            let mut builder = BlockBuilder::new(graph, self.sampler, self.with_degrees);
            let (request, fetch) = (&request, &fetch);
            move |item| {
                let mut times = Profile::default();
                let blocks = self.sample(&mut builder, request(item), &mut times)?;
                let is_due = !matches!(self.waits, Waits::Copy | Waits::Device);
                let rows = is_due.then(|| timed(&mut times.load, || fetch(item, &blocks[0])));
                Ok((blocks, rows.transpose()?, times))
            }
        };
        let complete = |item, (blocks, rows, mut times): (Vec<Block<D>>, Option<T>, Profile)| {
            let late = || timed(&mut times.load, || context.reading(|| fetch(item, &blocks[0])))?;
            let rows = rows.map_or_else(late, Ok)?;
            Ok::<_, Error>((blocks, rows, times))
        };
        let (mut profile, mut idle_since) = (Profile::default(), Instant::now());
        let mut take = |item, (blocks, rows, times): (_, _, Profile)| {
            profile.wait += idle_since.elapsed().as_secs_f64();
            profile.sample += times.sample;
            profile.load += times.load;
            consume(item, blocks, rows).inspect_err(|error| context.ranks().fail_soon(error))?;
            idle_since = Instant::now();
            Ok(())
        };
        match self.waits {
            Waits::Nothing => {
                context.pipeline(items, new_producer, |item, it| take(item, complete(item, it)?))
            }
            Waits::Copy => context.ahead(
                |send| {
                    context
                        .pipeline(items, new_producer, |item, it| send(item, complete(item, it)?))
                },
                take,
            ),
            // Not on the pool: a thread of it that waits here could be the one that a step needs.
            Waits::Device => context.ahead(
                |send| {
                    let mut produce = new_producer();
                    items
                        .into_iter()
                        .try_for_each(|item| send(item, complete(item, produce(item)?)?))
                },
                take,
            ),
            Waits::Ranks(ranks) => context.ahead(
                |send| {
                    let mut produce = new_producer();
                    items.into_iter().try_for_each(|item| {
                        let batch = complete(item, context.reading(|| produce(item))??)?;
                        // No rank may begin a batch that another has given up.
                        stop_if(ranks.any(send(item, batch).is_err()))
                    })
                },
                take,
            ),
        }?;
        Ok(profile)
    }
}
