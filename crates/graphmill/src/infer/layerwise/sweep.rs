//! The sources of one sweep: read from disk in one pass, or asked of their owners in one go.

use graphmill_dataset::{NodeSet, Relation};
use graphmill_kernels::Device;
use graphmill_sample::{Edges, Error, Fanout, Hop, NeighborSampler, Sampler};

use super::operand::Operand;
use crate::Result;
use crate::data::BoundData;

/// Takes every neighbour of this rank's own nodes, and asks no other rank for anything.
#[derive(Default)]
pub(super) struct SweepSampler<'a> {
    /// On parts, if the model needs them: per relation, the degrees of the sweep's sources that have
    /// the type of its destinations.
    degrees: Vec<(&'a NodeSet, Vec<[u32; 2]>)>,
}

impl Sampler for SweepSampler<'_> {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error> {
        NeighborSampler.expand(hop, frontier)
    }

    fn degrees(&self, id: usize, it: &Relation<'_>, nodes: &[u32]) -> Result<Vec<[u32; 2]>, Error> {
        match self.degrees.get(id) {
            Some((set, all)) => {
                Ok(nodes.iter().map(|&node| all[set.rank(node) as usize]).collect())
            }
            None => NeighborSampler.degrees(id, it, nodes),
        }
    }
}

/// Brings into memory, for those of `operands` that are swept, the rows of `sources`: a set per type.
pub(super) fn load<'a, D: Device>(
    bound: &BoundData<'_, D>,
    operands: &mut [Option<Operand<'a, D>>],
    sources: &'a [NodeSet],
    fanouts: &[Vec<Fanout>],
) -> Result<SweepSampler<'a>> {
    for it in operands.iter_mut().flatten().filter(|it| it.is_swept(bound)) {
        let nodes = sources[it.node_type].nodes();
        let table = match it.owners(bound) {
            Some(owners) => {
                owners.fetch(it.node_type, nodes, it.row_bytes, |asked| it.fetch(bound, asked))?
            }
            None => it.fetch(bound, nodes)?.0,
        };
        it.swept = Some((table, &sources[it.node_type]));
    }
    let Some(owners) = bound.parts().filter(|_| bound.spec.needs_degrees(fanouts)) else {
        return Ok(SweepSampler::default());
    };
    let mut degrees = Vec::new();
    for (id, relation) in bound.graph.relations.iter().enumerate() {
        let nodes = &sources[relation.destination];
        let describe = |asked: &[u32]| NeighborSampler.degrees(id, relation, asked);
        let found = owners.ask(relation.destination, nodes.nodes(), describe);
        let found = found.map_err(|error| crate::Error::from_sampling(error, bound.dataset))?;
        degrees.push((nodes, found));
    }
    Ok(SweepSampler { degrees })
}
