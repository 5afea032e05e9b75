//! The engine's blocks, as the arrays that PyG's bipartite layers take.

use graphmill_base::Buffer;
use graphmill_sample::Block;

use super::batch::Sample;
use super::buffer::Pool;
use super::error::Result;

pub(crate) fn to_sample(block: &Block, pool: &Pool) -> Result<Sample> {
    let types = block.nodes.iter().zip(&block.destinations);
    Ok(Sample {
        nodes: block.nodes.iter().map(|it| pool.list(it)).collect::<Result<_>>()?,
        nodes_per_hop: types
            .map(|(nodes, &destinations)| vec![destinations, nodes.len() - destinations])
            .collect(),
        edge_index: (0..block.edges.len())
            .map(|it| edge_index(block, it, pool))
            .collect::<Result<_>>()?,
        ..Sample::default()
    })
}

fn edge_index(block: &Block, relation: usize, pool: &Pool) -> Result<Buffer> {
    let edges = &block.edges[relation];
    let mut buffer = pool.take(2 * edges.sources.len(), size_of::<i64>())?;
    let values: &mut [i64] = bytemuck::cast_slice_mut(&mut buffer);
    let (sources, destinations) = values.split_at_mut(edges.sources.len());
    sources.iter_mut().zip(&edges.sources).for_each(|(out, &source)| *out = source.into());
    for (list, bounds) in edges.offsets.windows(2).enumerate() {
        let destination = block.destination_of(relation, list).into();
        destinations[bounds[0] as usize..bounds[1] as usize].fill(destination);
    }
    Ok(buffer)
}
