//! Sampling as PyG does it: one subgraph for all layers, in which each node is expanded once.

mod picks;

use foldhash::HashMap;
use graphmill_base::Key;
use graphmill_sample::{Fanout, IdMap, Seeds};

use self::picks::{Expansion, Picks};
use crate::arrays::buffer::Pool;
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

/// The nodes of one type, numbered as they are first seen.
#[derive(Default)]
struct Numbering {
    nodes: Vec<u32>,
    shared: IdMap,
    /// These two are for disjoint subgraphs, where a node counts once per seed node.
    owners: Vec<u32>,
    owned: HashMap<(u32, u32), u32>,
    /// The number of nodes after the seed nodes, and after each hop.
    totals: Vec<usize>,
}

impl Numbering {
    /// In a disjoint subgraph, each of `seeds` owns itself, under a number from `first_owner` on.
    fn restart(&mut self, seeds: &[u32], first_owner: Option<u32>) {
        self.nodes.clear();
        self.nodes.extend(seeds);
        self.owners.clear();
        self.owned.clear();
        if let Some(first_owner) = first_owner {
            for (position, &node) in (0..).zip(seeds) {
                let owner = first_owner + position;
                self.owners.push(owner);
                self.owned.insert((owner, node), position);
            }
        }
        self.totals = vec![0, seeds.len()];
    }

    fn position(&mut self, owner: u32, node: u32) -> u32 {
        *self.owned.entry((owner, node)).or_insert_with(|| {
            self.owners.push(owner);
            self.nodes.push(node);
            self.nodes.len() as u32 - 1
        })
    }
}

/// Draws the subgraphs of batches, and keeps its memory from one to the next.
pub(crate) struct SubgraphBuilder<'a> {
    topology: &'a Topology,
    relations: Vec<Adjacency<'a>>,
    options: SubgraphOptions,
    types: Vec<Numbering>,
}

impl<'a> SubgraphBuilder<'a> {
    pub fn new(topology: &'a Topology, options: SubgraphOptions) -> Self {
        let types = topology.node_counts.iter().map(|_| Numbering::default()).collect();
        Self { topology, relations: topology.relations(), options, types }
    }

    pub fn sample(
        &mut self,
        seeds: &Seeds,
        fanouts: &[Vec<Fanout>],
        key: Key,
        pool: &Pool,
    ) -> Result<Sample> {
        let mut earlier_seeds = 0;
        for (node_type, numbering) in self.types.iter_mut().enumerate() {
            let nodes = seeds.nodes(node_type);
            numbering.restart(nodes, self.options.disjoint.then_some(earlier_seeds));
            earlier_seeds += nodes.len() as u32;
        }
        let mut edges: Vec<Vec<Picks>> = self.relations.iter().map(|_| Vec::new()).collect();
        let mut edges_per_hop = vec![Vec::new(); edges.len()];
        for (hop, fanouts) in fanouts.iter().enumerate() {
            let mut found = Vec::new();
            for (id, &fanout) in fanouts.iter().enumerate() {
                let totals = &self.types[self.relations[id].destination].totals;
                let expansion =
                    self.expansion(id, fanout, key.with(hop as u64).with(id as u64), seeds.times());
                found.push(
                    expansion
                        .run(totals[hop]..totals[hop + 1])
                        .map_err(|it| self.topology.explain(it))?,
                );
            }
            self.number(&mut found);
            for (id, picks) in found.into_iter().enumerate() {
                edges_per_hop[id].push(picks.iter().map(|it| it.ids.len()).sum());
                edges[id].extend(picks);
            }
        }
        if self.options.induced {
            edges = self.induced_edges(key)?;
        }

        let edge_index = |picks: &Vec<Picks>| {
            let sources = picks.iter().map(|it| &it.sources[..]);
            pool.indices(sources.chain(picks.iter().map(|it| &it.destinations[..])))
        };
        let per_type = |list: fn(&Numbering) -> &[u32]| -> Result<_> {
            self.types.iter().map(|it| pool.indices([list(it)].into_iter())).collect()
        };
        Ok(Sample {
            nodes: per_type(|it| &it.nodes)?,
            owners: per_type(|it| &it.owners)?,
            nodes_per_hop: self
                .types
                .iter()
                .map(|it| it.totals.windows(2).map(|it| it[1] - it[0]).collect())
                .collect(),
            edge_index: edges.iter().map(edge_index).collect::<Result<_>>()?,
            edge_ids: edges
                .iter()
                .map(|it| pool.indices(it.iter().map(|it| &it.ids[..])))
                .collect::<Result<_>>()?,
            edges_per_hop,
        })
    }

    fn expansion<'b>(
        &'b self,
        relation_id: usize,
        fanout: Fanout,
        key: Key,
        seed_times: &'b [i64],
    ) -> Expansion<'b> {
        let relation = self.relations[relation_id];
        let Numbering { nodes, owners, .. } = &self.types[relation.destination];
        let source_count = self.topology.node_counts[relation.source];
        Expansion {
            relation_id,
            relation,
            source_count,
            fanout,
            options: self.options,
            key,
            nodes,
            owners,
            seed_times,
        }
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

    fn induced_edges(&mut self, key: Key) -> Result<Vec<Vec<Picks>>> {
        for (Numbering { nodes, shared, .. }, &count) in
            self.types.iter_mut().zip(&self.topology.node_counts)
        {
            shared.reset(nodes, 0, count);
        }
        let edges_of = |(id, relation): (usize, &Adjacency<'_>)| {
            let all = self
                .expansion(id, Fanout::All, key, &[])
                .run(0..self.types[relation.destination].nodes.len());
            let mut kept = Picks::default();
            for picks in all.map_err(|error| self.topology.explain(error))? {
                for ((source, destination), id) in
                    picks.sources.into_iter().zip(picks.destinations).zip(picks.ids)
                {
                    if let Some(position) = self.types[relation.source].shared.position(source) {
                        kept.sources.push(position);
                        kept.destinations.push(destination);
                        kept.ids.push(id);
                    }
                }
            }
            Ok(vec![kept])
        };
        self.relations.iter().enumerate().map(edges_of).collect()
    }
}
