//! The features of a partitioned graph: rows from their owners, behind a cache of the likeliest.

use graphmill_base::{Buffer, Pool, Result, copy_rows};
use graphmill_cluster::Owners;
use graphmill_dataset::{NodeSet, Table};

use crate::{Demand, DiskFeatures, Hits, Place};

/// The rows of one type that were copied for a batch.
pub struct Reply {
    /// The rows, grouped by where they came from.
    pub rows: Buffer,
    /// Where each of the batch's nodes is among them.
    pub places: Vec<u32>,
}

/// The other ranks' rows of one type that are kept here.
#[derive(Clone)]
struct KeptRows {
    nodes: NodeSet,
    rows: Table,
}

/// The other ranks' rows that this one keeps. It never changes, and a clone shares the rows.
#[derive(Clone, Default)]
pub struct RemoteCache {
    /// Per node type.
    kept: Vec<Option<KeptRows>>,
}

impl RemoteCache {
    /// Gets the `bytes` of rows that were most in `demand`. All ranks call this together, each with
    /// its own `tables`, which it reads from their files if they are `on_disk`.
    pub fn fill(
        tables: &[Option<Table>],
        demand: &Demand<'_>,
        bytes: u64,
        on_disk: bool,
    ) -> Result<Self> {
        let row_bytes: Vec<_> = tables.iter().map(|it| it.as_ref().map(Table::row_bytes)).collect();
        let place = Place { on_disk, parts: Some(demand.owners) };
        let mut kept = Vec::new();
        for (node_type, nodes) in demand.likeliest(&row_bytes, bytes).iter().enumerate() {
            kept.push(match &tables[node_type] {
                Some(table) => Some(KeptRows {
                    rows: place.gather(node_type, table, nodes)?,
                    nodes: NodeSet::new(demand.node_count(node_type), nodes),
                }),
                None => None,
            });
        }
        Ok(Self { kept })
    }

    /// How many rows it holds.
    pub fn rows(&self) -> usize {
        self.kept.iter().flatten().map(|kept| kept.nodes.nodes().len()).sum()
    }

    fn of(&self, node_type: usize) -> Option<&KeptRows> {
        self.kept.get(node_type)?.as_ref()
    }
}

/// Fetches batches of rows, together with all other ranks.
pub(crate) struct RemoteFeatures {
    /// Per node type, this rank's rows.
    tables: Vec<Option<Table>>,
    pub cache: RemoteCache,
    buffers: Pool,
    hits: Hits,
}

impl RemoteFeatures {
    /// `tables` has an entry per node type.
    pub fn new(tables: Vec<Option<Table>>, cache: RemoteCache) -> Self {
        Self { tables, cache, buffers: Pool::default(), hits: Hits::default() }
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
    ) -> Result<Vec<Option<Reply>>> {
        let wanted =
            self.tables.iter().zip(nodes).map(|(it, &ids)| it.as_ref().map_or(&[][..], |_| ids));
        let requests = owners.request(&wanted.collect::<Vec<_>>(), |node_type, node| {
            self.cache.of(node_type).is_some_and(|kept| kept.nodes.find(node).is_some())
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
            if let Some(kept) = self.cache.of(node_type) {
                let hits: Vec<_> =
                    request.withheld.iter().map(|&node| kept.nodes.rank(node)).collect();
                let size = table.row_bytes();
                let first = request.places.len() - hits.len();
                copy_rows(kept.rows.bytes(), size, &hits, &mut answer[first * size..]);
                let misses = request.remote_count(owners.ranks) as u64;
                self.hits += Hits { hits: hits.len() as u64, misses };
            }
            fetched.push(Some(Reply { rows: answer, places: request.places }));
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
