//! Label propagation with a limit on size: each node joins the cluster that it is most linked to.

use graphmill_base::{Key, Monitor, Result};

use crate::links::{Pass, Undirected};

const MAX_PASSES: u64 = 6;
/// The passes end once fewer than one node in this many has moved.
const SETTLED: u32 = 50;
const NONE: u32 = u32::MAX;

/// A cluster for each node, numbered from 0 without gaps.
pub(crate) struct Clusters {
    pub of_node: Vec<u32>,
    pub count: u32,
}

struct Growth {
    of_node: Vec<u32>,
    bulks: Vec<f64>,
    members: Vec<u32>,
}

/// The links of one node: each cluster in the upper half, so that they sort by it, and each weight.
#[derive(Default)]
struct Tally(Vec<u64>);

impl Tally {
    /// Of the clusters around `node` that `admit` it, the most linked one. `key` breaks ties.
    fn strongest(
        &mut self,
        graph: &impl Undirected,
        of_node: &[u32],
        node: u32,
        key: Key,
        admit: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let (own, key) = (of_node[node as usize], key.with(node.into()));
        self.0.clear();
        graph.for_enough_neighbors(node, key, |neighbor, weight| {
            self.0.push(u64::from(of_node[neighbor as usize]) << 32 | u64::from(weight));
        });
        self.0.sort_unstable();
        let mut best = None;
        for links in self.0.chunk_by(|a, b| a >> 32 == b >> 32) {
            let cluster = (links[0] >> 32) as u32;
            let weight: u64 = links.iter().map(|&link| u64::from(link as u32)).sum();
            if best.is_none_or(|(most, _, _)| weight >= most) {
                let lot = if cluster == own { u64::MAX } else { key.with(cluster.into()).bits() };
                if Some((weight, lot, cluster)) > best && admit(cluster) {
                    best = Some((weight, lot, cluster));
                }
            }
        }
        best.map(|(_, _, cluster)| cluster)
    }
}

impl Growth {
    fn join(&mut self, node: u32, bulk: f64, cluster: u32) {
        let left = std::mem::replace(&mut self.of_node[node as usize], cluster) as usize;
        self.bulks[left] -= bulk;
        self.members[left] -= 1;
        self.bulks[cluster as usize] += bulk;
        self.members[cluster as usize] += 1;
    }

    fn is_alone(&self, node: u32) -> bool {
        self.members[self.of_node[node as usize] as usize] == 1
    }
}

impl Clusters {
    /// Every node by itself.
    pub fn singletons(nodes: u32) -> Self {
        Self { of_node: (0..nodes).collect(), count: nodes }
    }

    /// Clusters of `graph` in which the `bulk` of the nodes adds up to at most `limit`.
    pub fn find(
        graph: &impl Undirected,
        bulk: impl Fn(u32) -> f64 + Sync,
        limit: f64,
        key: Key,
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        let nodes = graph.nodes();
        let mut growth = Growth {
            of_node: (0..nodes).collect(),
            bulks: (0..nodes).map(&bulk).collect(),
            members: vec![1; nodes as usize],
        };
        let fits =
            |growth: &Growth, bulk, cluster: u32| growth.bulks[cluster as usize] + bulk <= limit;
        for number in 0..MAX_PASSES {
            let propose = |growth: &Growth, tally: &mut Tally, node: u32| {
                let (own, bulk) = (growth.of_node[node as usize], bulk(node));
                let admit = |cluster| cluster == own || fits(growth, bulk, cluster);
                let best = tally.strongest(graph, &growth.of_node, node, key.with(number), admit);
                best.filter(|&cluster| cluster != own).map(|cluster| (cluster, bulk))
            };
            let (stage, mut moved) = (format!("clustering, pass {}", number + 1), 0);
            let apply = |growth: &mut Growth, node, (cluster, bulk): (u32, f64)| {
                // Two nodes that chose each other would otherwise only change places.
                if growth.members[cluster as usize] > 0 && fits(growth, bulk, cluster) {
                    growth.join(node, bulk, cluster);
                    moved += 1;
                }
            };
            Pass { stage: &stage, monitor }.vote(nodes, &mut growth, propose, apply)?;
            if moved <= nodes / SETTLED {
                break;
            }
        }

        // Nodes left alone go with others that wanted the same full cluster, as the leaves of a hub
        // do, or that have no link at all. `open` has the cluster being filled for each wish.
        let mut open = vec![NONE; nodes as usize + 1];
        let propose = |growth: &Growth, tally: &mut Tally, node| {
            let mut wish = || tally.strongest(graph, &growth.of_node, node, key, |_| true);
            growth.is_alone(node).then(|| wish().unwrap_or(nodes))
        };
        let apply = |growth: &mut Growth, node: u32, wish: u32| match open[wish as usize] {
            cluster if cluster != NONE && fits(growth, bulk(node), cluster) => {
                growth.join(node, bulk(node), cluster);
            }
            _ => open[wish as usize] = growth.of_node[node as usize],
        };
        Pass { stage: "clustering", monitor }.vote(nodes, &mut growth, propose, apply)?;
        Ok(Self::renumbered(growth))
    }

    fn renumbered(Growth { mut of_node, members: mut numbers, .. }: Growth) -> Self {
        let mut count = 0;
        for members in &mut numbers {
            count += u32::from(std::mem::replace(members, count) > 0);
        }
        of_node.iter_mut().for_each(|cluster| *cluster = numbers[*cluster as usize]);
        Self { of_node, count }
    }

    /// Replaces each cluster by the one that `coarser` puts it in.
    pub fn merge(&mut self, coarser: &Self) {
        self.of_node.iter_mut().for_each(|cluster| *cluster = coarser.of_node[*cluster as usize]);
        self.count = coarser.count;
    }
}
