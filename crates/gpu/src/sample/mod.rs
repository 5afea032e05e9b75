//! Sampling on the device, which yields the very blocks that [`BlockBuilder`] does.
//!
//! The host waits twice per hop, for the number of picks and for the number of new nodes. If the
//! graph lies on the host, it also reads each frontier.
//!
//! [`BlockBuilder`]: graphmill_sample::BlockBuilder

mod block;
mod hosted;
mod labor;
mod lists;
mod neighbor;
mod pick;
mod relabel;
mod resident;

use graphmill_dataset::Graph;
use graphmill_features::Hits;
use graphmill_sample::{Draw, Fanout, Hop, LaborSampler, MAX_EDGES, check_seed};

pub use self::block::SampledBlock;
pub use self::hosted::GraphCache;
use self::hosted::Hosted;
use self::lists::Neighborhoods;
use self::pick::Counted;
use self::relabel::Numbering;
use self::resident::Resident;
use crate::error::expect;
use crate::ops::Picks;
use crate::runtime::{Gpu, Words};
use crate::{Error, Index, Placement};

/// A way of choosing neighbours.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// As [`NeighborSampler`](graphmill_sample::NeighborSampler).
    Neighbor,
    /// As this sampler.
    Labor(LaborSampler),
}

enum Store<'a> {
    Resident(Vec<Resident>),
    Hosted(Hosted<'a>),
}

/// Draws the blocks of batches from one graph, on a GPU. Several threads may share it.
pub struct GpuSampler<'a> {
    gpu: &'a Gpu,
    graph: Graph<'a>,
    store: Store<'a>,
    method: Method,
    with_degrees: bool,
}

impl<'a> GpuSampler<'a> {
    /// Puts `graph` in its place. Blocks will carry degrees if `with_degrees` is set.
    pub fn new(
        gpu: &'a Gpu,
        graph: &Graph<'a>,
        placement: Placement,
        cache: Option<GraphCache>,
        method: Method,
        with_degrees: bool,
    ) -> Result<Self, Error> {
        if graph.relations.iter().any(|relation| relation.held.is_some()) {
            return Err(Error::Partitioned);
        }
        let store = match (placement, cache) {
            (Placement::Gpu, Some(_)) => {
                let (flag, placed_by) = ("--num-gpu-cached-edges", "--graph-on");
                return Err(Error::NeedlessCache { flag, placed_by });
            }
            (Placement::Gpu, None) => {
                let send = |(id, relation)| Resident::new(gpu, id, relation);
                Store::Resident(
                    graph.relations.iter().enumerate().map(send).collect::<Result<_, _>>()?,
                )
            }
            _ => Store::Hosted(Hosted::new(gpu, graph, placement, cache)?),
        };
        Ok(Self { gpu, graph: graph.clone(), store, method, with_degrees })
    }

    /// The device memory that `graph` takes under [`Placement::Gpu`].
    pub fn bytes_for(graph: &Graph<'_>) -> u64 {
        graph
            .relations
            .iter()
            .map(|it| 4 * (it.csc.offsets.len() + it.csc.sources.len()) as u64)
            .sum()
    }

    /// How many neighbour lists the cache had and lacked since the last call.
    pub fn take_hits(&self) -> Hits {
        match &self.store {
            Store::Resident(_) => Hits::default(),
            Store::Hosted(hosted) => hosted.take_hits(),
        }
    }

    /// As [`BlockBuilder::sample`](graphmill_sample::BlockBuilder::sample).
    pub fn sample(
        &self,
        seed_type: usize,
        seeds: &[u32],
        fanouts: &[Vec<Fanout>],
        draw: Draw,
    ) -> Result<Vec<SampledBlock>, Error> {
        let node_counts = &self.graph.node_counts;
        expect("sample", "node types", node_counts.len(), node_counts.len().max(seed_type + 1))?;
        for &seed in seeds {
            check_seed(seed.into(), node_counts[seed_type])?;
        }
        let mut seed_frontier = vec![self.gpu.nothing().clone(); node_counts.len()];
        seed_frontier[seed_type] = self.gpu.send_slice(seeds)?;
        let mut blocks: Vec<SampledBlock> = Vec::with_capacity(fanouts.len());
        for (depth, fanouts) in fanouts.iter().enumerate() {
            expect("sample", "fan-outs", fanouts.len(), self.graph.relations.len())?;
            let relations = self.graph.relations.iter().zip(fanouts).enumerate();
            let hops = relations.map(|(relation_id, (relation, &fanout))| {
                let source_count = node_counts[relation.source];
                Hop { draw, depth, relation_id, relation, source_count, fanout }
            });
            let reached =
                blocks.last().map(|it| it.nodes.iter().map(|it| it.words.clone()).collect());
            let frontier = reached.unwrap_or_else(|| seed_frontier.clone());
            blocks.push(self.hop(&hops.collect::<Vec<_>>(), frontier)?);
        }
        blocks.reverse();
        if self.with_degrees {
            self.add_degrees(&mut blocks)?;
        }
        Ok(blocks)
    }

    fn neighborhoods(&self, id: usize, nodes: &Words) -> Result<Neighborhoods, Error> {
        match &self.store {
            Store::Resident(relations) => Ok(relations[id].find(self.gpu, nodes)?),
            Store::Hosted(hosted) => hosted.fetch(self.gpu, id, &self.graph.relations[id], nodes),
        }
    }

    fn hop(&self, hops: &[Hop<'_>], mut nodes: Vec<Words>) -> Result<SampledBlock, Error> {
        let gpu = self.gpu;
        let count = |hop: &Hop<'_>| {
            let frontier = &nodes[hop.relation.destination];
            let is_idle = frontier.len() == 0 || hop.fanout == Fanout::AtMost(0);
            let lists = (!is_idle).then(|| self.neighborhoods(hop.relation_id, frontier));
            Ok(Counted::new(gpu, frontier, lists.transpose()?, hop.fanout)?)
        };
        let counted = hops.iter().map(count).collect::<Result<Vec<_>, Error>>()?;
        let totals = gpu.receive_last(counted.iter().map(|it| &it.offsets))?;
        if totals.iter().any(|&total| total as u64 > MAX_EDGES) {
            return Err(graphmill_sample::Error::TooManyEdges.into());
        }

        let damaged = gpu.filled(hops.len(), 0)?;
        let mut edges = Vec::with_capacity(hops.len());
        for ((hop, counted), total) in hops.iter().zip(counted).zip(totals) {
            edges.push(Picks {
                sources: counted.pick(gpu, hop, self.method, total, &damaged)?,
                offsets: counted.offsets,
                degrees: None,
                longest: hop.fanout.picks(total),
                loops: (!hop.relation.has_self_loops).then_some(0),
            });
        }

        let destinations = nodes.iter().map(Words::len).collect();
        let mut numberings = Vec::new();
        for (node_type, nodes) in nodes.iter().enumerate() {
            let outgoing =
                edges.iter().zip(hops).filter(|(_, hop)| hop.relation.source == node_type);
            let picks: Vec<_> = outgoing.map(|(edges, _)| &edges.sources).collect();
            if picks.iter().any(|picks| picks.len() > 0) {
                numberings.push((node_type, Numbering::new(gpu, nodes, &picks)?));
            }
        }
        let mut wanted = vec![(&damaged, 0..hops.len())];
        wanted.extend(numberings.iter().map(|(_, it)| it.count_of_new()));
        let answers = gpu.receive_parts(&wanted)?;
        if let Some(relation) = answers[..hops.len()].iter().position(|&flag| flag != 0) {
            return Err(graphmill_sample::Error::Damaged { relation }.into());
        }
        for ((node_type, numbering), &new) in numberings.into_iter().zip(&answers[hops.len()..]) {
            nodes[node_type] = numbering.into_nodes(new as usize);
        }
        let source_types = hops.iter().map(|hop| hop.relation.source).collect();
        let nodes = nodes.into_iter().map(Index::over).collect();
        Ok(SampledBlock { nodes, destinations, edges, source_types })
    }

    /// The nodes of every block are a prefix of the first one's, so those are looked up once.
    fn add_degrees(&self, blocks: &mut [SampledBlock]) -> Result<(), Error> {
        let relations = self.graph.relations.iter().enumerate();
        for (id, relation) in relations.filter(|(_, it)| it.source == it.destination) {
            let Some(first) = blocks.first() else { break };
            let nodes = &first.nodes[relation.source].words;
            let all = match &self.store {
                Store::Resident(relations) => relations[id].degrees(self.gpu, nodes)?,
                Store::Hosted(_) => hosted::degrees(self.gpu, id, relation, nodes)?,
            };
            for block in &mut *blocks {
                let [mut without_loops, mut stored] = all.clone();
                without_loops.truncate(block.nodes[relation.source].len());
                stored.truncate(block.destinations[relation.source]);
                block.edges[id].degrees = Some([without_loops, stored]);
            }
        }
        Ok(())
    }
}
