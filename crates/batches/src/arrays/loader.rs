//! A loader: a graph, its seed nodes, and how they are sampled. It outlasts its epochs.

use std::sync::Arc;

use graphmill_cluster::{Facts, Owners, RemoteSampler, facts_of};
use graphmill_dataset::{Dataset, Graph};
use graphmill_features::{RemoteCache, Storage};
use graphmill_sample::{BlockBuilder, Draw, Fanout, Sampler, Seeds};

use super::batch::Sample;
use super::blocks;
use super::buffer::Pool;
use super::error::{Error, Result};
use super::features::StoreKeeper;
use super::gather::{Column, RowsOf};
use super::job::{LoaderJob, Seat};
use super::seed_list::{SeedList, SeedNodes};
use super::sharing::Sharing;
use super::subgraph::{SubgraphBuilder, SubgraphOptions};
use super::topology::Topology;
use crate::epochs::{Epochs, ExampleList};
use crate::schedule::Batching;
use crate::scout::Scout;
use crate::stream::Threads;

/// The shape of a sample.
pub enum Sampling {
    /// A block per layer, exactly as `graphmill train` draws them. It needs a data set.
    Blocks(Arc<dyn Sampler + Send>),
    /// One subgraph, as PyG draws it.
    Subgraph(SubgraphOptions),
}

/// What fixes the order and the samples of one epoch.
#[derive(Clone, Copy, Default)]
pub struct EpochKey {
    /// The loader's seed.
    pub seed: u64,
    /// The epoch's number.
    pub epoch: u64,
}

/// Makes batches from one graph and one list of seed nodes.
pub struct Loader {
    pub(super) topology: Arc<Topology>,
    pub(super) seeds: SeedList,
    /// `[hop][relation]`.
    fanouts: Vec<Vec<Fanout>>,
    sampling: Sampling,
    pub(super) batching: Batching,
    shuffle: bool,
    pub(super) buffers: Pool,
    pub(super) features: StoreKeeper,
}

/// What the builders of one epoch draw from.
pub(super) enum SampleSource<'a> {
    Blocks { graph: Graph<'a>, sampler: Arc<dyn Sampler + Send + 'a> },
    Subgraph(SubgraphOptions),
}

/// Draws samples on one thread.
pub(super) enum Builder<'a> {
    Blocks(BlockBuilder<'a>),
    Subgraph(SubgraphBuilder<'a>),
}

fn invalid<T>(problem: &str) -> Result<T> {
    Err(Error::Invalid(problem.into()))
}

fn fanout(count: i64) -> Result<Fanout> {
    match u32::try_from(count) {
        Ok(most) => Ok(Fanout::AtMost(most)),
        Err(_) if count == -1 => Ok(Fanout::All),
        Err(_) => invalid(&format!(
            "num_neighbors takes numbers from 0 to 2^32, or -1 for every neighbour, not {count}"
        )),
    }
}

impl Loader {
    /// `fanouts[hop][relation]` starts at the seed nodes; -1 is every neighbour.
    pub fn new(
        topology: Arc<Topology>,
        seeds: SeedNodes<'_>,
        fanouts: &[Vec<i64>],
        sampling: Sampling,
        sharing: Sharing,
        storage: &Storage,
    ) -> Result<Self> {
        let batching = sharing.batching()?;
        if storage.gpu_placement().is_some() {
            return invalid(
                "a loader's features_on is 'auto', 'cpu' or 'disk'; device= moves its batches",
            );
        }
        let is_temporal = topology.relations().iter().any(|it| it.times.is_some());
        match sampling {
            Sampling::Blocks(_) if topology.dataset().is_none() || fanouts.is_empty() => {
                return invalid("blocks need a data set, and num_neighbors a fan-out per layer");
            }
            Sampling::Subgraph(options) if options.induced && options.disjoint => {
                return invalid(
                    "subgraph_type='induced' cannot be combined with disjoint or time_attr",
                );
            }
            Sampling::Subgraph(options)
                if is_temporal && !(options.disjoint && seeds.times.is_some()) =>
            {
                return invalid("time_attr needs a time for each seed node; give input_time");
            }
            _ => {}
        }
        let of_hop = |hop: &Vec<i64>| hop.iter().copied().map(fanout).collect();
        Ok(Self {
            seeds: SeedList::new(&seeds, &topology)?,
            fanouts: fanouts.iter().map(of_hop).collect::<Result<_>>()?,
            features: StoreKeeper::new(topology.dataset(), storage)?,
            topology,
            sampling,
            batching,
            shuffle: sharing.shuffle,
            buffers: Pool::default(),
        })
    }

    /// Makes a loader on parts ready, together with all other ranks, whose `facts` must be the same.
    /// It keeps `cache_bytes` of their rows.
    pub fn meet(
        &mut self,
        job: &'static LoaderJob,
        mut facts: Facts,
        cache_bytes: u64,
        threads: usize,
    ) -> Result<()> {
        let threads = Threads::for_batches_alone(threads)?;
        facts.extend(facts_of(self.part()?));
        let seat = job.meet("a new Loader", facts)?;
        let mut cache = RemoteCache::default();
        if cache_bytes > 0 && self.steps() > 0 {
            let filled = threads.compute(|| self.likeliest_rows(&seat, cache_bytes));
            cache = filled.inspect_err(|error| job.fail(&error.to_string(), 1))?;
        }
        self.features.tiers.remote = Some(cache);
        Ok(())
    }

    /// The batches in an epoch, the same on every rank.
    pub fn steps(&self) -> u64 {
        self.batching.batches(self.seeds.places.len())
    }

    /// The share of the latest epoch's rows that came from the cache, if features are on disk.
    pub fn hit_rate(&self) -> Option<f64> {
        self.features.disk_hits.rate()
    }

    /// Of the latest epoch's rows of other ranks, the share that this one had kept.
    pub fn remote_hit_rate(&self) -> Option<f64> {
        self.features.remote_hits.rate()
    }

    fn likeliest_rows(&self, seat: &Seat, bytes: u64) -> Result<RemoteCache> {
        let owners = self.owners(seat)?;
        let source = self.sample_source(Some(owners))?;
        let mut scout = self.scout(self.epochs(EpochKey::default(), Some(owners)), &source);
        let demand = scout.demand(owners, &self.topology.node_counts)?;
        let StoreKeeper { tables, tiers, .. } = &self.features;
        Ok(RemoteCache::fill(tables, &demand, bytes, tiers.disk.is_some())?)
    }

    fn part(&self) -> Result<&Dataset> {
        let dataset = self.topology.dataset().filter(|it| it.part().is_some());
        dataset.map_or_else(|| invalid("the data set is not in parts"), Ok)
    }

    pub(super) fn owners<'a>(&'a self, seat: &'a Seat) -> Result<Owners<'a>> {
        Ok(Owners { ranks: &*seat.ranks, part: self.part()?.part() })
    }

    /// Fails unless `column` still has a row for each node or edge.
    pub(super) fn check_column(&self, column: &Column) -> Result<()> {
        let Topology { node_counts, edge_counts, .. } = &*self.topology;
        let rows = match (column.rows_of, &self.sampling) {
            // The rows come from their owners.
            (RowsOf::Features(_), _) if self.features.tiers.remote.is_some() => return Ok(()),
            (RowsOf::Seeds, _) => node_counts[self.seeds.node_type] as usize,
            (RowsOf::Nodes(node_type) | RowsOf::Features(node_type), _) => {
                node_counts[node_type] as usize
            }
            (RowsOf::Edges(relation), Sampling::Subgraph(_)) => edge_counts[relation],
            (RowsOf::Edges(_), Sampling::Blocks(_)) => return invalid("blocks have no edge ids"),
        };
        if rows.checked_mul(column.row_bytes) != Some((*column.bytes).as_ref().len()) {
            return invalid(&format!(
                "an attribute no longer has the {rows} rows of the graph; make a new loader"
            ));
        }
        Ok(())
    }

    /// The passes over the seed nodes, from the epoch of `key` on.
    pub(super) fn epochs<'a>(&'a self, key: EpochKey, parts: Option<Owners<'a>>) -> Epochs<'a> {
        Epochs {
            meaning: &self.seeds,
            examples: ExampleList::Listed(&self.seeds.places),
            batching: self.batching,
            shuffle: self.shuffle,
            seed: key.seed,
            first_epoch: key.epoch,
            parts,
        }
    }

    /// On `parts`, each node's neighbours are drawn by its owner.
    pub(super) fn sample_source<'a>(
        &'a self,
        parts: Option<Owners<'a>>,
    ) -> Result<SampleSource<'a>> {
        let local = match &self.sampling {
            Sampling::Blocks(local) => Arc::clone(local),
            Sampling::Subgraph(options) if parts.is_none() => {
                return Ok(SampleSource::Subgraph(*options));
            }
            Sampling::Subgraph(_) => return invalid("parts give blocks, and no subgraphs"),
        };
        let dataset = self.topology.dataset().expect("`new` refuses blocks without a data set");
        let sampler: Arc<dyn Sampler + Send> = match parts {
            Some(owners) => Arc::new(RemoteSampler { owners, local }),
            None => local,
        };
        Ok(SampleSource::Blocks { graph: dataset.graph(), sampler })
    }

    pub(super) fn builder<'a>(&'a self, source: &'a SampleSource<'a>) -> Builder<'a> {
        match source {
            SampleSource::Blocks { graph, sampler } => {
                Builder::Blocks(BlockBuilder::new(graph, &**sampler, false))
            }
            SampleSource::Subgraph(options) => {
                Builder::Subgraph(SubgraphBuilder::new(&self.topology, *options))
            }
        }
    }

    pub(super) fn scout<'a>(
        &'a self,
        epochs: Epochs<'a>,
        source: &'a SampleSource<'a>,
    ) -> Scout<'a, Error> {
        let mut builder = self.builder(source);
        Scout::new(epochs, move |seeds, draw| {
            Ok(self.sample(&mut builder, seeds, draw)?[0].node_ids())
        })
    }

    /// A block per layer, the input layer's first; or the one subgraph.
    pub(super) fn sample(
        &self,
        builder: &mut Builder<'_>,
        seeds: &Seeds,
        draw: Draw,
    ) -> Result<Vec<Sample>> {
        match builder {
            Builder::Blocks(builder) => {
                let blocks = builder.sample(seeds, &self.fanouts, draw);
                let blocks = blocks.map_err(|error| self.topology.explain(error))?;
                blocks.iter().map(|block| blocks::to_sample(block, &self.buffers)).collect()
            }
            Builder::Subgraph(builder) => {
                // As in PyG, a subgraph depends on its whole batch, and so on the rank.
                let key = draw.key.with(draw.step).with(self.batching.rank as u64);
                Ok(vec![builder.sample(seeds, &self.fanouts, key, &self.buffers)?])
            }
        }
    }
}
