//! One hop of a subgraph on parts, where the owner of each node picks its neighbours.

use graphmill_sample::{Edges, Error, Hop};

use super::Step;
use super::numbering::Numbering;
use super::picks::Picks;
use crate::arrays::loader::SampledGraph;

/// Per relation, the picks of `step` for the nodes in `types`. All ranks call this together. A part
/// does not know where its edges lie in the whole graph, so they have no ids.
pub(super) fn pick(
    owners: &SampledGraph<'_>,
    step: Step<'_>,
    types: &[Numbering],
) -> Result<Vec<Vec<Picks>>, Error> {
    let SampledGraph { graph, sampler } = owners;
    let frontiers: Vec<_> = types.iter().map(|it| it.nodes[step.frontier(it)].to_vec()).collect();
    let hops = graph.relations.iter().enumerate().map(|(relation_id, relation)| Hop {
        draw: step.draw,
        depth: step.depth,
        relation_id,
        relation,
        source_count: graph.node_counts[relation.source],
        fanout: step.fanouts[relation_id],
    });
    let edges = sampler.expand_all(&hops.collect::<Vec<_>>(), &frontiers)?;

    let mut picked = Vec::with_capacity(edges.len());
    for (Edges { offsets, sources, .. }, relation) in edges.into_iter().zip(&graph.relations) {
        let mut destinations = Vec::with_capacity(sources.len());
        for (position, &end) in step.frontier(&types[relation.destination]).zip(&offsets[1..]) {
            destinations.resize(end as usize, position as u32);
        }
        picked.push(vec![Picks { sources, destinations, ids: Vec::new() }]);
    }
    Ok(picked)
}
