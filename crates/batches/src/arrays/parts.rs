//! Batches from a partitioned graph, which all ranks make in step.

use std::ops::Range;
use std::sync::Arc;

use graphmill_base::{Key, Purpose, copy_rows};
use graphmill_cluster::{Owners, RemoteSampler, facts_of};
use graphmill_dataset::Dataset;
use graphmill_features::{Demand, RemoteFeatures};
use graphmill_sample::BlockBuilder;
use rayon::ThreadPool;

use crate::arrays::disk::{DiskStage, HitCount, Lease};
use crate::arrays::epoch::thread_pool;
use crate::arrays::loader::Builder;
use crate::arrays::{Batch, Column, Error, Facts, Job, Loader, Result, RowsOf, Sampling, Seat};

/// What a loader on parts keeps from epoch to epoch.
pub(crate) struct Remote {
    features: RemoteFeatures,
    pub hits: HitCount,
}

impl Loader {
    /// Makes a loader on parts ready, together with all other ranks, whose `facts` must be the same.
    /// It keeps `cache_bytes` of their rows.
    pub fn meet(
        &mut self,
        job: &'static Job,
        mut facts: Facts,
        cache_bytes: u64,
        threads: usize,
    ) -> Result<()> {
        let (dataset, threads) = (self.part()?, thread_pool(threads)?);
        facts.extend(facts_of(dataset));
        let seat = job.meet("a new Loader", facts)?;
        let tables = dataset.node_types().iter().map(|it| it.features.clone()).collect();
        let mut features = RemoteFeatures::new(tables);
        if cache_bytes > 0 && self.steps() > 0 {
            let filled = threads.install(|| self.fill_cache(&seat, &mut features, cache_bytes));
            filled.inspect_err(|error| job.fail(&error.to_string(), 1))?;
        }
        self.remote = Some(Remote { features, hits: HitCount::default() });
        Ok(())
    }

    /// Of the latest epoch's rows of other ranks, the share that this one had kept.
    pub fn remote_hit_rate(&self) -> Option<f64> {
        self.remote.as_ref()?.hits.rate()
    }

    fn part(&self) -> Result<&Dataset> {
        let dataset = self.topology.dataset().filter(|it| it.part().is_some());
        dataset.ok_or_else(|| Error::Invalid("the data set is not in parts".into()))
    }

    fn remote_sampler<'a>(&'a self, seat: &'a Seat) -> Result<RemoteSampler<'a>> {
        let Sampling::Blocks(local) = &self.sampling else {
            return Err(Error::Invalid("parts give blocks, and no subgraphs".into()));
        };
        let owners = Owners { ranks: &*seat.ranks, part: self.part()?.part() };
        Ok(RemoteSampler { owners, local: Arc::clone(local) })
    }

    /// This rank's seed nodes at `step`, which are its own as far as balance allows.
    fn own_seeds(&self, owners: Owners<'_>, order: &[i64], step: usize) -> Vec<u32> {
        let global = self.schedule.global(order.len(), step);
        let mut seeds = self.seeds_at(&order[global.clone()]);
        owners.arrange(self.seed_type, &mut seeds);
        let (share, _) = self.schedule.share(order.len(), step);
        seeds[share.start - global.start..share.end - global.start].to_vec()
    }

    /// Samples some batches that no epoch will see, and keeps the rows that they asked for most.
    fn fill_cache(&self, seat: &Seat, features: &mut RemoteFeatures, bytes: u64) -> Result<()> {
        let (graph, sampler) = (self.part()?.graph(), self.remote_sampler(seat)?);
        let mut builder = BlockBuilder::new(&graph, &sampler, false);
        let mut order = self.order([0, 0]);
        // Without shuffling, the first batches would say little about the later ones.
        Key::new(Purpose::Foresee, u64::MAX).shuffle(&mut order);
        let demand = Demand::of_trials(sampler.owners, &graph.node_counts, |batch, draw| {
            let seeds = self.own_seeds(sampler.owners, &order, batch as usize % self.steps());
            let blocks = builder.sample(self.seed_type, &seeds, &self.fanouts, draw);
            blocks.map(|mut it| it.swap_remove(0).nodes).map_err(|it| self.topology.explain(it))
        })?;
        Ok(features.fill_cache(&demand, bytes, self.disk.is_some()).map(drop)?)
    }

    /// As [`produce`](Self::produce). Once `consume` returns false this rank asks for nothing more,
    /// but it answers the others for as long as any of them goes on.
    ///
    /// `threads` are this epoch's alone, so no other work needs the one that waits for the ranks.
    pub(crate) fn produce_together(
        &self,
        (seat, threads): (&Seat, &ThreadPool),
        key: [u64; 2],
        steps: Range<usize>,
        columns: &[Column],
        mut consume: impl FnMut(Batch) -> bool,
    ) -> Result<()> {
        let (graph, sampler) = (self.part()?.graph(), self.remote_sampler(seat)?);
        let mut builder = Builder::Blocks(BlockBuilder::new(&graph, &sampler, false));
        let remote = self.remote.as_ref().filter(|_| columns.iter().any(Column::is_features));
        let mut fetcher = remote.map(|it| Fetcher::new(self, it, sampler.owners)).transpose()?;
        let (order, mut is_wanted) = (self.order(key), true);
        for step in steps {
            if !seat.ranks.any(is_wanted) {
                break;
            }
            let mut seeds = self.own_seeds(sampler.owners, &order, step);
            seeds.retain(|_| is_wanted);
            let batch = threads.install(|| -> Result<_> {
                let mut batch = self.batch(&mut builder, (&seeds, &[]), key, step, columns)?;
                if let Some(fetcher) = &mut fetcher {
                    fetcher.fill(&mut batch, columns)?;
                }
                Ok(batch)
            })?;
            is_wanted = is_wanted && consume(batch);
        }
        Ok(())
    }
}

/// Gets the features of one epoch's batches from their owners.
struct Fetcher<'a> {
    loader: &'a Loader,
    owners: Owners<'a>,
    features: RemoteFeatures,
    hits: &'a HitCount,
    disk: Option<Lease<'a>>,
}

impl<'a> Fetcher<'a> {
    fn new(loader: &'a Loader, remote: &'a Remote, owners: Owners<'a>) -> Result<Self> {
        remote.hits.reset();
        let disk = loader.disk.as_ref().map(DiskStage::begin).transpose()?;
        Ok(Self { loader, owners, features: remote.features.twin(), hits: &remote.hits, disk })
    }

    fn fill(&mut self, batch: &mut Batch, columns: &[Column]) -> Result<()> {
        let nodes = batch.input_nodes();
        let nodes: Vec<_> = nodes.iter().map(Vec::as_slice).collect();
        let disk = self.disk.as_mut().map(Lease::features);
        let fetched = self.features.fetch(self.owners, &nodes, disk)?;
        for (column, out) in columns.iter().zip(&mut batch.columns) {
            if let RowsOf::Features(node_type) = column.rows_of
                && let Some((rows, places)) = &fetched[node_type]
            {
                *out = self.loader.buffers.take(places.len(), column.row_bytes)?;
                copy_rows(rows, column.row_bytes, places, out);
            }
        }
        self.hits.add(self.features.take_hits());
        self.disk.iter_mut().for_each(Lease::count_hits);
        Ok(())
    }
}
