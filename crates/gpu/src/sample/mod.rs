//! Sampling on the device, which yields the very blocks that [`BlockBuilder`] does.
//!
//! The host waits once for each batch, to read its sizes. It also reads each frontier if the graph
//! lies on the host, and the number of a hop's picks if the fan-outs leave it too open.
//!
//! [`BlockBuilder`]: graphmill_sample::BlockBuilder

mod batch;
mod block;
mod hosted;
mod labor;
mod lists;
mod neighbor;
mod pick;
mod relabel;
mod resident;
mod sizes;
mod slots;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use graphmill_dataset::Graph;
use graphmill_features::Hits;
use graphmill_sample::{Draw, Fanout, Hop, LaborSampler, Seeds};

use self::batch::Batch;
pub use self::block::SampledBlock;
pub use self::hosted::GraphCache;
use self::hosted::Hosted;
use self::lists::Neighborhoods;
use self::relabel::Numbering;
use self::resident::Resident;
use crate::error::expect;
use crate::runtime::{Gpu, Words};
use crate::{CopyAllowance, Error, Placement};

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
    gpu: Gpu,
    graph: Graph<'a>,
    store: Store<'a>,
    method: Method,
    with_degrees: bool,
    /// Per node type, the size of the largest table that has numbered a batch's nodes.
    table_slots: Vec<AtomicUsize>,
}

/// Where a graph is kept.
#[derive(Clone, Copy)]
pub struct GraphPlace<'a> {
    /// On the device, or on the host.
    pub placement: Placement,
    /// For a graph on the host.
    pub cache: Option<GraphCache>,
    /// For a pinned one.
    pub copies: &'a CopyAllowance,
}

impl<'a> GpuSampler<'a> {
    /// Puts `graph` in its place. Blocks will carry degrees if `with_degrees` is set.
    pub fn new(
        gpu: &Gpu,
        graph: &Graph<'a>,
        GraphPlace { placement, cache, copies }: GraphPlace<'_>,
        method: Method,
        with_degrees: bool,
    ) -> Result<Self, Error> {
        if graph.relations.iter().any(|relation| relation.held.is_some()) {
            return Err(Error::Partitioned);
        }
        if graph.has_many_relations() {
            return Err(Error::ManyRelations);
        }
        let gpu = gpu.for_batches();
        let store = match (placement, cache) {
            (Placement::Gpu, Some(_)) => return Err(Error::NeedlessGraphCache),
            (Placement::Gpu, None) => {
                let send = |(id, relation)| Resident::new(&gpu, id, relation);
                Store::Resident(
                    graph.relations.iter().enumerate().map(send).collect::<Result<_, _>>()?,
                )
            }
            _ => Store::Hosted(Hosted::new(&gpu, graph, placement, cache, copies)?),
        };
        let table_slots = graph.node_counts.iter().map(|_| AtomicUsize::new(0)).collect();
        Ok(Self { gpu, graph: graph.clone(), store, method, with_degrees, table_slots })
    }

    /// The device memory that `graph` takes under [`Placement::Gpu`].
    pub fn bytes_for(graph: &Graph<'_>) -> u64 {
        graph
            .relations
            .iter()
            .map(|it| 4 * (u64::from(it.lists.rows()) + 1 + it.lists.edge_count()))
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
        seeds: &Seeds,
        fanouts: &[Vec<Fanout>],
        draw: Draw,
    ) -> Result<Vec<SampledBlock>, Error> {
        let node_counts = &self.graph.node_counts;
        seeds.check(node_counts)?;
        let mut batch = Batch::new(self, seeds, fanouts.len())?;
        for (depth, fanouts) in fanouts.iter().enumerate() {
            expect("sample", "fan-outs", fanouts.len(), self.graph.relations.len())?;
            let relations = self.graph.relations.iter().zip(fanouts).enumerate();
            let hops = relations.map(|(relation_id, (relation, &fanout))| {
                let source_count = node_counts[relation.source];
                Hop { draw, depth, relation_id, relation, source_count, fanout }
            });
            batch.extend(&hops.collect::<Vec<_>>())?;
        }
        let mut blocks = batch.finish()?;
        if self.with_degrees {
            self.add_degrees(&mut blocks)?;
        }
        Ok(blocks)
    }

    fn neighborhoods(&self, id: usize, nodes: &Words) -> Result<Neighborhoods, Error> {
        match &self.store {
            Store::Resident(relations) => Ok(relations[id].find(&self.gpu, nodes)?),
            Store::Hosted(hosted) => hosted.fetch(&self.gpu, id, &self.graph.relations[id], nodes),
        }
    }

    fn new_numbering(&self, node_type: usize) -> Numbering {
        let node_count = self.graph.node_counts[node_type] as usize;
        Numbering::new(node_count, self.table_slots[node_type].load(Relaxed))
    }

    fn remember_tables(&self, numberings: &[Numbering]) {
        for (slots, numbering) in self.table_slots.iter().zip(numberings) {
            slots.fetch_max(numbering.slots(), Relaxed);
        }
    }

    /// The nodes of every block are a prefix of the first one's, so those are looked up once.
    fn add_degrees(&self, blocks: &mut [SampledBlock]) -> Result<(), Error> {
        for (id, relation) in self.graph.relations.iter().enumerate() {
            let Some(first) = blocks.first() else { break };
            let nodes = &first.nodes[relation.destination].words;
            let all = match &self.store {
                Store::Resident(relations) => relations[id].degrees(&self.gpu, nodes)?,
                Store::Hosted(_) => hosted::degrees(&self.gpu, id, relation, nodes)?,
            };
            for block in &mut *blocks {
                let [mut without_loops, mut stored] = all.clone();
                without_loops.truncate(block.nodes[relation.destination].len());
                stored.truncate(block.destinations[relation.destination]);
                block.edges[id].degrees = Some([without_loops, stored]);
            }
        }
        Ok(())
    }
}
