//! What a loader yields.

use graphmill_base::Buffer;
use graphmill_features::InputNodes;

use super::device_cache::CacheLookup;

/// A block or a subgraph. Each buffer is an array of `i64`.
#[derive(Default)]
pub struct Sample {
    /// Per node type, the ids, in the order in which they were reached.
    pub nodes: Vec<Buffer>,
    /// Per node type, how many came as seed nodes (in a block, as destinations) and at each hop.
    pub nodes_per_hop: Vec<Vec<usize>>,
    /// Per node type of a disjoint subgraph, the seed node that each node belongs to.
    pub owners: Vec<Buffer>,
    /// Per node type of the input layer's block in a graph with times, how far each node sees.
    pub times: Vec<Buffer>,
    /// Per relation, the positions of all sources and then those of all destinations.
    pub edge_index: Vec<Buffer>,
    /// Per relation of a subgraph, each edge's place in the user's list. Parts have none.
    pub edge_ids: Vec<Buffer>,
    /// Per relation of a subgraph, the edges drawn at each hop.
    pub edges_per_hop: Vec<Vec<usize>>,
}

/// One batch.
pub struct Batch {
    /// As `i64`, the places of its examples among the loader's.
    pub places: Buffer,
    /// What its summed loss is multiplied by, so that the mean over ranks is the mean over nodes.
    pub loss_weight: f64,
    /// A block per layer, the input layer's first; or the one subgraph.
    pub samples: Vec<Sample>,
    /// If the examples are pairs, the positions among the seed nodes of their sources, and those of
    /// their destinations, as `i64`. In both, the negatives follow.
    pub ends: Vec<Buffer>,
    /// The rows of each column. Of features, they are only those that a device's cache lacks.
    pub columns: Vec<Buffer>,
    /// Per node type, where its features are, if a device has a cache.
    pub lookups: Vec<CacheLookup>,
}

impl Sample {
    /// The ids of its nodes, as the engine holds them.
    pub(super) fn node_ids(&self) -> InputNodes {
        let narrowed = |ids: &Buffer| {
            bytemuck::cast_slice::<u8, i64>(ids).iter().map(|&id| id as u32).collect()
        };
        self.nodes.iter().map(narrowed).collect()
    }
}
