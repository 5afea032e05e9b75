//! Examples that are nodes.

use graphmill_batches::Examples;
use graphmill_cluster::Owners;
use graphmill_sample::Seeds;

/// Each example is the node of that number, of one node type, and is its own seed.
pub(super) struct NodesOfType(pub usize);

impl Examples for NodesOfType {
    fn seeds(&self, nodes: &[u32]) -> Seeds {
        Seeds::of_type(self.0, nodes)
    }

    fn owner(&self, node: u32, owners: Owners<'_>) -> usize {
        owners.of(self.0)(node)
    }
}
