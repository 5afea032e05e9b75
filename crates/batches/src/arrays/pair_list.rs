//! Pairs as examples: a batch of them becomes seed nodes, and positions among those.

use std::sync::Arc;

use foldhash::HashMap;
use graphmill_base::{Key, Purpose};
use graphmill_sample::{Edge, LeftOut, Seeds};

use super::error::{Error, Result, invalid};
use super::negatives::Negatives;
use super::seed_list::{NodeList, SeedNodes, at_places};
use super::topology::Topology;
use crate::schedule::Share;

/// More than a batch could have rows for.
const MAX_NEGATIVES: usize = 1 << 26;

/// The pairs as the user gave them. They need not be edges.
pub struct SeedPairs<'a> {
    /// The source of each, with the pair's time.
    pub sources: SeedNodes<'a>,
    /// The destination of each.
    pub destinations: SeedNodes<'a>,
    /// What is drawn beside them.
    pub negatives: Option<Arc<Negatives>>,
    /// Where a batch must not see its own pairs. Only blocks without times heed that.
    pub hidden: HiddenEdges,
}

/// The relations that may hold a pair as an edge.
#[derive(Clone, Default)]
pub struct HiddenEdges {
    /// From its source to its destination.
    pub forward: Vec<u32>,
    /// The other way round.
    pub reverse: Vec<u32>,
}

/// The same once they are checked.
pub(super) struct PairList {
    pub sources: NodeList,
    destinations: NodeList,
    negatives: Option<Arc<Negatives>>,
    hidden: HiddenEdges,
    keeps_repeats: bool,
}

/// The seed nodes of one type, in a batch that is being laid out.
#[derive(Default)]
struct SeedsOfType {
    nodes: Vec<u32>,
    times: Vec<i64>,
}

impl PairList {
    pub fn new(given: SeedPairs<'_>, keeps_repeats: bool, topology: &Topology) -> Result<Self> {
        if given.sources.nodes.len() != given.destinations.nodes.len() {
            return invalid("there must be as many sources as destinations");
        }
        Ok(Self {
            sources: NodeList::new(given.sources, topology)?,
            destinations: NodeList::new(given.destinations, topology)?,
            negatives: given.negatives,
            hidden: given.hidden,
            keeps_repeats,
        })
    }

    pub fn check_batch_size(&self, pairs: usize) -> Result<()> {
        match &self.negatives {
            Some(negatives) if negatives.count_for(pairs) > MAX_NEGATIVES => Err(Error::TooLarge),
            _ => Ok(()),
        }
    }

    fn types(&self) -> [usize; 2] {
        [self.sources.node_type, self.destinations.node_type]
    }

    /// The sources and the destinations of a share, each followed by its negatives. Negative number
    /// `n` belongs to pair `n` modulo the number of pairs.
    fn ends(&self, share: Share<'_>) -> [Vec<u32>; 2] {
        let mut ends =
            [&self.sources, &self.destinations].map(|list| at_places(&list.nodes, share.own));
        let Some(negatives) = &self.negatives else { return ends };
        let keys = keys_of_pairs(share);
        for (end, nodes) in ends.iter_mut().enumerate() {
            let Some(candidates) = negatives.candidates(end) else { continue };
            let draw = |number: usize| {
                let pair = number % keys.len();
                let key = keys[pair].with(end as u64).with((number / keys.len()) as u64);
                let time = self.sources.times.as_ref().map(|it| it[share.own[pair] as usize]);
                candidates.draw(key, time)
            };
            nodes.extend((0..negatives.count_for(keys.len())).map(draw));
        }
        ends
    }

    /// As PyG has them: ascending and distinct, or else the sources and then the destinations.
    pub fn seeds(&self, share: Share<'_>) -> Seeds {
        let times = self.sources.times.as_ref().map(|times| at_places(times, share.own));
        let mut by_type: Vec<SeedsOfType> = Vec::new();
        by_type.resize_with(self.types()[0].max(self.types()[1]) + 1, SeedsOfType::default);
        for (node_type, nodes) in self.types().into_iter().zip(self.ends(share)) {
            let own = &mut by_type[node_type];
            own.times.extend(times.iter().flatten().cycle().take(nodes.len()));
            own.nodes.extend(nodes);
        }

        let all_times = by_type.iter().flat_map(|it| &it.times).copied().collect();
        let mut seeds = Seeds::default().with_times(all_times).without(self.left_out(share));
        for (node_type, SeedsOfType { mut nodes, .. }) in by_type.into_iter().enumerate() {
            if !self.keeps_repeats {
                nodes.sort_unstable();
                nodes.dedup();
            }
            seeds = seeds.with_type(node_type, nodes);
        }
        seeds
    }

    /// Where each of the [`ends`](Self::ends) of `share` lies among its `seeds` of that type.
    pub fn positions(&self, share: Share<'_>, seeds: &Seeds) -> [Vec<u32>; 2] {
        let [sources, destinations] = self.ends(share);
        let [source_type, destination_type] = self.types();
        if self.keeps_repeats {
            let first = if source_type == destination_type { sources.len() as u32 } else { 0 };
            let last = first + destinations.len() as u32;
            return [(0..sources.len() as u32).collect(), (first..last).collect()];
        }
        let find = |nodes: Vec<u32>, node_type: usize| {
            let sorted = seeds.nodes(node_type);
            nodes.iter().map(|node| sorted.partition_point(|it| it < node) as u32).collect()
        };
        [find(sources, source_type), find(destinations, destination_type)]
    }

    /// The pairs of all ranks, so that a sample does not depend on how a batch is shared.
    fn left_out(&self, share: Share<'_>) -> LeftOut {
        let mut edges = Vec::new();
        for &place in share.all {
            let source = self.sources.nodes[place as usize];
            let destination = self.destinations.nodes[place as usize];
            for &relation in &self.hidden.forward {
                edges.push(Edge { relation, source, destination });
            }
            for &relation in &self.hidden.reverse {
                edges.push(Edge { relation, source: destination, destination: source });
            }
        }
        LeftOut::new(edges)
    }
}

/// What keys the negatives of each pair of a share. It goes by the pair, and not by its position,
/// which depends on the number of ranks. A pair that is in a batch twice gets other negatives then.
fn keys_of_pairs(share: Share<'_>) -> Vec<Key> {
    let key = Key::new(Purpose::Negatives, share.draw.key.bits()).with(share.draw.step);
    let mut occurrences = HashMap::<u32, u64>::default();
    let key_of = |&place: &u32| {
        let count = occurrences.entry(place).or_default();
        *count += 1;
        key.with(place.into()).with(*count)
    };
    share.own.iter().map(key_of).collect()
}
