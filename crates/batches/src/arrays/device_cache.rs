//! Which rows of features the user's device keeps, so that a batch need only bring the others.

use graphmill_base::Buffer;
use graphmill_dataset::NodeSet;
use graphmill_features::InputNodes;

use super::buffer::Pool;
use super::error::Result;

/// Per node type, the nodes whose rows lie on the device, in ascending order.
pub(super) struct DeviceCache(pub Vec<NodeSet>);

/// Where the rows of a batch's input nodes of one type are. Both are arrays of `i64`.
pub struct CacheLookup {
    /// For each node, its row in the cache; 0 if it has none.
    pub slots: Buffer,
    /// The positions of the nodes that have none.
    pub missed: Buffer,
}

impl DeviceCache {
    /// Leaves of `nodes` those whose rows are not kept.
    pub fn retain_missing(&self, nodes: &mut InputNodes) {
        for (nodes, kept) in nodes.iter_mut().zip(&self.0) {
            nodes.retain(|&node| kept.find(node).is_none());
        }
    }

    /// A lookup for each type of `nodes`.
    pub fn look_up(&self, nodes: &InputNodes, pool: &Pool) -> Result<Vec<CacheLookup>> {
        let of_type = |(nodes, kept): (&Vec<u32>, &NodeSet)| {
            let mut slots = Vec::with_capacity(nodes.len());
            let mut missed = Vec::new();
            for (position, &node) in (0_u32..).zip(nodes) {
                let slot = kept.find(node);
                slots.push(slot.unwrap_or(0));
                missed.extend(slot.is_none().then_some(position));
            }
            Ok(CacheLookup { slots: pool.list(&slots)?, missed: pool.list(&missed)? })
        };
        nodes.iter().zip(&self.0).map(of_type).collect()
    }
}
