//! Sampling as PyG does it: one subgraph for all layers, in which each node is expanded once.

mod from_owners;
mod numbering;
mod picks;
mod timed_blocks;

use std::ops::Range;

use graphmill_base::{Buffer, Key};
use graphmill_sample::{Draw, Fanout, Seeds};

use self::numbering::Numbering;
use self::picks::{Expansion, Picks};
use crate::arrays::buffer::Pool;
use crate::arrays::loader::SampledGraph;
use crate::arrays::topology::Adjacency;
use crate::arrays::{Result, Sample, Topology};

/// The variants of PyG's sampling. Weights and times are part of the [`Topology`].
#[derive(Clone, Copy, Debug, Default)]
pub struct SubgraphOptions {
    /// Draw exactly the fan-out, with replacement.
    pub replace: bool,
    /// Give each seed node a subgraph of its own. Temporal sampling needs that.
    pub disjoint: bool,
    /// Of the edges that are early enough, take the latest rather than any.
    pub latest: bool,
    /// Keep every edge between the sampled nodes, and not only those that were drawn.
    pub induced: bool,
}

/// Draws the subgraphs of batches, and keeps its memory from one to the next.
pub(crate) struct SubgraphBuilder<'a> {
    topology: &'a Topology,
    relations: Vec<Adjacency<'a>>,
    options: SubgraphOptions,
    /// On parts, what asks the owners of the nodes for their neighbours.
    owners: Option<&'a SampledGraph<'a>>,
    types: Vec<Numbering>,
}

/// One hop of one batch, over all relations.
#[derive(Clone, Copy)]
struct Step<'a> {
    draw: Draw,
    /// Hops from the seed nodes, from 0.
    depth: usize,
    /// Per relation.
    fanouts: &'a [Fanout],
    /// Whether it picks for all nodes so far, or only for those that the hop before has found.
    is_afresh: bool,
    /// As in PyG, a subgraph depends on its whole batch, and so on the rank. Blocks have none.
    rank: Option<usize>,
    seed_times: &'a [i64],
}

impl Step<'_> {
    /// The positions of the nodes of one type that it picks for.
    fn frontier(&self, nodes: &Numbering) -> Range<usize> {
        let first = if self.is_afresh { 0 } else { nodes.totals[self.depth] };
        first..nodes.totals[self.depth + 1]
    }

    fn key(&self, relation: usize) -> Key {
        let key = self.draw.key.with(self.draw.step);
        let key = self.rank.map_or(key, |rank| key.with(rank as u64));
        key.with(self.depth as u64).with(relation as u64)
    }
}

/// The positions of all sources of `picks`, and then those of all destinations.
fn edge_index(picks: &[Picks], pool: &Pool) -> Result<Buffer> {
    let sources = picks.iter().map(|it| &it.sources[..]);
    pool.indices(sources.chain(picks.iter().map(|it| &it.destinations[..])))
}

impl<'a> SubgraphBuilder<'a> {
    pub(in crate::arrays) fn new(
        topology: &'a Topology,
        options: SubgraphOptions,
        owners: Option<&'a SampledGraph<'a>>,
    ) -> Self {
        let types = topology.node_counts.iter().map(|_| Numbering::default()).collect();
        Self { topology, relations: topology.relations(), options, owners, types }
    }

    pub fn sample(
        &mut self,
        seeds: &Seeds,
        fanouts: &[Vec<Fanout>],
        draw: Draw,
        rank: usize,
        pool: &Pool,
    ) -> Result<Sample> {
        let owner_count = if self.options.disjoint { u32::MAX } else { 0 };
        self.restart(seeds, 0..owner_count);
        let first = Step {
            draw,
            depth: 0,
            fanouts: &[],
            is_afresh: false,
            rank: Some(rank),
            seed_times: seeds.times(),
        };
        let mut edges: Vec<Vec<Picks>> = self.relations.iter().map(|_| Vec::new()).collect();
        let mut edges_per_hop = vec![Vec::new(); edges.len()];
        for (depth, fanouts) in fanouts.iter().enumerate() {
            let mut found = self.pick(Step { depth, fanouts, ..first })?;
            self.number(&mut found);
            for (id, picks) in found.into_iter().enumerate() {
                edges_per_hop[id].push(picks.iter().map(|it| it.sources.len()).sum());
                edges[id].extend(picks);
            }
        }
        if self.options.induced {
            edges = self.induced_edges(Step { depth: fanouts.len(), ..first })?;
        }

        let counts = |it: &Numbering| it.totals.windows(2).map(|it| it[1] - it[0]).collect();
        let ids = |picks: &Vec<Picks>| pool.indices(picks.iter().map(|it| &it.ids[..]));
        Ok(Sample {
            nodes: self.types.iter().map(|it| pool.list(&it.nodes)).collect::<Result<_>>()?,
            owners: self.types.iter().map(|it| pool.list(&it.owners)).collect::<Result<_>>()?,
            nodes_per_hop: self.types.iter().map(counts).collect(),
            edge_index: edges.iter().map(|it| edge_index(it, pool)).collect::<Result<_>>()?,
            edge_ids: edges.iter().map(ids).collect::<Result<_>>()?,
            edges_per_hop,
            ..Sample::default()
        })
    }

    /// Begins with `seeds`, which take their `owners` in turn, type after type.
    fn restart(&mut self, seeds: &Seeds, mut owners: impl Iterator<Item = u32>) {
        for (node_type, numbering) in self.types.iter_mut().enumerate() {
            numbering.restart(seeds.nodes(node_type), &mut owners);
        }
    }

    /// Per relation, the edges that `step` picks. Their sources are still node ids.
    fn pick(&self, step: Step<'_>) -> Result<Vec<Vec<Picks>>> {
        let pick_here = |(relation_id, &relation): (usize, &Adjacency<'_>)| {
            let numbering = &self.types[relation.destination];
            let expansion = Expansion {
                relation_id,
                relation,
                source_count: self.topology.node_counts[relation.source],
                fanout: step.fanouts[relation_id],
                options: self.options,
                key: step.key(relation_id),
                keys_by_time: step.rank.is_none(),
                nodes: &numbering.nodes,
                owners: &numbering.owners,
                seed_times: step.seed_times,
            };
            expansion.run(step.frontier(numbering))
        };
        let picked = match self.owners {
            Some(owners) => from_owners::pick(owners, step, &self.types),
            None => self.relations.iter().enumerate().map(pick_here).collect(),
        };
        picked.map_err(|error| self.topology.explain(error))
    }

    /// Turns the sources of one hop, `found[relation]`, into positions.
    fn number(&mut self, found: &mut [Vec<Picks>]) {
        for node_type in 0..self.types.len() {
            let outgoing =
                found.iter_mut().zip(&self.relations).filter(|(_, it)| it.source == node_type);
            let lists: Vec<_> = outgoing
                .flat_map(|(picks, it)| picks.iter_mut().map(|picks| (picks, it.destination)))
                .collect();
            if self.options.disjoint {
                for (picks, destination_type) in lists {
                    for (source, &destination) in picks.sources.iter_mut().zip(&picks.destinations)
                    {
                        let owner = self.types[destination_type].owners[destination as usize];
                        *source = self.types[node_type].position(owner, *source);
                    }
                }
            } else if !lists.is_empty() {
                let Numbering { nodes, shared, .. } = &mut self.types[node_type];
                let total = lists.iter().map(|(picks, _)| picks.sources.len()).sum();
                shared.reset(nodes, total, self.topology.node_counts[node_type]);
                lists.into_iter().for_each(|(picks, _)| shared.relabel(&mut picks.sources, nodes));
            }
            let Numbering { nodes, totals, .. } = &mut self.types[node_type];
            totals.push(nodes.len());
        }
    }

    /// Every edge between the nodes so far, which are those before the hop `last`.
    fn induced_edges(&mut self, last: Step<'_>) -> Result<Vec<Vec<Picks>>> {
        for (Numbering { nodes, shared, .. }, &count) in
            self.types.iter_mut().zip(&self.topology.node_counts)
        {
            shared.reset(nodes, 0, count);
        }
        let fanouts = &vec![Fanout::All; self.relations.len()];
        let mut edges = self.pick(Step { fanouts, is_afresh: true, ..last })?;
        for (all, relation) in edges.iter_mut().zip(&self.relations) {
            let sampled = &self.types[relation.source].shared;
            for picks in all {
                let mut kept = Picks::default();
                for (at, &source) in picks.sources.iter().enumerate() {
                    if let Some(position) = sampled.position(source) {
                        kept.sources.push(position);
                        kept.destinations.push(picks.destinations[at]);
                        kept.ids.extend(picks.ids.get(at));
                    }
                }
                *picks = kept;
            }
        }
        Ok(edges)
    }
}
