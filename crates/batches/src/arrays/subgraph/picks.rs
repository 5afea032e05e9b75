//! One hop of a subgraph over one relation: uniform, weighted or bounded in time, with or without
//! replacement.

use std::ops::Range;

use graphmill_base::{Key, prefetch};
use graphmill_sample::{Error, Fanout, MAX_EDGES, choose_uniformly};
use rayon::prelude::*;

use crate::arrays::SubgraphOptions;
use crate::arrays::topology::Adjacency;

const NODES_PER_TASK: usize = 512;
const AHEAD: usize = 32;

/// The edges picked for some consecutive nodes of a frontier.
#[derive(Default)]
pub(crate) struct Picks {
    /// Node ids, until they are relabelled.
    pub sources: Vec<u32>,
    /// Positions among the nodes of the destination's type.
    pub destinations: Vec<u32>,
    pub ids: Vec<i64>,
}

pub(crate) struct Expansion<'a> {
    pub relation_id: usize,
    pub relation: Adjacency<'a>,
    pub source_count: u32,
    pub fanout: Fanout,
    pub options: SubgraphOptions,
    pub key: Key,
    /// Whether a node's draws go by its seed node's time, and not by that node's place in the batch.
    pub keys_by_time: bool,
    /// The nodes of the destination's type so far.
    pub nodes: &'a [u32],
    /// In a disjoint subgraph, the seed node that each belongs to.
    pub owners: &'a [u32],
    /// In temporal sampling, the time of each seed node.
    pub seed_times: &'a [i64],
}

#[derive(Default)]
struct Scratch {
    marks: Vec<u64>,
    chosen: Vec<u32>,
    ranked: Vec<(f64, u32)>,
}

/// With replacement, the fan-out alone sets the size, so a wrong one must not abort the process.
fn reserve<T>(list: &mut Vec<T>, count: usize) -> Result<(), Error> {
    list.try_reserve_exact(count.saturating_sub(list.len())).map_err(|_| Error::TooManyEdges)
}

impl Expansion<'_> {
    /// Picks for the nodes at the positions `frontier`, in order.
    pub fn run(&self, frontier: Range<usize>) -> Result<Vec<Picks>, Error> {
        let tasks = frontier.into_par_iter().fold_chunks_with(
            NODES_PER_TASK,
            Vec::new(),
            |mut lists, at| {
                if let Some(&coming) = self.nodes.get(at + AHEAD) {
                    self.relation.lists.prefetch(coming);
                }
                lists.push(self.candidates(at).map(|list| (at, list)));
                lists
            },
        );
        let tasks: Option<Vec<Vec<_>>> = tasks.map(|lists| lists.into_iter().collect()).collect();
        let tasks = tasks.ok_or(self.damaged())?;
        let counts = tasks.iter().flatten().map(|(_, list)| self.count(list.len()) as u64);
        if counts.fold(0, u64::saturating_add) > MAX_EDGES {
            return Err(Error::TooManyEdges);
        }
        tasks
            .par_iter()
            .map_init(Scratch::default, |scratch, lists| self.pick(lists, scratch))
            .collect()
    }

    fn damaged(&self) -> Error {
        Error::Damaged { relation: self.relation_id }
    }

    /// The edges that the node at position `at` may pick from.
    fn candidates(&self, at: usize) -> Option<Range<usize>> {
        let Adjacency { lists, times, .. } = self.relation;
        let mut list = lists.span(self.nodes[at]).filter(|it| u32::try_from(it.len()).is_ok())?;
        if let Some(times) = times {
            let now = self.seed_times[self.owners[at] as usize];
            list.end = list.start + times[list.clone()].partition_point(|&time| time <= now);
            if self.options.latest {
                list.start = list.end - self.fanout.picks(list.len());
            }
        }
        Some(list)
    }

    fn draws_with_replacement(&self) -> Option<usize> {
        match self.fanout {
            Fanout::AtMost(draws) if self.options.replace => Some(draws as usize),
            _ => None,
        }
    }

    fn count(&self, candidates: usize) -> usize {
        self.draws_with_replacement()
            .filter(|_| candidates > 0)
            .unwrap_or(self.fanout.picks(candidates))
    }

    fn pick(&self, lists: &[(usize, Range<usize>)], scratch: &mut Scratch) -> Result<Picks, Error> {
        let total = lists.iter().map(|(_, list)| self.count(list.len())).sum();
        let mut picks = Picks::default();
        let mut places = Vec::new();
        reserve(&mut places, total)?;
        reserve(&mut picks.sources, total)?;
        reserve(&mut picks.destinations, total)?;
        reserve(&mut picks.ids, total)?;
        for (at, list) in lists {
            let count = self.count(list.len());
            picks.destinations.extend(std::iter::repeat_n(*at as u32, count));
            if count == list.len() && self.draws_with_replacement().is_none() {
                places.extend(list.clone());
            } else if count > 0 {
                reserve(&mut scratch.chosen, count)?;
                scratch.chosen.resize(count, 0);
                self.choose(self.key_of(*at), list.clone(), scratch);
                places.extend(scratch.chosen.iter().map(|&chosen| list.start + chosen as usize));
            }
        }

        let Adjacency { lists, ids, .. } = self.relation;
        let sources = lists.stored_sources();
        for (at, &place) in places.iter().enumerate() {
            if let Some(&coming) = places.get(at + AHEAD) {
                prefetch(sources, coming);
                prefetch(ids.unwrap_or_default(), coming);
            }
            picks.sources.push(sources[place]);
            picks.ids.push(ids.map_or(place as i64, |ids| ids[place].into()));
        }
        let is_sound = picks.sources.iter().max().is_none_or(|&source| source < self.source_count);
        if is_sound { Ok(picks) } else { Err(self.damaged()) }
    }

    /// The trees of a disjoint subgraph are independent, even where they meet one node.
    fn key_of(&self, at: usize) -> Key {
        let node = u64::from(self.nodes[at]);
        let owner = self.owners.get(at).copied().unwrap_or_default();
        match self.keys_by_time {
            true => self.key.with(self.seed_times[owner as usize] as u64).with(node),
            false => self.key.with(u64::from(owner) << 32 | node),
        }
    }

    /// Fills `scratch.chosen` with positions in `list`.
    fn choose(
        &self,
        key: Key,
        list: Range<usize>,
        Scratch { marks, chosen, ranked }: &mut Scratch,
    ) {
        let length = list.len() as u32;
        let unit = |draw: u32| key.with(draw.into()).fraction();
        let draws = (0..).zip(chosen.iter_mut());
        ranked.clear();
        match (self.relation.weights.map(|it| &it[list]), self.options.replace) {
            (None, false) => choose_uniformly(key, length, marks, chosen),
            (None, true) => {
                draws.for_each(|(draw, it)| *it = key.with(draw.into()).below(length.into()) as u32)
            }
            // The first to arrive among exponential clocks (Efraimidis and Spirakis, 2006).
            (Some(weights), false) => {
                ranked.extend((0..).zip(weights).map(|(at, weight)| (-unit(at).ln() / weight, at)));
                ranked.select_nth_unstable_by(chosen.len() - 1, |a, b| a.0.total_cmp(&b.0));
                chosen.iter_mut().zip(ranked).for_each(|(chosen, ranked)| *chosen = ranked.1);
                chosen.sort_unstable();
            }
            (Some(weights), true) => {
                let mut total = 0.0;
                for (at, weight) in (0..).zip(weights) {
                    total += weight;
                    ranked.push((total, at));
                }
                draws.for_each(|(draw, it)| {
                    let target = unit(draw) * total;
                    *it = ranked.partition_point(|ranked| ranked.0 < target) as u32;
                });
            }
        }
    }
}
