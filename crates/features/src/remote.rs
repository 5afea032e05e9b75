//! The features of a partitioned graph: rows from their owners, behind a cache of the likeliest.

use graphmill_base::{Buffer, Pool, Result, copy_rows};
use graphmill_cluster::Owners;
use graphmill_dataset::{NodeSet, Table};

use crate::{Demand, DiskFeatures, Hits, Place};

/// Rows of one type that were copied for a batch, and where each of its nodes is among them.
pub type Copied = (Buffer, Vec<u32>);

/// Fetches batches of rows, together with all other ranks.
pub struct RemoteFeatures {
    /// Per node type, this rank's rows.
    tables: Vec<Option<Table>>,
    /// Per node type, the other ranks' rows that are kept here.
    cached: Vec<Option<(NodeSet, Table)>>,
    buffers: Pool,
    hits: Hits,
}

impl RemoteFeatures {
    /// `tables` has an entry per node type.
    pub fn new(tables: Vec<Option<Table>>) -> Self {
        Self { tables, cached: Vec::new(), buffers: Pool::default(), hits: Hits::default() }
    }

    /// Keeps, from now on, the `bytes` of rows that were most in `demand`. Returns their number.
    pub fn fill_cache(&mut self, demand: &Demand<'_>, bytes: u64, on_disk: bool) -> Result<usize> {
        let sizes: Vec<_> =
            self.tables.iter().map(|it| it.as_ref().map(Table::row_bytes)).collect();
        let (chosen, place) =
            (demand.likeliest(&sizes, bytes), Place { on_disk, parts: Some(demand.owners) });
        self.cached.clear();
        for (node_type, (table, nodes)) in self.tables.iter().zip(&chosen).enumerate() {
            let rows = table.as_ref().map(|it| place.gather(node_type, it, nodes)).transpose()?;
            let set = || NodeSet::new(demand.node_count(node_type), nodes);
            self.cached.push(rows.map(|rows| (set(), rows)));
        }
        Ok(chosen.iter().map(Vec::len).sum())
    }

    /// Another with the same cached rows, for fetching beside this one.
    pub fn twin(&self) -> Self {
        Self { cached: self.cached.clone(), ..Self::new(self.tables.clone()) }
    }

    /// Frees the cache.
    pub fn drop_cache(&mut self) {
        self.cached.clear();
    }

    /// Gives back the buffers that no batch holds.
    pub fn release_buffers(&mut self) {
        self.buffers = Pool::default();
    }

    /// The rows of `nodes` of each type that has features. This rank's own come from `disk` if
    /// there is one.
    pub fn fetch(
        &mut self,
        owners: Owners<'_>,
        nodes: &[&[u32]],
        disk: Option<&mut DiskFeatures>,
    ) -> Result<Vec<Option<Copied>>> {
        let cached = |node_type: usize| self.cached.get(node_type)?.as_ref();
        let wanted =
            self.tables.iter().zip(nodes).map(|(it, &ids)| it.as_ref().map_or(&[][..], |_| ids));
        let requests = owners.request(&wanted.collect::<Vec<_>>(), |node_type, node| {
            cached(node_type).is_some_and(|(set, _)| set.find(node).is_some())
        });
        let rows = requests.iter().enumerate().map(|(it, request)| owners.rows(it, &request.asked));
        let mut rows: Vec<_> = rows.collect();
        let tables = match disk {
            Some(disk) => read_distinct(disk, &self.tables, &mut rows)?,
            None => self.tables.clone(),
        };

        let mut fetched = Vec::new();
        for (node_type, (request, table)) in requests.into_iter().zip(tables).enumerate() {
            let Some(table) = table else {
                fetched.push(None);
                continue;
            };
            let mut answer =
                request.answer(owners.ranks, &table, &rows[node_type], &self.buffers)?;
            if let Some((set, kept)) = cached(node_type) {
                let hits: Vec<_> = request.withheld.iter().map(|&node| set.rank(node)).collect();
                let (size, first) = (table.row_bytes(), request.places.len() - hits.len());
                copy_rows(kept.bytes(), size, &hits, &mut answer[first * size..]);
                let misses = request.remote_count(owners.ranks) as u64;
                self.hits += Hits { hits: hits.len() as u64, misses };
            }
            fetched.push(Some((answer, request.places)));
        }
        Ok(fetched)
    }

    /// The cache's hits and misses since the last call, among the rows of other ranks.
    pub fn take_hits(&mut self) -> Hits {
        std::mem::take(&mut self.hits)
    }
}

/// Reads each of `rows` once, however many ranks want it, and points `rows` into what was read.
fn read_distinct(
    disk: &mut DiskFeatures,
    tables: &[Option<Table>],
    rows: &mut [Vec<u32>],
) -> Result<Vec<Option<Table>>> {
    let distinct = |(table, rows): (&Option<Table>, &mut Vec<u32>)| {
        let set = NodeSet::new(table.as_ref().map_or(0, Table::rows) as u32, rows);
        rows.iter_mut().for_each(|row| *row = set.rank(*row));
        set
    };
    let sets: Vec<_> = tables.iter().zip(rows).map(distinct).collect();
    let lists: Vec<_> = sets.iter().map(NodeSet::nodes).collect();
    let read = disk.fetch(&lists)?;
    let as_table = |(rows, like): (Option<Buffer>, &Option<Table>)| {
        rows.zip(like.as_ref()).map(|(rows, it)| Table::from_buffer(rows, it.dtype(), it.width()))
    };
    Ok(read.into_iter().zip(tables).map(as_table).collect())
}
