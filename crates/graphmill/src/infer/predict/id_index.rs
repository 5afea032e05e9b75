//! Finding a node by the user's id without reading all ids.

use std::hash::{BuildHasher, RandomState};

use graphmill_dataset::{Id, NodeType};
use hashbrown::HashTable;

use crate::Result;

/// The most that the table takes for a node, when it has just doubled.
const BYTES_PER_NODE: u64 = 12;

/// The nodes of one type by the hash of their ids. The ids themselves stay in the data set.
pub(super) struct IdIndex {
    hasher: RandomState,
    nodes: HashTable<u32>,
}

impl IdIndex {
    pub fn bytes_for(nodes: &NodeType) -> u64 {
        u64::from(nodes.count) * BYTES_PER_NODE
    }

    pub fn new(nodes: &NodeType) -> Result<Self> {
        let hasher = RandomState::new();
        let mut table = HashTable::with_capacity(nodes.count as usize);
        for node in 0..nodes.count {
            let hash = hasher.hash_one(nodes.ids.get(node)?);
            table.insert_unique(hash, node, |_| unreachable!("the table has room for every node"));
        }
        Ok(Self { hasher, nodes: table })
    }

    /// The one of `nodes`, of which this is the index, that has `id`.
    pub fn find(&self, nodes: &NodeType, id: &Id<'_>) -> Option<u32> {
        let has_id = |&node: &u32| nodes.ids.get(node).is_ok_and(|own| own == *id);
        self.nodes.find(self.hasher.hash_one(id), has_id).copied()
    }
}
