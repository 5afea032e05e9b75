//! One batch, hop by hop. Its arrays are padded until the host has read their [sizes](super::sizes).

use graphmill_sample::{Fanout, Hop, MAX_EDGES, Seeds};

use super::pick::{Counted, Picked};
use super::relabel::Numbering;
use super::sizes::{Nodes, Noted, Sizes};
use super::{GpuSampler, SampledBlock};
use crate::ops::Picks;
use crate::runtime::{ALIGNMENT, Gpu, Words};
use crate::{Error, Index};

/// If a hop could have more picks than this, the host reads how many it has, and saves the padding.
const MOST_UNSEEN_PICKS: u64 = 8 << 20;
/// What sampling takes for each pick that it makes room for.
const BYTES_PER_PICK: u64 = 48;

/// One hop, before its sizes are known.
struct PaddedBlock {
    /// Per node type.
    destinations: Vec<Nodes>,
    nodes: Vec<Nodes>,
    /// Per relation.
    edges: Vec<Picked>,
}

/// A batch that is being sampled.
pub struct Batch<'a> {
    sampler: &'a GpuSampler<'a>,
    sizes: Sizes,
    /// Per node type.
    numberings: Vec<Numbering>,
    frontier: Vec<Nodes>,
    /// From the seeds outwards.
    blocks: Vec<PaddedBlock>,
}

/// Padding may take an eighth of a buffer, and an eighth of the free memory.
fn most_unseen_picks(gpu: &Gpu) -> u64 {
    let in_memory = gpu.free_memory().unwrap_or(u64::MAX) / 8 / BYTES_PER_PICK;
    MOST_UNSEEN_PICKS.min(gpu.buffer_words() as u64 / 8).min(in_memory)
}

/// The words that a relation's picks take, so that the next one's can follow them in one buffer.
fn room_for(counted: Option<&Counted>) -> usize {
    counted.map_or(0, |counted| (counted.most as usize).next_multiple_of(ALIGNMENT))
}

impl<'a> Batch<'a> {
    pub fn new(
        sampler: &'a GpuSampler<'a>,
        seeds: &Seeds,
        hop_count: usize,
    ) -> Result<Self, Error> {
        let GpuSampler { gpu, graph, .. } = sampler;
        let type_count = graph.node_counts.len();
        let mut frontier = vec![Nodes { ids: gpu.nothing().clone(), count: None }; type_count];
        for (node_type, nodes) in frontier.iter_mut().enumerate() {
            if let seeds @ [_, ..] = seeds.nodes(node_type) {
                nodes.ids = gpu.send(seeds)?;
            }
        }
        let notes_per_hop = Picked::NOTES * graph.relations.len() + type_count;
        Ok(Self {
            sampler,
            sizes: Sizes::new(gpu, hop_count * notes_per_hop)?,
            numberings: (0..type_count).map(|it| sampler.new_numbering(it)).collect(),
            frontier,
            blocks: Vec::with_capacity(hop_count),
        })
    }

    /// Samples one hop further out. `hops` has an entry for each relation.
    pub fn extend(&mut self, hops: &[Hop<'_>]) -> Result<(), Error> {
        let gpu = &self.sampler.gpu;
        let counted = self.count(hops)?;

        // The picks of all relations from one node type lie in one buffer, to be numbered together.
        let mut lengths = vec![0; self.frontier.len()];
        let mut regions = Vec::with_capacity(hops.len());
        for (hop, counted) in hops.iter().zip(&counted) {
            let start = lengths[hop.relation.source];
            lengths[hop.relation.source] += room_for(counted.as_ref());
            regions.push(start..lengths[hop.relation.source]);
        }
        let buffer = |len| if len == 0 { Ok(gpu.nothing().clone()) } else { gpu.words(len) };
        let picks: Vec<Words> = lengths.into_iter().map(buffer).collect::<Result<_, _>>()?;

        let mut edges = Vec::with_capacity(hops.len());
        for ((hop, counted), region) in hops.iter().zip(counted).zip(regions) {
            let rows = self.frontier[hop.relation.destination].ids.len();
            edges.push(match counted.filter(|counted| counted.most > 0) {
                Some(counted) => {
                    let sources = picks[hop.relation.source].part(region);
                    counted.pick(gpu, hop, self.sampler.method, sources, &mut self.sizes)?
                }
                None => Picked::none(gpu, rows, &mut self.sizes)?,
            });
        }

        let destinations = self.frontier.clone();
        for (node_type, picks) in picks.iter().enumerate().filter(|(_, picks)| picks.len() > 0) {
            let numbering = &mut self.numberings[node_type];
            let frontier = &destinations[node_type].ids;
            self.frontier[node_type] = numbering.relabel(gpu, frontier, picks, &mut self.sizes)?;
        }
        self.blocks.push(PaddedBlock { destinations, nodes: self.frontier.clone(), edges });
        Ok(())
    }

    /// Counts the picks of each relation that can have any.
    fn count(&self, hops: &[Hop<'_>]) -> Result<Vec<Option<Counted>>, Error> {
        let gpu = &self.sampler.gpu;
        let count = |hop: &Hop<'_>| -> Result<_, Error> {
            let frontier = &self.frontier[hop.relation.destination].ids;
            if frontier.len() == 0 || hop.fanout == Fanout::AtMost(0) {
                return Ok(None);
            }
            let lists = self.sampler.neighborhoods(hop.relation_id, frontier)?;
            Ok(Some(Counted::new(gpu, lists, hop.fanout)?))
        };
        let mut counted = hops.iter().map(count).collect::<Result<Vec<_>, _>>()?;
        let most = counted.iter().flatten().fold(0, |sum: u64, it| sum.saturating_add(it.most));
        if most > most_unseen_picks(gpu) {
            for counted in counted.iter_mut().flatten() {
                counted.read_count(gpu)?;
                if counted.most > MAX_EDGES {
                    return Err(graphmill_sample::Error::TooManyEdges.into());
                }
            }
        }
        Ok(counted)
    }

    /// Waits for the device, and returns the blocks without their padding, the outermost first.
    pub fn finish(self) -> Result<Vec<SampledBlock>, Error> {
        let Self { sampler, sizes, numberings, blocks, .. } = self;
        sampler.remember_tables(&numberings);
        let noted = sizes.read(&sampler.gpu)?;
        for block in &blocks {
            let is_damaged = |picked: &Picked| noted.get(picked.damage) != 0;
            if let Some(relation) = block.edges.iter().position(is_damaged) {
                return Err(graphmill_sample::Error::Damaged { relation }.into());
            }
        }
        Ok(blocks.iter().rev().map(|block| block.unpadded(sampler, &noted)).collect())
    }
}

impl PaddedBlock {
    fn unpadded(&self, sampler: &GpuSampler<'_>, noted: &Noted) -> SampledBlock {
        let relations = &sampler.graph.relations;
        let destinations: Vec<_> =
            self.destinations.iter().map(|nodes| nodes.unpadded(noted).len()).collect();
        let edges = self.edges.iter().zip(relations).map(|(picked, relation)| Picks {
            offsets: picked.offsets.part(0..destinations[relation.destination] + 1),
            sources: picked.sources.part(0..noted.get(picked.count)),
            degrees: None,
            longest: picked.longest,
            loops: noted.get(picked.loops),
        });
        SampledBlock {
            nodes: self.nodes.iter().map(|nodes| Index::over(nodes.unpadded(noted))).collect(),
            edges: edges.collect(),
            source_types: relations.iter().map(|relation| relation.source).collect(),
            destinations,
        }
    }
}
