//! Links that have times. An edge is compared with other destinations of its own time, and all of
//! them see only what is strictly earlier.

use graphmill_base::{Key, Purpose};
use graphmill_batches::Share;
use graphmill_dataset::{Dataset, LinkTask, Split, TargetRelation, Time, Times};
use graphmill_history::Past;
use graphmill_kernels::Counted;
use graphmill_models::{Negatives, PairList};
use graphmill_sample::Seeds;

use super::queries::Links;
use crate::{Error, Result};

/// The one relation of a task whose edges have times.
pub(crate) struct TimedLinks<'a> {
    dataset: &'a Dataset,
    stored: &'a LinkTask,
    pub target: TargetRelation,
    /// The times of the destinations, if they have any, and those nodes in the order of their times.
    destinations: Option<(&'a [Time], Vec<u32>)>,
}

/// Some sources, each with as many destinations to be scored at one time.
#[derive(Default)]
pub(crate) struct Trials {
    pub sources: Vec<u32>,
    /// For each source, the last time that it and its destinations see.
    pub times: Vec<Time>,
    /// Source after source. The first of each is the edge's own.
    pub destinations: Vec<u32>,
}

impl Trials {
    /// The destinations of one source.
    pub fn each(&self) -> usize {
        self.destinations.len() / self.sources.len().max(1)
    }

    /// The time of each destination.
    pub fn times_of_destinations(&self) -> Vec<Time> {
        self.times.iter().flat_map(|&time| std::iter::repeat_n(time, self.each())).collect()
    }

    /// The two ends and the time of each pair, in the order of the destinations.
    pub fn pairs(&self) -> impl Iterator<Item = ([u32; 2], Time)> {
        let each = self.each();
        let pair = move |(at, &end): (usize, &u32)| {
            ([self.sources[at / each], end], self.times[at / each])
        };
        self.destinations.iter().enumerate().map(pair)
    }
}

impl<'a> TimedLinks<'a> {
    /// `None` unless `links` have times.
    pub fn of(links: &Links<'a>) -> Option<Self> {
        let target = *links.target(0);
        let nodes = &links.dataset.node_types()[target.destination];
        let in_order = |times: &'a [Time]| {
            let mut order: Vec<_> = (0..nodes.count).collect();
            order.sort_by_key(|&node| times[node as usize]);
            (times, order)
        };
        links.stored.is_timed().then(|| Self {
            dataset: links.dataset,
            stored: links.stored,
            target,
            destinations: nodes.times.as_ref().map(Times::values).map(in_order),
        })
    }

    /// Any destination that is there at `time`, unless none is.
    fn any_destination(&self, key: Key, time: Time) -> Option<u32> {
        let Some((times, order)) = &self.destinations else {
            let count = self.dataset.node_types()[self.target.destination].count;
            return Some(key.below(count.into()) as u32);
        };
        let count = order.partition_point(|&node| times[node as usize] <= time);
        order[..count].get(key.below(count as u64) as usize).copied()
    }

    /// The `edges` of `split`, each with that many `negatives`. A draw extends `key` by the number
    /// of its edge, and those follow the order of time.
    pub fn trials(
        &self,
        split: Split,
        edges: impl Iterator<Item = usize>,
        negatives: usize,
        key: Key,
    ) -> Result<Trials> {
        let times = self.stored.times(split).unwrap_or_default();
        let mut trials = Trials::default();
        for edge in edges {
            let pair = self.stored.pairs(split).get(edge)?;
            trials.sources.push(pair.source);
            let time = times[edge].saturating_sub(1);
            trials.times.push(time);
            trials.destinations.push(pair.destination);
            for number in 0..negatives as u64 {
                let drawn = self.any_destination(key.with(edge as u64).with(number), time);
                trials.destinations.push(drawn.unwrap_or(pair.destination));
            }
        }
        Ok(trials)
    }

    /// Those of one rank's `share` of a batch of training under this `seed`.
    pub fn in_training(&self, share: Share<'_>, negatives: usize, seed: u64) -> Result<Trials> {
        let key = Key::new(Purpose::Negatives, seed).with(share.draw.step);
        self.trials(Split::Train, share.own.iter().map(|&edge| edge as usize), negatives, key)
    }

    /// Whether the sources come first among the seeds, which are in the order of their types.
    fn are_sources_first(&self) -> bool {
        self.target.source <= self.target.destination
    }

    /// All nodes of `trials`, each at its time.
    pub fn seeds(&self, trials: &Trials) -> Seeds {
        let TargetRelation { source, destination, .. } = self.target;
        let mut times = [trials.times.clone(), trials.times_of_destinations()];
        if !self.are_sources_first() {
            times.reverse();
        }
        let seeds = match source == destination {
            true => Seeds::of_type(source, [&trials.sources[..], &trials.destinations].concat()),
            false => Seeds::of_type(source, &*trials.sources)
                .with_type(destination, &*trials.destinations),
        };
        seeds.with_times(times.concat())
    }

    /// What a decoder is told of the earlier edges of each of `pairs`.
    pub fn evidence(
        &self,
        past: &Past<'_>,
        pairs: impl Iterator<Item = ([u32; 2], Time)>,
    ) -> Result<Vec<f32>> {
        let between = past.between(self.target.relation);
        let mut evidence = Vec::new();
        for (ends, time) in pairs {
            let values = between.evidence(ends, time);
            evidence.extend(values.map_err(|error| Error::from_sampling(error, self.dataset))?);
        }
        Ok(evidence)
    }

    /// What the decoder scores of `trials`, among their [`seeds`](Self::seeds). It takes evidence
    /// from the `past`, if that is given.
    pub fn pair_list(&self, trials: &Trials, past: Option<&Past<'_>>) -> Result<PairList> {
        let (edges, each) = (trials.sources.len(), trials.each());
        let all = trials.destinations.len();
        let (first_source, first_destination) =
            if self.are_sources_first() { (0, edges) } else { (all, 0) };
        // The decoder wants all edges before any negative.
        let own = (0..edges).map(|edge| edge * each);
        let order: Vec<_> = own.chain((0..all).filter(|at| at % each > 0)).collect();
        let pairs: Vec<_> = trials.pairs().collect();
        let counted = |destinations: &[u32]| {
            let mut same =
                (0..).zip(&destinations[1..]).filter(|(_, node)| **node == destinations[0]);
            let skipped = [(); 2].map(|()| same.next().map_or(Counted::NONE, |(place, _)| place));
            Counted { first: 0, end: each as u32 - 1, skipped }
        };
        let dropout_key = |&at: &usize| {
            Key::new(Purpose::Dropout, pairs[at].1 as u64).with((at % each) as u64).bits() as u32
        };
        let evidence = past.map(|past| self.evidence(past, order.iter().map(|&at| pairs[at])));
        Ok(PairList {
            seeds: match (self.target.source == self.target.destination, self.are_sources_first()) {
                (true, _) => vec![edges + all],
                (false, true) => vec![edges, all],
                (false, false) => vec![all, edges],
            },
            queries: (first_source..first_source + edges).map(|row| row as u32).collect(),
            relations: vec![0; edges],
            answers: order.iter().map(|at| (first_destination + at) as u32).collect(),
            negatives: Negatives::Listed(each.saturating_sub(1)),
            counted: trials.destinations.chunks(each.max(1)).map(counted).collect(),
            evidence: evidence.transpose()?.unwrap_or_default(),
            keys: order.iter().map(dropout_key).collect(),
        })
    }
}
