//! A table of features in its place, from which batches fetch their rows.

mod cache;

use std::sync::Mutex;

use graphmill_dataset::{Scaling, Table};
use graphmill_features::Hits;
use graphmill_kernels::Result;

use self::cache::RowCache;
use crate::error::expect;
use crate::matrix::{At, Matrix};
use crate::ops::Format;
use crate::runtime::pinned::Pinned;
use crate::runtime::{Gpu, lock};
use crate::{Error, Features, Index, Placement};

enum Store {
    Device(Matrix),
    Pinned(Pinned<Table>),
    Host,
}

/// The features of one node type, for a GPU. Several threads may share it.
pub struct GpuFeatures<'a> {
    gpu: &'a Gpu,
    table: Table,
    format: Format,
    store: Store,
    cache: Option<Mutex<RowCache>>,
}

impl<'a> GpuFeatures<'a> {
    /// Puts `table` in its place, behind a cache of `cache_bytes` on the device unless that is 0.
    /// Under [`Placement::Cpu`] no row is read until it is fetched.
    pub fn new(
        gpu: &'a Gpu,
        table: Table,
        scaling: Option<&Scaling>,
        placement: Placement,
        cache_bytes: u64,
    ) -> Result<Self, Error> {
        let format = Format::new(gpu, &table, scaling)?;
        let store = match placement {
            Placement::Gpu if cache_bytes > 0 => {
                let (flag, placed_by) = ("--gpu-cache-size", "--features-on");
                return Err(Error::NeedlessCache { flag, placed_by });
            }
            Placement::Gpu => Store::Device(gpu.send_table(table.bytes(), table.row_bytes())?),
            Placement::Pinned => {
                Pinned::new(gpu, table.clone())?.map_or(Store::Host, Store::Pinned)
            }
            Placement::Cpu => Store::Host,
        };
        let nodes = table.rows();
        Self { gpu, format, store, cache: None, table }.with_cache(nodes, cache_bytes)
    }

    /// For the rows of a part, which are only some of the `nodes` that the cache is asked for.
    pub fn of_part(
        gpu: &'a Gpu,
        table: Table,
        scaling: Option<&Scaling>,
        nodes: usize,
        cache_bytes: u64,
    ) -> Result<Self, Error> {
        Self::new(gpu, table, scaling, Placement::Cpu, 0)?.with_cache(nodes, cache_bytes)
    }

    fn with_cache(self, nodes: usize, bytes: u64) -> Result<Self, Error> {
        let cache = (bytes > 0).then(|| RowCache::new(self.gpu, &self.table, nodes, bytes));
        Ok(Self { cache: cache.transpose()?.map(Mutex::new), ..self })
    }

    /// The device memory that `table` takes under [`Placement::Gpu`].
    pub fn bytes_for(table: &Table) -> u64 {
        table.rows() as u64 * table.row_bytes().next_multiple_of(4) as u64
    }

    /// How many rows the cache had and lacked since the last call.
    pub fn take_hits(&self) -> Hits {
        self.cache.as_ref().map(|cache| lock(cache).take_hits()).unwrap_or_default()
    }

    /// A table with the rows of `nodes`, and where each is in it. A table in one buffer of the
    /// device lends itself, so no row is copied before a kernel reads it.
    pub fn fetch(&self, nodes: &Index) -> Result<(Features, Index)> {
        if let Store::Device(table) = &self.store
            && table.buffers() == 1
        {
            return Ok((self.format.of(table.shared()), Index::over(nodes.words.clone())));
        }
        self.through_cache(nodes, |nodes| match &self.store {
            Store::Device(table) => {
                self.gpu.select_rows(table, At::Listed(&nodes.words), nodes.len())
            }
            Store::Pinned(pinned) => pinned.gather_rows(self.gpu, &nodes.words),
            Store::Host => self.gpu.send_rows(&self.table, &nodes.download(self.gpu)?),
        })
    }

    /// Like [`fetch`](Self::fetch), with the cache stacked on another source, such as the disk.
    /// `read` gets the nodes that the cache lacks, and returns a table and where each is in it.
    pub fn fetch_from<E: From<graphmill_kernels::Error>>(
        &self,
        nodes: &Index,
        read: impl FnOnce(&[u32]) -> Result<(Table, Vec<u32>), E>,
    ) -> Result<(Features, Index), E> {
        self.through_cache(nodes, |nodes| {
            let (table, index) = read(&nodes.download(self.gpu)?)?;
            expect("fetch_from", "rows", index.len(), nodes.len())?;
            expect("fetch_from", "bytes in a row", table.row_bytes(), self.table.row_bytes())?;
            Ok(self.gpu.send_rows(&table, &index)?)
        })
    }

    fn through_cache<E: From<graphmill_kernels::Error>>(
        &self,
        nodes: &Index,
        read: impl FnOnce(&Index) -> Result<Matrix, E>,
    ) -> Result<(Features, Index), E> {
        let rows = match &self.cache {
            Some(cache) => lock(cache).fetch(self.gpu, &nodes.words, read)?,
            None => read(nodes)?,
        };
        Ok(self.format.in_order(self.gpu, rows)?)
    }
}
