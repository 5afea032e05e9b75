//! One hop over one relation: count the picks, lay them out, fill them in parallel.

use graphmill_base::{Key, Purpose, prefetch};
use graphmill_dataset::{Graph, Relation};
use rayon::prelude::*;

use crate::{Edges, Error, ListedEdges, listed, weighted};

/// Nodes whose picks are requested together before any is read.
const GROUP: usize = 64;
/// The smallest piece of a frontier that is worth a task.
const NODES_PER_TASK: usize = 2048;
const OFFSETS_AHEAD: usize = 16;
/// The most edges of one relation in one block.
pub const MAX_EDGES: u64 = 1 << 31;

/// How many neighbours a node hears from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fanout {
    /// Every one.
    All,
    /// At most this many, drawn without replacement.
    AtMost(u32),
}

impl Fanout {
    /// The number of picks among `degree` neighbours.
    #[inline]
    pub fn picks(self, degree: usize) -> usize {
        match self {
            Self::All => degree,
            Self::AtMost(most) => degree.min(most as usize),
        }
    }
}

/// The randomness of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// The purpose and the seed.
    pub key: Key,
    /// The batch's number within the whole run.
    pub step: u64,
}

impl Draw {
    /// For a sample that takes every neighbour, and so leaves nothing to chance.
    pub fn unused() -> Self {
        Self { key: Key::new(Purpose::Validate, 0), step: 0 }
    }
}

/// One relation at one hop of one batch.
#[derive(Clone, Copy, Debug)]
pub struct Hop<'a> {
    /// The batch's randomness.
    pub draw: Draw,
    /// Hops from the seed nodes, from 0.
    pub depth: usize,
    /// The relation's number.
    pub relation_id: usize,
    /// The relation.
    pub relation: &'a Relation<'a>,
    /// The number of nodes of the relation's source type.
    pub source_count: u32,
    /// Picks per node.
    pub fanout: Fanout,
}

impl Hop<'_> {
    /// What keys the draws of its nodes. The relation fixes their type, so that needs no part of its own.
    pub(crate) fn key(&self) -> Key {
        self.draw.key.with(self.draw.step).with(self.depth as u64).with(self.relation_id as u64)
    }
}

/// A way of choosing neighbours.
pub trait Sampler: Sync {
    /// The in-edges picked for each node of `frontier`, in the order of its neighbour list.
    /// The sources are node ids, not yet positions in a block.
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error>;

    /// A whole hop: each relation's edges into `frontiers`, a list per node type.
    fn expand_all(&self, hops: &[Hop<'_>], frontiers: &[Vec<u32>]) -> Result<Vec<Edges>, Error> {
        hops.iter().map(|hop| self.expand(hop, &frontiers[hop.relation.destination])).collect()
    }

    /// The same picks, without the nodes that have no neighbour in a relation. There is a hop for
    /// each relation of `graph`.
    fn expand_listed(
        &self,
        graph: &Graph<'_>,
        hops: &[Hop<'_>],
        frontiers: &[Vec<u32>],
    ) -> Result<Vec<ListedEdges>, Error> {
        listed::expand(self, graph, hops, frontiers)
    }

    /// The in-degree of each of `nodes` in the whole graph: as stored, and without self-loops.
    fn degrees(
        &self,
        relation_id: usize,
        relation: &Relation<'_>,
        nodes: &[u32],
    ) -> Result<Vec<[u32; 2]>, Error> {
        let degrees = map_lists(relation, nodes, |node, list| {
            let loops = || {
                let first = list.partition_point(|&source| source < node);
                list[first..].iter().take_while(|&&source| source == node).count()
            };
            let loops = if relation.has_self_loops { loops() } else { 0 };
            [list.len() as u32, (list.len() - loops) as u32]
        });
        degrees.ok_or(Error::Damaged { relation: relation_id })
    }
}

/// Applies `describe` to each node and its neighbour list, or gives `None` if a list is damaged.
fn map_lists<'a, T: Send + Clone + Default>(
    relation: &Relation<'a>,
    nodes: &[u32],
    describe: impl Fn(u32, &'a [u32]) -> T + Sync,
) -> Option<Vec<T>> {
    let mut results = vec![T::default(); nodes.len()];
    let pieces = results.par_chunks_mut(NODES_PER_TASK).zip(nodes.par_chunks(NODES_PER_TASK));
    pieces.try_for_each(|(results, nodes)| {
        for (at, result) in results.iter_mut().enumerate() {
            if let Some(coming) = nodes.get(at + OFFSETS_AHEAD).and_then(|&it| relation.row(it)) {
                relation.lists.prefetch(coming);
            }
            *result = describe(nodes[at], relation.neighbors(nodes[at])?);
        }
        Some(())
    })?;
    Some(results)
}

/// Expands `frontier`. `choose(scratch, node, list, positions)` is called for each node that has
/// more neighbours than picks, and writes ascending positions in its list.
pub(crate) fn expand_with<S: Default>(
    hop: &Hop<'_>,
    frontier: &[u32],
    reads_whole_list: bool,
    choose: impl Fn(&mut S, u32, &[u32], &mut [u32]) + Sync,
) -> Result<Edges, Error> {
    if hop.fanout == Fanout::AtMost(0) {
        return Ok(Edges::none_into(frontier.len()));
    }
    if hop.relation.lists.stored_weights().is_some() {
        return weighted::expand_by(hop, frontier, |scratch, node, list, picks| {
            picks.equally_likely(list, hop.fanout, |positions| {
                choose(scratch, node, list.sources, positions)
            });
        });
    }
    let damaged = || Error::Damaged { relation: hop.relation_id };
    let lists = map_lists(hop.relation, frontier, |_, list| list).ok_or_else(damaged)?;

    let mut offsets = Vec::with_capacity(frontier.len() + 1);
    let mut edges = 0;
    offsets.push(0);
    for list in &lists {
        edges += hop.fanout.picks(list.len()) as u64;
        if edges > MAX_EDGES || list.len() > u32::MAX as usize {
            return Err(Error::TooManyEdges);
        }
        offsets.push(edges as u32);
    }

    let mut sources = vec![0; edges as usize];
    let mut rest = sources.as_mut_slice();
    let mut groups = Vec::with_capacity(frontier.len().div_ceil(GROUP));
    for start in (0..frontier.len()).step_by(GROUP) {
        let end = (start + GROUP).min(frontier.len());
        let (picks, later) = rest.split_at_mut((offsets[end] - offsets[start]) as usize);
        groups.push((start..end, picks));
        rest = later;
    }

    let groups = groups.into_par_iter().with_min_len(NODES_PER_TASK / GROUP / 8);
    groups.try_for_each_init(S::default, |scratch, (nodes, picks)| {
        let base = offsets[nodes.start];
        let span = |at: usize| (offsets[at] - base) as usize..(offsets[at + 1] - base) as usize;
        for at in nodes.clone() {
            let (list, positions) = (lists[at], &mut picks[span(at)]);
            if reads_whole_list {
                graphmill_base::prefetch_all(lists.get(at + 2).copied().unwrap_or_default());
            }
            if positions.len() == list.len() {
                graphmill_base::prefetch_all(list);
            } else if !positions.is_empty() {
                choose(scratch, frontier[at], list, positions);
                positions.iter().for_each(|&position| prefetch(list, position as usize));
            }
        }
        for at in nodes {
            let (list, picks) = (lists[at], &mut picks[span(at)]);
            if picks.len() == list.len() {
                picks.copy_from_slice(list);
            } else {
                picks.iter_mut().for_each(|pick| *pick = list[*pick as usize]);
            }
        }
        let in_range = picks.iter().max().is_none_or(|&source| source < hop.source_count);
        if in_range { Ok(()) } else { Err(damaged()) }
    })?;
    Ok(Edges::new(offsets, sources))
}
