//! Edge lists in any order, checked and sorted by destination in memory.

use graphmill_base::Monitor;
use graphmill_dataset::Csc;
use rayon::prelude::*;

use super::Adjacency;
use crate::arrays::error::{Error, Result};

/// Each sorting task reads all edges and places those of its own destinations, so more than a few
/// would only compete for the memory bus.
const MAX_SORTING_TASKS: usize = 8;

/// Node ids as the user holds them.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
    U32(&'a [u32]),
}

impl Indices<'_> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::I32(ids) => ids.len(),
            Self::I64(ids) => ids.len(),
            Self::U32(ids) => ids.len(),
        }
    }

    #[inline(always)]
    fn at(self, at: usize) -> i64 {
        match self {
            Self::I32(ids) => ids[at].into(),
            Self::I64(ids) => ids[at],
            Self::U32(ids) => ids[at].into(),
        }
    }
}

/// The edges of one relation, in any order.
#[derive(Clone, Copy)]
pub struct EdgeList<'a> {
    /// What messages call it.
    pub name: &'a str,
    /// The source's node type, and the destination's.
    pub types: [usize; 2],
    /// Each edge's source, and its destination.
    pub ends: [Indices<'a>; 2],
    /// How likely each is to be drawn. An edge of weight zero is as if absent.
    pub weights: Option<&'a [f64]>,
    /// When each appeared.
    pub times: Option<&'a [i64]>,
}

/// In-edges by destination; within one, by time if there are times, and else in the user's order.
pub(super) struct Sorted {
    types: [usize; 2],
    offsets: Vec<u64>,
    sources: Vec<u32>,
    ids: Vec<u32>,
    weights: Option<Vec<f64>>,
    times: Option<Vec<i64>>,
}

fn check(list: &EdgeList<'_>, counts: [u32; 2]) -> Result<(), String> {
    let edges = list.ends[0].len();
    if u32::try_from(edges).is_err() {
        return Err(format!(
            "{edges} edges is over the limit of 2^32 in memory; import them as a data set"
        ));
    }
    let lengths =
        [Some(list.ends[1].len()), list.weights.map(<[f64]>::len), list.times.map(<[i64]>::len)];
    if let Some(found) = lengths.into_iter().flatten().find(|&length| length != edges) {
        return Err(format!("{found} weights or times for {edges} edges"));
    }
    for (ids, count) in list.ends.into_iter().zip(counts) {
        if let Some(edge) =
            (0..edges).into_par_iter().find_first(|&at| ids.at(at) as u64 >= count.into())
        {
            let (id, last) = (ids.at(edge), i64::from(count) - 1);
            return Err(format!(
                "node {id} of edge {edge} is out of range: there are {count} nodes, with ids from 0 to {last}"
            ));
        }
    }
    match list
        .weights
        .unwrap_or_default()
        .iter()
        .enumerate()
        .find(|(_, it)| !(0.0..f64::INFINITY).contains(*it))
    {
        Some((edge, weight)) => Err(format!(
            "the weight of edge {edge} is {weight}; weights must be finite and not negative"
        )),
        None => Ok(()),
    }
}

/// Receives edges as pairs of a destination and a place in the user's list.
type Visitor<'a> = &'a mut dyn FnMut(&[(u32, u32)]);

impl Sorted {
    /// Checks and sorts a copy of `list`, in a graph with these counts of nodes.
    pub fn new(list: &EdgeList<'_>, node_counts: &[u32], monitor: Monitor<'_>) -> Result<Self> {
        let counts = list.types.map(|it| node_counts[it]);
        check(list, counts)
            .map_err(|problem| Error::Invalid(format!("{}: {problem}", list.name)))?;
        Self::of_checked(list, counts[1] as usize, monitor)
    }

    pub fn adjacency(&self) -> Adjacency<'_> {
        Adjacency {
            source: self.types[0],
            destination: self.types[1],
            lists: Csc { offsets: &self.offsets, sources: &self.sources }.into(),
            ids: Some(&self.ids),
            weights: self.weights.as_deref(),
            times: self.times.as_deref(),
        }
    }

    fn of_checked(list: &EdgeList<'_>, nodes: usize, monitor: Monitor<'_>) -> Result<Self> {
        const EDGES_PER_CHECK: usize = 1 << 22;
        let ([from, to], edges) = (list.ends, list.ends[0].len());
        let step = nodes.div_ceil(rayon::current_num_threads().min(MAX_SORTING_TASKS)).max(1);
        // Visits the edges into the destinations of one task, each counted from that task's first.
        let scan = |task: usize, visit: Visitor<'_>| -> Result<()> {
            let mut own = vec![(0, 0); EDGES_PER_CHECK.min(edges)];
            for first in (0..edges).step_by(EDGES_PER_CHECK) {
                monitor.advance("sorting edges", first as u64, edges as u64)?;
                let mut found = 0;
                for edge in first..edges.min(first + EDGES_PER_CHECK) {
                    let node = (to.at(edge) as usize).wrapping_sub(task * step);
                    own[found] = (node as u32, edge as u32);
                    found +=
                        usize::from(node < step && list.weights.is_none_or(|it| it[edge] > 0.0));
                }
                visit(&own[..found]);
            }
            Ok(())
        };

        let mut offsets = vec![0_u64; nodes + 1];
        offsets[1..].par_chunks_mut(step).enumerate().try_for_each(|(task, counts)| {
            scan(task, &mut |own| own.iter().for_each(|&(node, _)| counts[node as usize] += 1))
        })?;
        (0..nodes).for_each(|node| offsets[node + 1] += offsets[node]);

        let (mut ids, mut tasks) = (vec![0_u32; offsets[nodes] as usize], Vec::new());
        let mut rest = ids.as_mut_slice();
        for first in (0..nodes).step_by(step) {
            let bounds = &offsets[first..=nodes.min(first + step)];
            let (own, later) = rest.split_at_mut((bounds[bounds.len() - 1] - bounds[0]) as usize);
            tasks.push((bounds, own));
            rest = later;
        }
        tasks.into_par_iter().enumerate().try_for_each(|(task, (bounds, ids))| -> Result<()> {
            let starts = || bounds.iter().map(|start| (start - bounds[0]) as u32);
            let mut next: Vec<u32> = starts().collect();
            scan(task, &mut |own| {
                for &(node, edge) in own {
                    ids[next[node as usize] as usize] = edge;
                    next[node as usize] += 1;
                }
            })?;
            if let Some(times) = list.times {
                for (start, end) in starts().zip(starts().skip(1)) {
                    ids[start as usize..end as usize].sort_by_key(|&edge| times[edge as usize]);
                }
            }
            Ok(())
        })?;

        fn permuted<T: Send>(ids: &[u32], value: impl Fn(usize) -> T + Sync) -> Vec<T> {
            ids.par_iter().map(|&edge| value(edge as usize)).collect()
        }
        Ok(Self {
            types: list.types,
            offsets,
            sources: permuted(&ids, |edge| from.at(edge) as u32),
            weights: list.weights.map(|weights| permuted(&ids, |edge| weights[edge])),
            times: list.times.map(|times| permuted(&ids, |edge| times[edge])),
            ids,
        })
    }
}
