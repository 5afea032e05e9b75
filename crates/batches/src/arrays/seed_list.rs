//! The nodes that a loader goes through.

use graphmill_cluster::Owners;
use graphmill_sample::{Seeds, check_seed};

use super::error::{Error, Result};
use super::topology::Topology;
use crate::epochs::Examples;
use crate::schedule::Share;

/// The seed nodes as the user gave them.
pub struct SeedNodes<'a> {
    /// Their type.
    pub node_type: usize,
    /// Their ids, which may repeat.
    pub nodes: &'a [i64],
    /// In temporal sampling, the time of each.
    pub times: Option<&'a [i64]>,
}

/// The same once they are checked. An example is a place in this list.
pub(super) struct SeedList {
    pub node_type: usize,
    /// From 0 up.
    pub places: Vec<u32>,
    nodes: Vec<u32>,
    times: Option<Vec<i64>>,
}

impl SeedList {
    pub fn new(given: &SeedNodes<'_>, topology: &Topology) -> Result<Self> {
        if given.times.is_some_and(|times| times.len() != given.nodes.len()) {
            let problem = "input_time must have a time for each of input_nodes";
            return Err(Error::Invalid(problem.into()));
        }
        let length = u32::try_from(given.nodes.len())
            .map_err(|_| Error::Invalid(format!("a loader takes up to {} nodes", u32::MAX)))?;
        let count = topology.node_counts[given.node_type];
        let nodes: Result<_, _> = given.nodes.iter().map(|&id| check_seed(id, count)).collect();
        Ok(Self {
            node_type: given.node_type,
            places: (0..length).collect(),
            nodes: nodes.map_err(|error| topology.explain(error))?,
            times: given.times.map(<[i64]>::to_vec),
        })
    }
}

fn at_places<T: Copy>(values: &[T], places: &[u32]) -> Vec<T> {
    places.iter().map(|&place| values[place as usize]).collect()
}

impl Examples for SeedList {
    fn seeds(&self, share: Share<'_>) -> Seeds {
        let places = share.own;
        let seeds = Seeds::of_type(self.node_type, at_places(&self.nodes, places));
        match &self.times {
            Some(times) => seeds.with_times(at_places(times, places)),
            None => seeds,
        }
    }

    fn owner(&self, place: u32, owners: Owners<'_>) -> usize {
        owners.of(self.node_type)(self.nodes[place as usize])
    }
}
