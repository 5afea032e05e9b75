//! The examples that a loader goes through: nodes, or pairs of them.

use graphmill_cluster::Owners;
use graphmill_sample::{Seeds, check_seed};

use super::error::{Result, invalid};
use super::pair_list::{PairList, SeedPairs};
use super::topology::Topology;
use crate::epochs::Examples;
use crate::schedule::Share;

/// The examples as the user gave them.
#[allow(missing_docs)]
pub enum Seeding<'a> {
    Nodes(SeedNodes<'a>),
    Pairs(SeedPairs<'a>),
}

/// Some nodes of one type.
#[derive(Clone, Copy)]
pub struct SeedNodes<'a> {
    /// Their type.
    pub node_type: usize,
    /// Their ids, which may repeat.
    pub nodes: &'a [i64],
    /// In temporal sampling, the time of each.
    pub times: Option<&'a [i64]>,
}

/// The same once they are checked. An example is a place in this list.
pub(super) struct NodeList {
    pub node_type: usize,
    pub nodes: Vec<u32>,
    pub times: Option<Vec<i64>>,
}

/// The checked examples of either kind.
pub(super) enum SeedList {
    Nodes(NodeList),
    Pairs(PairList),
}

impl NodeList {
    pub fn new(given: SeedNodes<'_>, topology: &Topology) -> Result<Self> {
        if given.times.is_some_and(|times| times.len() != given.nodes.len()) {
            return invalid("there must be a time for each seed node or pair");
        }
        if u32::try_from(given.nodes.len()).is_err() {
            return invalid(format!("a loader takes up to {} nodes or pairs", u32::MAX));
        }
        let count = topology.node_counts[given.node_type];
        let nodes: Result<_, _> = given.nodes.iter().map(|&id| check_seed(id, count)).collect();
        Ok(Self {
            node_type: given.node_type,
            nodes: nodes.map_err(|error| topology.explain(error))?,
            times: given.times.map(<[i64]>::to_vec),
        })
    }
}

impl SeedList {
    /// With `keeps_repeats`, each end of a pair is a seed node of its own.
    pub fn new(given: Seeding<'_>, keeps_repeats: bool, topology: &Topology) -> Result<Self> {
        Ok(match given {
            Seeding::Nodes(nodes) => Self::Nodes(NodeList::new(nodes, topology)?),
            Seeding::Pairs(pairs) => Self::Pairs(PairList::new(pairs, keeps_repeats, topology)?),
        })
    }

    /// The nodes, or the sources of the pairs.
    fn first_nodes(&self) -> &NodeList {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Pairs(pairs) => &pairs.sources,
        }
    }

    pub fn count(&self) -> u32 {
        self.first_nodes().nodes.len() as u32
    }

    pub fn has_times(&self) -> bool {
        self.first_nodes().times.is_some()
    }

    /// Fails if a batch of that many `examples` would have too many negatives.
    pub fn check_batch_size(&self, examples: usize) -> Result<()> {
        match self {
            Self::Nodes(_) => Ok(()),
            Self::Pairs(pairs) => pairs.check_batch_size(examples),
        }
    }
}

pub(super) fn at_places<T: Copy>(values: &[T], places: &[u32]) -> Vec<T> {
    places.iter().map(|&place| values[place as usize]).collect()
}

impl Examples for SeedList {
    fn seeds(&self, share: Share<'_>) -> Seeds {
        let list = match self {
            Self::Nodes(list) => list,
            Self::Pairs(pairs) => return pairs.seeds(share),
        };
        let seeds = Seeds::of_type(list.node_type, at_places(&list.nodes, share.own));
        match &list.times {
            Some(times) => seeds.with_times(at_places(times, share.own)),
            None => seeds,
        }
    }

    fn owner(&self, place: u32, owners: Owners<'_>) -> usize {
        let list = self.first_nodes();
        owners.of(list.node_type)(list.nodes[place as usize])
    }
}
