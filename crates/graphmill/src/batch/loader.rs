//! Preparing batches ahead of their use: sampling their blocks, and fetching their rows.

use std::ops::Range;
use std::time::Instant;

use graphmill_cluster::Collective;
use graphmill_kernels::{Block, Device};
use graphmill_models::{Model, Orders};
use graphmill_sample::{BlockBuilder, Sampler};

use super::request::SampleRequest;
use super::resident::Resident;
use crate::data::BoundData;
use crate::runtime::{StageTimes, stop_if, timed};
use crate::{Error, Result};

/// Says what each of some numbered batches holds. The loader calls it from its own threads.
pub(crate) trait BatchSource<D: Device>: Sync {
    /// What a batch needs beside its blocks, such as features and targets.
    type Rows: Send;

    /// What to sample for batch `number`.
    fn request(&self, number: u64) -> SampleRequest<'_>;

    /// The rows of batch `number`, whose `first` block lists the nodes that the model reads.
    fn fetch(&self, number: u64, first: &Block<D>) -> Result<Self::Rows>;
}

/// A batch that is ready on the device.
pub(crate) struct ReadyBatch<D: Device, Rows> {
    pub number: u64,
    /// One for each layer, the input layer's first.
    pub blocks: Vec<Block<D>>,
    pub rows: Rows,
    /// What sampling and fetching it took.
    pub times: StageTimes,
}

/// A batch that has its blocks, and has its rows too unless fetching is a stage of its own.
type SampledBatch<D, Rows> = ReadyBatch<D, Option<Rows>>;

/// Takes each batch as it becomes ready, with its number.
type Receiver<'a, D, Rows> = &'a mut dyn FnMut(u64, ReadyBatch<D, Rows>) -> Result;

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
pub(crate) struct BatchLoader<'a, D: Device> {
    bound: &'a BoundData<'a, D>,
    sampler: &'a dyn Sampler,
    with_degrees: bool,
    load_block: Box<BlockLoader<D>>,
    reversible: Vec<Vec<bool>>,
    waits: Waits<'a>,
    resident: Option<&'a dyn Resident<D>>,
}

impl<'a, D: Device> BatchLoader<'a, D> {
    /// With the `orders` of training, the batches will be fit for the backward pass.
    pub fn new(
        bound: &'a BoundData<'a, D>,
        sampler: &'a dyn Sampler,
        model: &Model<D>,
        orders: Option<&Orders>,
    ) -> Self {
        let with_degrees = model.spec().needs_degrees();
        let waits = match bound.context.ranks().parts_ahead(bound.dataset) {
            Some(owners) => Waits::Ranks(owners.ranks),
            None => Waits::alone(bound.device, bound.inputs.is_on_disk()),
        };
        Self {
            bound,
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

    /// For batches that need no other rank, wherever the features lie.
    pub fn locally(self, reads_disk: bool) -> Self {
        Self { waits: Waits::alone(self.bound.device, reads_disk), ..self }
    }

    /// Gives `consume` the batches of `source` with these `numbers`, in order and on the calling
    /// thread. Returns the time spent on sampling, on fetching, and on waiting for either.
    pub fn for_each<S: BatchSource<D>>(
        &self,
        numbers: Range<u64>,
        source: &S,
        mut consume: impl FnMut(ReadyBatch<D, S::Rows>) -> Result,
    ) -> Result<StageTimes> {
        let context = self.bound.context;
        let mut times = StageTimes::default();
        let mut idle_since = Instant::now();
        let mut receive = |_, batch: ReadyBatch<D, S::Rows>| {
            times.wait += idle_since.elapsed().as_secs_f64();
            times += batch.times;
            consume(batch).inspect_err(|error| context.ranks().fail_soon(error))?;
            idle_since = Instant::now();
            Ok(())
        };
        match self.waits {
            Waits::Nothing => self.prepare_on_pool(numbers, source, &mut receive),
            Waits::Copy => {
                context.ahead(|send| self.prepare_on_pool(numbers, source, send), receive)
            }
            Waits::Device => {
                context.ahead(|send| self.prepare_on_this_thread(numbers, source, send), receive)
            }
            Waits::Ranks(ranks) => {
                context.ahead(|send| self.prepare_with_ranks(ranks, numbers, source, send), receive)
            }
        }?;
        Ok(times)
    }

    /// Samples several batches at once on the context's threads.
    fn prepare_on_pool<S: BatchSource<D>>(
        &self,
        numbers: Range<u64>,
        source: &S,
        send: Receiver<'_, D, S::Rows>,
    ) -> Result {
        let new_producer = || {
            let mut builder = self.block_builder();
            move |number| self.sample(&mut builder, source, number)
        };
        self.bound.context.pipeline(numbers, new_producer, |number, sampled| {
            send(number, self.complete(source, sampled)?)
        })
    }

    /// Keeps off the pool, where a thread that waits for the GPU could be the one that a step needs.
    fn prepare_on_this_thread<S: BatchSource<D>>(
        &self,
        numbers: Range<u64>,
        source: &S,
        send: Receiver<'_, D, S::Rows>,
    ) -> Result {
        let mut builder = self.block_builder();
        for number in numbers {
            let sampled = self.sample(&mut builder, source, number)?;
            send(number, self.complete(source, sampled)?)?;
        }
        Ok(())
    }

    /// Prepares one batch at a time, while the other `ranks` prepare their shares of it.
    fn prepare_with_ranks<S: BatchSource<D>>(
        &self,
        ranks: &dyn Collective,
        numbers: Range<u64>,
        source: &S,
        send: Receiver<'_, D, S::Rows>,
    ) -> Result {
        let mut builder = self.block_builder();
        for number in numbers {
            let sampled =
                self.bound.context.reading(|| self.sample(&mut builder, source, number))??;
            let is_abandoned = send(number, self.complete(source, sampled)?).is_err();
            // No rank may begin a batch that another has given up.
            stop_if(ranks.any(is_abandoned))?;
        }
        Ok(())
    }

    fn block_builder(&self) -> BlockBuilder<'a> {
        BlockBuilder::new(&self.bound.graph, self.sampler, self.with_degrees)
    }

    /// The first stage of a batch.
    fn sample<S: BatchSource<D>>(
        &self,
        builder: &mut BlockBuilder<'_>,
        source: &S,
        number: u64,
    ) -> Result<SampledBatch<D, S::Rows>> {
        let mut times = StageTimes::default();
        let blocks = self.sample_blocks(builder, source.request(number), &mut times)?;
        let rows = match self.waits {
            Waits::Copy | Waits::Device => None,
            Waits::Nothing | Waits::Ranks(_) => {
                Some(timed(&mut times.load, || source.fetch(number, &blocks[0]))?)
            }
        };
        Ok(SampledBatch { number, blocks, rows, times })
    }

    /// The second stage, which takes the batches in order and fetches what the first one left.
    fn complete<S: BatchSource<D>>(
        &self,
        source: &S,
        sampled: SampledBatch<D, S::Rows>,
    ) -> Result<ReadyBatch<D, S::Rows>> {
        let SampledBatch { number, blocks, rows, mut times } = sampled;
        let fetch = || source.fetch(number, &blocks[0]);
        let rows = match rows {
            Some(rows) => rows,
            None => timed(&mut times.load, || self.bound.context.reading(fetch))??,
        };
        Ok(ReadyBatch { number, blocks, rows, times })
    }

    /// Samples on the device if the graph is there. Otherwise the host samples, and copies the blocks.
    fn sample_blocks(
        &self,
        builder: &mut BlockBuilder<'_>,
        request: SampleRequest<'_>,
        times: &mut StageTimes,
    ) -> Result<Vec<Block<D>>> {
        let on_device = || self.resident?.sample(&request, &self.reversible);
        if let Some(blocks) = timed(&mut times.sample, on_device) {
            return blocks;
        }
        let SampleRequest { node_type, seeds, draw, fanouts, first_layer } = request;
        let blocks = timed(&mut times.sample, || builder.sample(node_type, seeds, fanouts, draw));
        let blocks = blocks.map_err(|error| Error::from_sampling(error, self.bound.dataset))?;
        let load = |(layer, block)| Ok((self.load_block)(self.bound.device, layer, block)?);
        timed(&mut times.load, || (first_layer..).zip(blocks).map(load).collect())
    }
}
