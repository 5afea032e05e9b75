//! The reverse of each relation between two node types, for an undirected graph.

use graphmill_base::{Key, Purpose};

use crate::Result;
use crate::builder::Builder;

const EDGES_PER_PROGRESS: u64 = 1 << 22;

impl Builder<'_> {
    fn for_each_edge(
        &self,
        relation: usize,
        mut visit: impl FnMut(u32, u32) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0_u64;
        self.graph_writer().for_each_edge(relation, |source, destination| {
            if done.is_multiple_of(EDGES_PER_PROGRESS) {
                self.monitor().advance("reversing edges", done, self.relations[relation].1)?;
            }
            done += 1;
            visit(source, destination)
        })
    }

    /// A hash of a relation's edges that ignores their order.
    fn edge_digest(&self, relation: usize, reversed: bool) -> Result<u64> {
        let (key, mut digest) = (Key::new(Purpose::Generate, 0), 0_u64);
        self.for_each_edge(relation, |a, b| {
            let (a, b) = if reversed { (b, a) } else { (a, b) };
            digest = digest.wrapping_add(key.with(u64::from(a) << 32 | u64::from(b)).bits());
            Ok(())
        })?;
        Ok(digest)
    }

    /// Adds `rev_<name>` for each relation between two types whose reverse is not stored already,
    /// under whatever name.
    pub fn add_reverse_relations(&mut self) -> Result<()> {
        let stored = self.relations.clone();
        for (id, (triplet, edges)) in stored.iter().enumerate() {
            if self.settled.contains(&id) {
                continue;
            }
            let (source, destination) = (triplet.destination, triplet.source);
            let mut is_stored = source == destination;
            for (other, (candidate, count)) in stored.iter().enumerate() {
                if !is_stored
                    && (candidate.source, candidate.destination, count)
                        == (source, destination, edges)
                {
                    is_stored = self.edge_digest(other, false)? == self.edge_digest(id, true)?;
                }
            }
            if is_stored {
                continue;
            }
            let reverse = self.declare_reverse(triplet);
            let mut sorter = self.sorter(false)?;
            self.for_each_edge(id, |a, b| Ok(sorter.push(b, a)?))?;
            self.add_sorted(reverse, sorter, None)?;
        }
        Ok(())
    }
}
