//! The graph of the clusters, from a sample of the links between them where there are too many.

use graphmill_base::{Key, Monitor, Result};

use crate::cluster::Clusters;
use crate::links::{Pass, Undirected};

/// However many clusters there are, each keeps this many of its links.
const MIN_SAMPLES_PER_CLUSTER: u64 = 2;
/// METIS adds weights up in 32 bits.
pub(crate) const MAX_TOTAL_WEIGHT: u64 = 1 << 29;

/// A weighted graph in memory, with no loops or repeated links.
pub(crate) struct Coarse {
    pub offsets: Vec<usize>,
    /// Each neighbour, and the weight of the link.
    pub links: Vec<(u32, u32)>,
}

impl Coarse {
    /// Takes about `samples` of the list entries of `graph` that lead out of their cluster. Each
    /// cluster gets an equal share, so that a small one is not cut adrift.
    pub fn sample(
        graph: &impl Undirected,
        clusters: &Clusters,
        samples: u64,
        key: Key,
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        let (of_node, count) = (&clusters.of_node, clusters.count as usize);
        let mut strides = vec![0_u64; count];
        let count_leaving = |_: &_, (): &mut (), node| Some(graph.leaving(node, of_node));
        let add = |sums: &mut Vec<u64>, node: u32, leaving| {
            sums[of_node[node as usize] as usize] += leaving
        };
        let pass = Pass { stage: "counting links between clusters", monitor };
        pass.vote(graph.nodes(), &mut strides, count_leaving, add)?;

        let total: u64 = strides.iter().sum();
        let share = if total <= samples { samples } else { samples / count as u64 };
        for leaving in &mut strides {
            *leaving = leaving.div_ceil(share.max(MIN_SAMPLES_PER_CLUSTER)).max(1);
        }
        let mut waits: Vec<_> =
            (0..).zip(&strides).map(|(at, &it)| key.with(at).below(it)).collect();
        let (mut kept, mut around) = (Vec::new(), Vec::new());
        Pass { stage: "linking clusters", monitor }.each(graph.nodes(), |node| {
            let own = of_node[node as usize];
            graph.for_each_neighbor(node, |it, _| around.push(of_node[it as usize]));
            let wait = &mut waits[own as usize];
            for other in around.drain(..).filter(|&other| other != own) {
                if *wait == 0 {
                    kept.push((own, other));
                    *wait = strides[own as usize];
                }
                *wait -= 1;
            }
        })?;
        drop(waits);
        let divisor = (2 * total).div_ceil(MAX_TOTAL_WEIGHT).max(1);
        let weight = |cluster: u32| (strides[cluster as usize] / divisor).max(1) as u32;
        Ok(Self::from_pairs(count, kept, weight))
    }

    /// Lists each pair at both its ends, with the weight that its first end gives it.
    fn from_pairs(nodes: usize, pairs: Vec<(u32, u32)>, weight: impl Fn(u32) -> u32) -> Self {
        let mut offsets = vec![0; nodes + 1];
        pairs.iter().flat_map(|&(a, b)| [a, b]).for_each(|end| offsets[end as usize] += 1);
        (0..nodes).for_each(|node| offsets[node + 1] += offsets[node]);
        let mut links = vec![(0, 0); offsets[nodes]];
        for (a, b) in pairs {
            for (end, other) in [(a, b), (b, a)] {
                offsets[end as usize] -= 1;
                links[offsets[end as usize]] = (other, weight(a));
            }
        }
        let mut length = 0;
        for node in 0..nodes {
            let list = std::mem::replace(&mut offsets[node], length)..offsets[node + 1];
            links[list.clone()].sort_unstable();
            for at in list {
                if length > offsets[node] && links[length - 1].0 == links[at].0 {
                    links[length - 1].1 += links[at].1;
                } else {
                    links[length] = links[at];
                    length += 1;
                }
            }
        }
        offsets[nodes] = length;
        links.truncate(length);
        links.shrink_to_fit();
        Self { offsets, links }
    }
}

impl Undirected for Coarse {
    fn nodes(&self) -> u32 {
        self.offsets.len() as u32 - 1
    }

    #[inline]
    fn for_each_neighbor(&self, node: u32, mut visit: impl FnMut(u32, u32)) {
        let list = &self.links[self.offsets[node as usize]..self.offsets[node as usize + 1]];
        list.iter().for_each(|&(neighbor, weight)| visit(neighbor, weight));
    }
}
