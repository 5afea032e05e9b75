//! For passes that go relation by relation: which destinations are worth looking up.

use crate::{DamagedList, Graph};

/// Some destinations of one relation, ascending, among which are all that have an edge in it.
#[derive(Clone, Debug)]
pub struct Receivers {
    count: u32,
    /// Unless they are all the nodes of the type.
    listed: Option<Vec<u32>>,
}

impl Receivers {
    /// How many there are.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The one at `place`, which is below their count.
    #[inline]
    pub fn node(&self, place: u32) -> u32 {
        self.listed.as_ref().map_or(place, |nodes| nodes[place as usize])
    }
}

impl Graph<'_> {
    /// Separate lists have an offset for every node, so nothing would be saved by listing theirs.
    pub(crate) fn receivers(&self) -> Result<Vec<Receivers>, DamagedList> {
        if !self.is_merged() {
            let all = |count| Receivers { count, listed: None };
            return Ok(self
                .relations
                .iter()
                .map(|it| all(self.node_counts[it.destination]))
                .collect());
        }
        let mut listed = vec![Vec::new(); self.relations.len()];
        for (node_type, &count) in self.node_counts.iter().enumerate() {
            let incoming = self.incoming(node_type, |_| true);
            for node in 0..count {
                incoming.for_each_list(node, |list| listed[list.relation].push(node))?;
            }
        }
        let only = |nodes: Vec<u32>| Receivers { count: nodes.len() as u32, listed: Some(nodes) };
        Ok(listed.into_iter().map(only).collect())
    }
}
