//! Exact inference for a few nodes, as one batch that holds their whole neighbourhood.
//!
//! Nothing here is as large as the graph, whereas going a layer at a time keeps a bit for every node.
//! On the CPU, both give the same bits.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use graphmill_kernels::Device;
use graphmill_models::{Batch, BlockLoader, Model, Orders, Workspace};
use graphmill_sample::Error::TooManyEdges;
use graphmill_sample::{
    Block, BlockBuilder, Draw, Edges, Fanout, Hop, NeighborSampler, Sampler, Seeds,
};

use super::layerwise::exact_fanouts;
use crate::batch::fetch;
use crate::data::BoundData;
use crate::{Error, Result};

/// A batch may have this many seeds and edges, and this much memory for its rows.
const MAX_EDGES: usize = 1 << 20;
const MAX_BYTES: u64 = 64 << 20;

/// Takes every neighbour, and gives up before it would take too many.
struct BoundedSampler {
    edges: AtomicUsize,
}

impl Sampler for BoundedSampler {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, graphmill_sample::Error> {
        if hop.fanout == Fanout::All {
            let lists = frontier.iter().filter_map(|&node| hop.relation.neighbors(node));
            let more: usize = lists.map(<[u32]>::len).sum();
            if self.edges.fetch_add(more, Relaxed) + more > MAX_EDGES {
                return Err(TooManyEdges);
            }
        }
        NeighborSampler.expand(hop, frontier)
    }
}

/// The neighbourhood of `nodes`, unless it has too many edges.
fn neighborhood<D: Device>(
    bound: &BoundData<'_, D>,
    layers: usize,
    nodes: &[u32],
) -> Result<Option<Vec<Block>>> {
    if nodes.len() > MAX_EDGES {
        return Ok(None);
    }
    let mut hops = exact_fanouts(&bound.spec, layers);
    hops.reverse();
    let sampler = BoundedSampler { edges: nodes.len().into() };
    let mut builder = BlockBuilder::new(&bound.graph, &sampler, bound.spec.needs_degrees(&hops));
    let seeds = Seeds::of_type(bound.spec.schema.target, nodes);
    match bound.context.compute(|| builder.sample(&seeds, &hops, Draw::unused())) {
        Ok(blocks) => Ok(Some(blocks)),
        Err(TooManyEdges) => Ok(None),
        Err(error) => Err(Error::from_sampling(error, bound.dataset)),
    }
}

/// The output of the first `layers` layers for each of `nodes`; or `None` if they do not fit one batch.
pub(super) fn outputs<D: Device>(
    bound: &BoundData<'_, D>,
    model: &Model<D>,
    layers: usize,
    nodes: &[u32],
) -> Result<Option<Vec<f32>>> {
    let BoundData { context, device, .. } = *bound;
    let Some(blocks) = neighborhood(bound, layers, nodes)? else { return Ok(None) };
    let orders = Orders::for_inference(model);
    if Workspace::bytes_for(model, &orders, &blocks) + bound.inputs.copied_bytes(&blocks[0])
        > MAX_BYTES
    {
        return Ok(None);
    }

    let blocks = context.compute(|| BlockLoader::new(model, None).load(device, 0, blocks))?;
    let features = context.compute(|| fetch(bound, None, &blocks[0], None))?;
    let batch = Batch { blocks, features };
    let outputs = context.compute(|| {
        let mut workspace = Workspace::forward_only(model, &orders, layers);
        device.download(workspace.forward(device, model, &batch, None)?)
    })?;
    bound.check_output(&outputs)?;
    Ok(Some(outputs))
}
