//! A data set's features from disk, through a cache that lasts from epoch to epoch.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmill_dataset::{Dataset, Table};
use graphmill_features::{
    CachePolicy, DiskFeatures, Footprint, Foresight, Hits, Storage, choose_policy, spare_memory,
};

use crate::arrays::{Batch, Column, Error, Job, Result, RowsOf};

/// The user's model and other loaders need memory too.
const DEFAULT_CACHE_SHARE: u64 = 4;

/// A cache's hits and misses in the latest epoch.
#[derive(Default)]
pub(crate) struct HitCount([AtomicU64; 2]);

impl HitCount {
    pub fn reset(&self) {
        self.0.iter().for_each(|count| count.store(0, Relaxed));
    }

    pub fn add(&self, Hits { hits, misses }: Hits) {
        self.0[0].fetch_add(hits, Relaxed);
        self.0[1].fetch_add(misses, Relaxed);
    }

    pub fn rate(&self) -> Option<f64> {
        let [hits, misses] = self.0.each_ref().map(|count| count.load(Relaxed));
        Hits { hits, misses }.rate()
    }
}

pub(crate) struct DiskStage {
    tables: Vec<Option<Table>>,
    cache: (u64, CachePolicy),
    /// Between epochs. Only ever tried, never waited for: after a fork, its holder may not exist.
    idle: Mutex<Option<DiskFeatures>>,
    pub hits: HitCount,
}

/// The features, while one epoch has them.
pub(crate) struct Lease<'a> {
    stage: &'a DiskStage,
    features: Option<DiskFeatures>,
}

impl DiskStage {
    /// `None` if the features are read from memory.
    pub fn of(dataset: Option<&Dataset>, storage: &Storage) -> Result<Option<Self>> {
        let as_keywords = |text: String| Error::Invalid(text.replace("--", "").replace('-', "_"));
        let ranks = Job::joined().map_or(1, Job::ranks_on_machine);
        let footprint = dataset.map_or(Footprint::NONE, |it| Footprint::of(it, false, ranks));
        let is_on_disk = footprint.is_on_disk(storage).map_err(as_keywords)?;
        let Some(dataset) = dataset.filter(|_| is_on_disk) else { return Ok(None) };
        let share = || {
            spare_memory(storage.memory, Footprint { features: 0, ..footprint }).bytes
                / DEFAULT_CACHE_SHARE
        };
        let cache = (
            storage.cpu_cache_size.unwrap_or_else(share),
            choose_policy(storage, dataset).map_err(as_keywords)?,
        );
        let tables = dataset.node_types().iter().map(|it| it.features.clone()).collect();
        Ok(Some(Self { tables, cache, idle: Mutex::default(), hits: HitCount::default() }))
    }

    /// An epoch that runs beside another gets a cache of its own.
    pub fn begin(&self) -> Result<Lease<'_>> {
        let idle = self.idle.try_lock().ok().and_then(|mut it| it.take());
        let mut features = idle.map_or_else(
            || DiskFeatures::open(self.tables.clone(), self.cache.0, self.cache.1),
            Ok,
        )?;
        features.restart();
        self.hits.reset();
        Ok(Lease { stage: self, features: Some(features) })
    }
}

impl Lease<'_> {
    pub fn features(&mut self) -> &mut DiskFeatures {
        self.features.as_mut().expect("it is there until the drop")
    }

    pub fn count_hits(&mut self) {
        self.stage.hits.add(self.features().take_hits());
    }

    /// Reads the columns of `batch` that are features.
    pub fn fill(
        &mut self,
        step: u64,
        batch: &mut Batch,
        columns: &[Column],
        foresee: Foresight<'_, Error>,
    ) -> Result<()> {
        let nodes = batch.input_nodes();
        let mut rows = self.features().fetch_step(
            step,
            &nodes.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            foresee,
        )?;
        for (column, out) in columns.iter().zip(&mut batch.columns) {
            if let RowsOf::Features(node_type) = column.rows_of
                && let Some(rows) = rows[node_type].take()
            {
                *out = rows;
            }
        }
        self.count_hits();
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Ok(mut idle) = self.stage.idle.try_lock() {
            *idle = self.features.take();
        }
    }
}
