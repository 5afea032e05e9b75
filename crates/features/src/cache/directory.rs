//! A cache's decisions, apart from the bytes of its rows.

use rayon::prelude::*;

use super::cells::Cells;
use super::classic::{Classic, Clock, Lru, Sieve};
use super::lookahead::{Horizon, Lookahead};
use super::s3_fifo::S3Fifo;
use super::{Access, CachePolicy, Hits, Key, NONE, Slot};

/// The fewest look-ups that are worth a task.
const NODES_PER_TASK: usize = 8192;

/// The rows of one node type.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub rows: u64,
    /// Cells per row; none if the type is not cached.
    pub size: usize,
}

enum Policy {
    Classic(Box<dyn Classic>),
    Lookahead(Box<Lookahead>),
}

/// Decides which rows a [`RowCache`](super::RowCache) holds. By itself, it replays a trace and
/// counts the hits without reading a row.
pub struct Directory {
    /// Per node type, the key of its first row and the cells per row.
    types: Vec<(Key, usize)>,
    cells: Cells,
    policy: Policy,
}

impl Directory {
    /// With room for `capacity` rows, among types of `node_counts` rows of one width.
    pub fn new(node_counts: &[u32], capacity: u64, policy: CachePolicy) -> Self {
        let shape = |&rows: &u32| Shape { rows: rows.into(), size: 1 };
        let shapes: Vec<_> = node_counts.iter().map(shape).collect();
        Self::of_shapes(&shapes, Self::useful_cells(&shapes, capacity), policy)
    }

    pub(super) fn bytes_per_cell(policy: CachePolicy) -> usize {
        Cells::BYTES_PER_CELL
            + match policy {
                CachePolicy::Lookahead => Lookahead::BYTES_PER_CELL,
                CachePolicy::Sieve => Sieve::BYTES_PER_CELL,
                CachePolicy::S3Fifo => S3Fifo::BYTES_PER_CELL,
                CachePolicy::Lru => Lru::BYTES_PER_CELL,
                CachePolicy::Clock => Clock::BYTES_PER_CELL,
            }
    }

    /// As many of `cells` as can be numbered and filled.
    pub(super) fn useful_cells(shapes: &[Shape], cells: u64) -> usize {
        cells.min(cells_for_all(shapes)).min(Slot::MAX.into()) as usize
    }

    /// `None` if the policy does not look ahead. With room for no row or for all, none does.
    pub(super) fn horizon(shapes: &[Shape], cells: usize, policy: CachePolicy) -> Option<Horizon> {
        let (rows, all) = (shapes.iter().map(|it| it.rows).sum(), cells_for_all(shapes));
        (policy == CachePolicy::Lookahead && (1..all).contains(&(cells as u64)))
            .then(|| Horizon::new(cells, rows, cells as f64 / all as f64))
    }

    pub(super) fn of_shapes(shapes: &[Shape], cells: usize, policy: CachePolicy) -> Self {
        let (mut types, mut rows) = (Vec::new(), 0);
        for shape in shapes {
            types.push((rows, shape.size));
            rows += shape.rows;
        }
        let policy = match Self::horizon(shapes, cells, policy) {
            Some(horizon) => Policy::Lookahead(Box::new(Lookahead::new(cells, horizon))),
            None => Policy::Classic(match policy {
                CachePolicy::Lookahead | CachePolicy::Clock => Box::new(Clock::new(cells)),
                CachePolicy::Sieve => Box::new(Sieve::new(cells)),
                CachePolicy::S3Fifo => Box::new(S3Fifo::new(cells)),
                CachePolicy::Lru => Box::new(Lru::new(cells)),
            }),
        };
        Self { types, cells: Cells::new(cells), policy }
    }

    /// See [`RowCache::window`](super::RowCache::window).
    pub fn window(&self) -> usize {
        match &self.policy {
            Policy::Lookahead(lookahead) => lookahead.window(),
            Policy::Classic(_) => 0,
        }
    }

    /// The most memory that the window takes, for batches of `batch_rows`.
    pub fn window_bytes(&self, batch_rows: u64) -> u64 {
        match &self.policy {
            Policy::Lookahead(lookahead) => lookahead.horizon.window_bytes(batch_rows),
            Policy::Classic(_) => 0,
        }
    }

    /// See [`RowCache::foresee`](super::RowCache::foresee).
    pub fn foresee(&mut self, nodes: &[impl AsRef<[u32]>]) {
        if let Policy::Lookahead(lookahead) = &mut self.policy {
            lookahead.foresee(marks(lookahead, &self.types, nodes));
        }
    }

    /// See [`RowCache::forget_future`](super::RowCache::forget_future).
    pub fn forget_future(&mut self) {
        if let Policy::Lookahead(lookahead) = &mut self.policy {
            lookahead.forget_future();
        }
    }

    /// Does all that [`RowCache::fetch`](super::RowCache::fetch) does, but for moving rows.
    pub fn visit(&mut self, nodes: &[impl AsRef<[u32]>], access: Access) -> Hits {
        let found = self.find(nodes);
        self.update(nodes, &found, access, |_, _, _, _| {})
    }

    pub(super) fn cells(&self) -> &Cells {
        &self.cells
    }

    /// Per node type, the slot of each node or `NONE`; nothing for a type that is not cached.
    pub(super) fn find(&self, nodes: &[impl AsRef<[u32]>]) -> Vec<Vec<Slot>> {
        let find = |(&(first, size), nodes): (&(Key, usize), &[u32])| {
            let nodes = if size == 0 { &[] } else { nodes }.par_iter().with_min_len(NODES_PER_TASK);
            nodes.map(|&node| self.cells.find(first + Key::from(node))).collect()
        };
        self.types.iter().zip(nodes.iter().map(AsRef::as_ref)).map(find).collect()
    }

    /// Takes note of a batch that was `found` so. `store(cells, slot, node_type, position)` is
    /// called for each row that is admitted.
    pub(super) fn update(
        &mut self,
        nodes: &[impl AsRef<[u32]>],
        found: &[Vec<Slot>],
        access: Access,
        mut store: impl FnMut(&Cells, Slot, usize, usize),
    ) -> Hits {
        let Self { types, cells, policy } = self;
        let held = || found.iter().flatten().filter(|&&slot| slot != NONE);
        let hits = held().count() as u64;
        let misses = found.iter().map(Vec::len).sum::<usize>() as u64 - hits;

        let count = cells.count();
        let fitting =
            found.iter().enumerate().filter(|&(node_type, _)| types[node_type].1 <= count);
        let candidates = fitting.flat_map(|(node_type, slots)| {
            let missing = slots.iter().enumerate().filter(|&(_, &slot)| slot == NONE);
            missing.map(move |(position, _)| (node_type, position))
        });
        let key_at = |node_type: usize, position: usize| {
            types[node_type].0 + Key::from(nodes[node_type].as_ref()[position])
        };
        match policy {
            Policy::Classic(classic) => {
                held().for_each(|&slot| classic.hit(slot));
                for (node_type, position) in candidates {
                    let (key, size) = (key_at(node_type, position), types[node_type].1);
                    if cells.find(key) != NONE {
                        continue; // The batch repeats it.
                    }
                    classic.expect(key);
                    while cells.free() < size {
                        cells.release(classic.evict(cells));
                    }
                    let slot = cells.take(key, size);
                    classic.insert(slot, size);
                    store(cells, slot, node_type, position);
                }
            }
            Policy::Lookahead(lookahead) => {
                lookahead.pass(&marks(lookahead, types, nodes), access);
                let rank = |(node_type, position)| {
                    let rank = lookahead.rank(lookahead.mark_of(key_at(node_type, position)));
                    (rank as u32, node_type as u32, position)
                };
                // The best go first, so that none is copied in only to be evicted by another.
                let mut candidates: Vec<_> = candidates.map(rank).collect();
                candidates.sort_by_key(|&(rank, ..)| rank);
                'admit: for (rank, node_type, position) in candidates {
                    let (rank, node_type) = (rank as usize, node_type as usize);
                    let (key, size) = (key_at(node_type, position), types[node_type].1);
                    if cells.find(key) != NONE {
                        continue;
                    }
                    while cells.free() < size {
                        let Some(victim) = lookahead.evict_worse_than(rank) else { break 'admit };
                        cells.release(victim);
                    }
                    let slot = cells.take(key, size);
                    lookahead.insert(slot, lookahead.mark_of(key), rank);
                    store(cells, slot, node_type, position);
                }
            }
        }
        Hits { hits, misses }
    }
}

fn cells_for_all(shapes: &[Shape]) -> u64 {
    shapes.iter().map(|it| it.rows.saturating_mul(it.size as u64)).fold(0, u64::saturating_add)
}

fn marks(lookahead: &Lookahead, types: &[(Key, usize)], nodes: &[impl AsRef<[u32]>]) -> Vec<u32> {
    let cached = || types.iter().zip(nodes).filter(|((_, size), _)| *size > 0);
    let mut marks = Vec::with_capacity(cached().map(|(_, nodes)| nodes.as_ref().len()).sum());
    for ((first, _), nodes) in cached() {
        marks.extend(nodes.as_ref().iter().map(|&node| lookahead.mark_of(first + Key::from(node))));
    }
    marks
}
