//! Examples that are nodes.

use graphmill_batches::{Examples, Share};
use graphmill_cluster::Owners;
use graphmill_sample::Seeds;

/// Each example is the node of that number, of one node type, and is its own seed.
pub(super) struct NodesOfType(pub usize);

impl Examples for NodesOfType {
    fn seeds(&self, share: Share<'_>) -> Seeds {
        Seeds::of_type(self.0, share.own)
    }

    fn owner(&self, node: u32, owners: Owners<'_>) -> usize {
        owners.of(self.0)(node)
    }
}
