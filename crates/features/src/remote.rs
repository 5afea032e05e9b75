//! The features of a partitioned graph: rows from their owners, behind a cache of the likeliest.

use graphmill_cluster::Owners;
use graphmill_dataset::{Buffer, NodeSet, Pool, Result, Table};
use graphmill_sample::copy_rows;

use crate::{DiskFeatures, Hits};

/// A cached node is also in a list, and in a set of bits.
const BOOKKEEPING_BYTES: usize = 8;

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

/// How often some batches held each node of the other ranks.
pub struct Demand<'a> {
    owners: Owners<'a>,
    counts: Vec<Vec<u8>>,
}

impl<'a> Demand<'a> {
    /// The batches that are worth sampling: the hit rate hardly grows beyond them.
    pub const BATCHES: u64 = 32;

    /// Before any batch.
    pub fn new(owners: Owners<'a>, node_counts: &[u32]) -> Self {
        Self { owners, counts: node_counts.iter().map(|&it| vec![0; it as usize]).collect() }
    }

    /// Counts the input nodes of a batch, a list per type.
    pub fn add(&mut self, nodes: &[Vec<u32>]) {
        for (node_type, (nodes, counts)) in nodes.iter().zip(&mut self.counts).enumerate() {
            let (owner, own) = (self.owners.of(node_type), self.owners.ranks.rank());
            for &node in nodes.iter().filter(|&&node| owner(node) != own) {
                counts[node as usize] = counts[node as usize].saturating_add(1);
            }
        }
    }

    /// Per type, the most wanted nodes whose rows fit in `bytes`, ascending. Room that is left
    /// goes to those that no batch held.
    fn likeliest(&self, row_bytes: &[Option<usize>], mut bytes: u64) -> Vec<Vec<u32>> {
        let own = self.owners.ranks.rank();
        let remote = |node_type: usize| {
            let (owner, counts) = (self.owners.of(node_type), self.counts[node_type].iter());
            (0..).zip(counts).filter(move |&(node, _)| owner(node) != own)
        };
        let sizes = || (0..row_bytes.len()).filter_map(|it| Some((it, row_bytes[it]?)));
        let mut quotas = vec![[0_u64; 1 << u8::BITS]; row_bytes.len()];
        for (node_type, _) in sizes() {
            remote(node_type).for_each(|(_, &count)| quotas[node_type][usize::from(count)] += 1);
        }
        for count in (0..1 << u8::BITS).rev() {
            for (node_type, size) in sizes() {
                let (quota, size) = (&mut quotas[node_type][count], size + BOOKKEEPING_BYTES);
                *quota = (bytes / size as u64).min(*quota);
                bytes -= *quota * size as u64;
            }
        }
        let choose = |(node_type, mut quotas): (usize, [u64; 1 << u8::BITS])| {
            let has_room = |&(_, &count): &(u32, &u8)| {
                let quota = &mut quotas[usize::from(count)];
                std::mem::replace(quota, quota.saturating_sub(1)) > 0
            };
            remote(node_type).filter(has_room).map(|it| it.0).collect()
        };
        quotas.into_iter().enumerate().map(choose).collect()
    }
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
            (demand.likeliest(&sizes, bytes), crate::Place { on_disk, parts: Some(demand.owners) });
        self.cached.clear();
        for (node_type, (table, nodes)) in self.tables.iter().zip(&chosen).enumerate() {
            let rows = table.as_ref().map(|it| place.gather(node_type, it, nodes)).transpose()?;
            let set = || NodeSet::new(demand.counts[node_type].len() as u32, nodes);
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
    /// there is one, whose cache learns from `step`s.
    pub fn fetch(
        &mut self,
        owners: Owners<'_>,
        nodes: &[&[u32]],
        disk: Option<&mut DiskFeatures>,
        step: Option<u64>,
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
            Some(disk) => read_distinct(disk, &self.tables, &mut rows, step)?,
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
    step: Option<u64>,
) -> Result<Vec<Option<Table>>> {
    let distinct = |(table, rows): (&Option<Table>, &mut Vec<u32>)| {
        let set = NodeSet::new(table.as_ref().map_or(0, Table::rows) as u32, rows);
        rows.iter_mut().for_each(|row| *row = set.rank(*row));
        set
    };
    let sets: Vec<_> = tables.iter().zip(rows).map(distinct).collect();
    let lists: Vec<_> = sets.iter().map(NodeSet::nodes).collect();
    let read = match step {
        Some(step) => {
            disk.fetch_step(step, &lists, &mut |_| Ok::<_, graphmill_dataset::Error>(None))?
        }
        None => disk.fetch(&lists)?,
    };
    let as_table = |(rows, like): (Option<Buffer>, &Option<Table>)| {
        rows.zip(like.as_ref()).map(|(rows, it)| Table::from_buffer(rows, it.dtype(), it.width()))
    };
    Ok(read.into_iter().zip(tables).map(as_table).collect())
}
