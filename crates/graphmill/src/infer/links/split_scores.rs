//! The metrics of one split.
//!
//! A split's scores never consult a later split, so the test edges have no say in which model is kept.

use std::collections::BTreeMap;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{End, Pair, Pairs, Split};

use super::protocol::Protocol;
use super::ranking::Ranker;
use crate::Result;
use crate::config::{Metric, SAMPLED_VALIDATION};
use crate::task::links::{Answered, Partners, Query, Rankings, TopLists, ranks_among};

/// Random pairs are drawn in this many rounds at most. On a graph with nearly every edge, that
/// leaves fewer negatives than edges.
const ROUNDS_OF_DRAWS: u64 = 16;

/// Scores by the names of their metrics. One that the split does not define is missing.
pub(crate) type Scores = BTreeMap<String, f64>;

#[derive(Clone, Copy)]
pub(super) struct SplitScores<'a> {
    pub ranker: Ranker<'a>,
    pub split: Split,
    /// Whether a large split is scored on evenly spaced edges or queries alone.
    pub is_sampled: bool,
}

/// The splits before `split`, whose answers are known by then.
pub(super) fn earlier_than(split: Split) -> &'static [Split] {
    &Split::ALL[..split as usize]
}

impl SplitScores<'_> {
    /// The metrics that share a [`Protocol`] share its work.
    pub fn take(&self, metrics: &[Metric]) -> Result<Scores> {
        let protocol_of = |metric| Protocol::of(self.ranker.links, self.split, metric);
        let mut scores = Scores::new();
        let mut left = metrics.to_vec();
        while let Some(&first) = left.first() {
            let protocol = protocol_of(first);
            let alike: Vec<_> = left.extract_if(.., |it| protocol_of(*it) == protocol).collect();
            let score: Box<dyn Fn(Metric) -> Option<f64>> = if protocol == Protocol::Lists {
                let longest = alike.iter().filter_map(|metric| metric.list_length()).max();
                let lists = self.lists(longest.map_or(1, |length| length.get() as usize))?;
                Box::new(move |metric| lists.score(metric))
            } else {
                let rankings = self.rankings(protocol)?;
                Box::new(move |metric| rankings.score(metric))
            };
            scores.extend(alike.into_iter().filter_map(|it| Some((it.to_string(), score(it)?))));
        }
        Ok(scores)
    }

    fn step_for(&self, count: usize) -> usize {
        if self.is_sampled { count.div_ceil(SAMPLED_VALIDATION).max(1) } else { 1 }
    }

    /// Every `step`-th of `pairs`, asked for one `end`.
    fn asked(&self, pairs: Pairs<'_>, step: usize, end: End) -> Result<Vec<Answered>> {
        let numbers = (0..pairs.len()).step_by(step);
        numbers.map(|at| Ok(self.ranker.links.ask(pairs.get(at)?, end))).collect()
    }

    fn known_answers(&self, splits: &[Split], queries: &[Query]) -> Result<Partners> {
        let Ranker { context, links, .. } = self.ranker;
        context.compute(|| Partners::new(links, splits, queries.iter().copied()))
    }

    /// The answers that this split and the earlier ones have for the queries of `pairs`.
    fn answers_so_far(&self, pairs: &[Answered]) -> Result<Partners> {
        let queries: Vec<_> = pairs.iter().map(|pair| pair.query).collect();
        self.known_answers(&Split::ALL[..=self.split as usize], &queries)
    }

    fn rankings(&self, protocol: Protocol) -> Result<Rankings> {
        let links = self.ranker.links;
        let pairs = links.stored.pairs(self.split);
        let step = self.step_for(pairs.len());
        let mut ranks = Vec::new();
        match protocol {
            Protocol::Own => {
                for end in [End::Destination, End::Source] {
                    let Some(wrong) = links.stored.wrong_ends(self.split, end) else { continue };
                    let edges = self.asked(pairs, step, end)?;
                    ranks.extend(self.ranker.among_own(
                        &edges,
                        wrong.width(),
                        |number, places| {
                            let first = links.candidates(edges[number].query).start;
                            places.extend(wrong.of(number * step)?.iter().map(|node| first + node));
                            Ok(())
                        },
                    )?);
                }
            }
            Protocol::Shared | Protocol::Drawn => {
                let edges = self.asked(pairs, step, End::Destination)?;
                let negatives = match links.stored.negatives(self.split) {
                    Some(given) if protocol == Protocol::Shared => {
                        self.asked(given, 1, End::Destination)?
                    }
                    _ => self.draw_negatives(&edges)?,
                };
                ranks = ranks_among(&self.ranker.listed(&edges)?, self.ranker.listed(&negatives)?);
            }
            Protocol::Filtered | Protocol::Lists => {
                let mut edges = Vec::new();
                for &end in links.asked_ends() {
                    edges.extend(self.asked(pairs, step, end)?);
                }
                edges.sort_unstable();
                ranks = self.ranker.among_all(&edges, &self.answers_so_far(&edges)?)?;
            }
        }
        Ok(Rankings { ranks, are_shared: matches!(protocol, Protocol::Shared | Protocol::Drawn) })
    }

    /// A random pair in the relation of each of `edges`. They are the same for every run.
    fn draw_negatives(&self, edges: &[Answered]) -> Result<Vec<Answered>> {
        let links = self.ranker.links;
        let mut relations: Vec<_> = edges.iter().map(|edge| edge.query.relation()).collect();
        let mut negatives = Vec::with_capacity(edges.len());
        for round in 0..ROUNDS_OF_DRAWS {
            let key =
                Key::new(Purpose::Negatives, self.split as u64).with_name("held out").with(round);
            let draw = |(&relation, number): (&u32, u64)| {
                let target = links.target(relation);
                let node_of = |end: End, node_type: usize| {
                    let count = links.places_of(node_type).len() as u64;
                    key.with(number).with(end as u64).below(count) as u32
                };
                let source = node_of(End::Source, target.source);
                let destination = node_of(End::Destination, target.destination);
                links.ask(Pair { relation, source, destination }, End::Destination)
            };
            let drawn: Vec<_> = relations.iter().zip(0..).map(draw).collect();
            let known = self.answers_so_far(&drawn)?;
            relations.clear();
            for pair in drawn {
                if pair.query.node == pair.answer || known.has(pair.query, pair.answer) {
                    relations.push(pair.query.relation());
                } else {
                    negatives.push(pair);
                }
            }
            if relations.is_empty() {
                break;
            }
        }
        Ok(negatives)
    }

    /// The distinct queries of the split, in order.
    pub fn queries(&self) -> Result<Vec<Query>> {
        let links = self.ranker.links;
        let mut queries = Vec::new();
        links.for_each(&[self.split], links.asked_ends(), |pair| queries.push(pair.query))?;
        queries.sort_unstable();
        queries.dedup();
        Ok(queries)
    }

    fn lists(&self, length: usize) -> Result<TopLists> {
        let queries = self.queries()?;
        let step = self.step_for(queries.len());
        let queries: Vec<_> = queries.into_iter().step_by(step).collect();
        let seen = self.known_answers(earlier_than(self.split), &queries)?;
        let wanted = self.known_answers(&[self.split], &queries)?;
        let mut lists = TopLists::default();
        self.ranker.best(&queries, length, &seen, |query, best| {
            // An answer that is never offered cannot be asked of a list.
            let own_node = self.ranker.links.excluded(query);
            let can_be_offered =
                |&answer: &u32| !seen.has(query, answer) && Some(answer) != own_node;
            if let count @ 1.. = wanted.of(query).filter(can_be_offered).count() {
                lists.add(best.iter().map(|it| wanted.has(query, it.place)), count);
            }
            Ok(())
        })?;
        Ok(lists)
    }
}
