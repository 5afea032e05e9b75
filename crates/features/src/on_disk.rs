//! Tables whose rows are read from their files, and never through their mapping.

use std::ops::Range;

use graphmill_base::{Buffer, Error, Pool, Result};
use graphmill_dataset::Table;

use crate::{Access, CachePolicy, Hits, RowCache, RowFile};

pub(crate) fn file_of(table: &Table) -> Result<RowFile> {
    let (file, offset) = table.open_file().expect("a data set's tables are mapped")?;
    RowFile::of(&file, offset, table.row_bytes(), table.rows() as u64)
}

/// The input nodes, per type, of the batch of a later step; `None` if there is no such step.
pub type Foresight<'a, E> = &'a mut dyn FnMut(u64) -> Result<Option<Vec<Vec<u32>>>, E>;

/// The features of all node types, behind one cache.
pub struct DiskFeatures {
    tables: Vec<Option<Table>>,
    cache: RowCache,
    policy: CachePolicy,
    buffers: Pool,
    /// The steps that the cache has been told of and has not served yet.
    foreseen: Range<u64>,
    hits: Hits,
}

impl DiskFeatures {
    /// `tables` has an entry per node type.
    pub fn open(tables: Vec<Option<Table>>, cache_bytes: u64, policy: CachePolicy) -> Result<Self> {
        let files =
            tables.iter().map(|it| it.as_ref().map(file_of).transpose()).collect::<Result<_>>()?;
        let cache = RowCache::new(files, cache_bytes, policy)?;
        let (buffers, hits) = Default::default();
        Ok(Self { tables, cache, policy, buffers, foreseen: 0..0, hits })
    }

    /// Replaces the cache by an empty one of `bytes`.
    pub fn resize_cache(&mut self, bytes: u64) -> Result<()> {
        *self = Self::open(self.tables.clone(), bytes, self.policy)?;
        Ok(())
    }

    /// Which rows the cache keeps.
    pub fn policy(&self) -> CachePolicy {
        self.policy
    }

    /// How the files are read, in words.
    pub fn method(&self) -> String {
        self.cache.files().next().map(|file| file.method().to_string()).unwrap_or_default()
    }

    /// A size of cache that is sure to hold every row. Where types differ in width, a row is cut
    /// into cells of which the last is padded.
    pub fn ample_cache_bytes(&self) -> u64 {
        let files = || self.cache.files();
        let widest = files().map(RowFile::row_bytes).max().unwrap_or(0);
        let is_uniform = files().all(|it| it.row_bytes() == widest);
        RowCache::budget_for(files().map(RowFile::rows).sum(), widest, self.policy)
            * if is_uniform { 1 } else { 2 }
    }

    /// The memory that looking ahead would take beside a cache of `bytes`, for batches of `rows` rows.
    pub fn window_bytes(&self, bytes: u64, rows: u64) -> u64 {
        self.cache.window_bytes_at(bytes, self.policy, rows)
    }

    /// Forgets the steps to come, since the next will be of another sequence.
    pub fn restart(&mut self) {
        self.cache.forget_future();
        self.foreseen = 0..0;
    }

    /// The rows of `nodes`, a list per type, which are the batch of training step `step`.
    pub fn fetch_step<E: From<Error>>(
        &mut self,
        step: u64,
        nodes: &[&[u32]],
        foresee: Foresight<'_, E>,
    ) -> Result<Vec<Option<Buffer>>, E> {
        if self.cache.window() == 0 {
            return Ok(self.read(nodes, Access::Foreseen)?);
        }
        if self.foreseen.start != step || self.foreseen.is_empty() {
            self.restart();
            self.foreseen = step..step;
        }
        while self.foreseen.end - step < self.cache.window() as u64 {
            let own = || Ok(Some(nodes.iter().map(|it| it.to_vec()).collect()));
            let Some(nodes) =
                if self.foreseen.end == step { own() } else { foresee(self.foreseen.end) }?
            else {
                break;
            };
            self.cache.foresee(nodes);
            self.foreseen.end += 1;
        }
        let rows = self.read(nodes, Access::Foreseen)?;
        self.foreseen.start += 1;
        Ok(rows)
    }

    /// The rows of `nodes`, a list per type, for a batch that could not be foreseen.
    pub fn fetch(&mut self, nodes: &[&[u32]]) -> Result<Vec<Option<Buffer>>> {
        self.read(nodes, Access::Passing)
    }

    fn read(&mut self, nodes: &[&[u32]], access: Access) -> Result<Vec<Option<Buffer>>> {
        let take = |(table, nodes): (&Option<Table>, &&[u32])| {
            table.as_ref().map(|it| self.buffers.take(nodes.len(), it.row_bytes())).transpose()
        };
        let mut buffers = self.tables.iter().zip(nodes).map(take).collect::<Result<Vec<_>>>()?;
        let mut out: Vec<_> =
            buffers.iter_mut().map(|it| it.as_deref_mut().unwrap_or_default()).collect();
        self.hits += self.cache.fetch(nodes, &mut out, access)?;
        Ok(buffers)
    }

    /// The hits and misses since the last call.
    pub fn take_hits(&mut self) -> Hits {
        std::mem::take(&mut self.hits)
    }

    /// Gives back the buffers that no batch holds, before batches of another size come.
    pub fn release_buffers(&mut self) {
        self.buffers = Pool::default();
    }
}
