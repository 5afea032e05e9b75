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
use crate::runtime::cuda::Pinned;
use crate::runtime::{Gpu, lock};
use crate::{CopyAllowance, Error, Features, Index, Placement};

enum Store {
    Device(Matrix),
    Pinned(Pinned<Table>),
    Host,
}

/// The features of one node type, for a GPU. Several threads may share it.
pub struct GpuFeatures {
    gpu: Gpu,
    table: Table,
    format: Format,
    store: Store,
    cache: Option<Mutex<RowCache>>,
}

/// Where a table of features is kept.
#[derive(Clone, Copy)]
pub struct FeaturePlace<'a> {
    /// Under [`Placement::Cpu`] no row is read until it is fetched.
    pub placement: Placement,
    /// The size of a cache on the device. With 0 there is none.
    pub cache_bytes: u64,
    /// The nodes that the cache can be asked for. On a part, they are more than the table's rows.
    pub node_count: usize,
    /// For a pinned table.
    pub copies: &'a CopyAllowance,
}

impl GpuFeatures {
    /// Puts `table` in its place.
    pub fn new(
        gpu: &Gpu,
        table: Table,
        scaling: Option<&Scaling>,
        FeaturePlace { placement, cache_bytes, node_count, copies }: FeaturePlace<'_>,
    ) -> Result<Self, Error> {
        let gpu = gpu.for_batches();
        let format = Format::new(&gpu, &table, scaling)?;
        let store = match placement {
            Placement::Gpu if cache_bytes > 0 => return Err(Error::NeedlessFeatureCache),
            Placement::Gpu => Store::Device(gpu.send_table(table.bytes(), table.row_bytes())?),
            Placement::Pinned => {
                Pinned::new(&gpu, table.clone(), copies)?.map_or(Store::Host, Store::Pinned)
            }
            Placement::Cpu => Store::Host,
        };
        let cache = (cache_bytes > 0).then(|| RowCache::new(&gpu, &table, node_count, cache_bytes));
        let cache = cache.transpose()?.map(Mutex::new);
        Ok(Self { gpu, table, format, store, cache })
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
            Store::Pinned(pinned) => {
                let rows = self.gpu.scratch(nodes.len(), self.table.row_bytes().div_ceil(4))?;
                pinned.gather_rows(&nodes.words, self.gpu.whole(&rows)?)?;
                Ok(rows)
            }
            Store::Host => self.gpu.send_rows(&self.table, &nodes.download(&self.gpu)?),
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
            let (table, index) = read(&nodes.download(&self.gpu)?)?;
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
            Some(cache) => lock(cache).fetch(&self.gpu, &nodes.words, read)?,
            None => read(nodes)?,
        };
        Ok(self.format.in_order(&self.gpu, rows)?)
    }
}
