//! The nodes of one type in a subgraph, numbered as they are first seen.

use foldhash::HashMap;
use graphmill_sample::IdMap;

#[derive(Default)]
pub(super) struct Numbering {
    pub nodes: Vec<u32>,
    pub shared: IdMap,
    /// In a disjoint subgraph, the seed node that each belongs to. A node counts once for each.
    pub owners: Vec<u32>,
    owned: HashMap<(u32, u32), u32>,
    /// After a 0, the number of seed nodes, and that of all nodes after each hop.
    pub totals: Vec<usize>,
}

impl Numbering {
    /// Only the `seeds` of a disjoint subgraph have `owners`.
    pub fn restart(&mut self, seeds: &[u32], owners: impl Iterator<Item = u32>) {
        self.nodes.clear();
        self.nodes.extend(seeds);
        self.owners.clear();
        self.owned.clear();
        for ((position, &node), owner) in (0..).zip(seeds).zip(owners) {
            self.owners.push(owner);
            self.owned.entry((owner, node)).or_insert(position);
        }
        self.totals = vec![0, seeds.len()];
    }

    /// The position of `node` within the tree of `owner`, which it joins if it is new.
    pub fn position(&mut self, owner: u32, node: u32) -> u32 {
        *self.owned.entry((owner, node)).or_insert_with(|| {
            self.owners.push(owner);
            self.nodes.push(node);
            self.nodes.len() as u32 - 1
        })
    }
}
