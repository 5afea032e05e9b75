//! Scoring links that have times. A node's row depends on the time, so each pair has its own two.

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Split, Table, Time};
use graphmill_history::Sight;
use graphmill_kernels::{Cpu, Device};
use graphmill_models::{Model, Queries};

use super::embedder::Embedder;
use super::scorer::check_scores;
use super::trained::rows_of;
use crate::data::{BoundData, Loaded, Meaning};
use crate::infer::sampled::SampledInference;
use crate::task::links::{Links, Rank, Rankings, TimedLinks, Trials};
use crate::{Error, Result};

/// A held-out edge is ranked against this many destinations, drawn from those of its time.
const NEGATIVES: usize = 20;
pub(super) const AGAINST: &str = "20 random destinations of each edge's time";
pub(super) const BASELINE: &str = "a pair's earlier edges and then by popularity";
/// A large split is validated on this many of its edges.
const SAMPLED_EDGES: usize = 1000;
const PAIRS_AT_ONCE: usize = 1 << 15;

pub(crate) struct TimedScorer<'a, D: Device> {
    bound: &'a BoundData<'a, D>,
    model: &'a Model<D>,
    links: &'a Links<'a>,
    timed: TimedLinks<'a>,
    embedder: Embedder,
}

/// How the edges of one split have fared. Only rank 0 knows.
pub(super) struct Ranked {
    pub by_model: Rankings,
    pub by_baseline: Rankings,
}

/// The rank of each edge of `trials` among its negatives, but for any that are the edge itself.
fn ranks(trials: &Trials, scores: &[f32]) -> impl Iterator<Item = Rank> {
    let each = trials.each();
    trials.destinations.chunks(each).zip(scores.chunks(each)).map(|(nodes, scores)| {
        let mut rank = Rank::default();
        let negatives = nodes.iter().zip(scores).filter(|(node, _)| **node != nodes[0]);
        negatives.for_each(|(_, &score)| rank.add(scores[0], &[score]));
        rank
    })
}

impl<'a, D: Device> TimedScorer<'a, D> {
    /// `None` unless `links` have times.
    pub fn of(
        bound: &'a BoundData<'a, D>,
        model: &'a Model<D>,
        links: &'a Links<'a>,
    ) -> Result<Option<Self>> {
        let Some(timed) = TimedLinks::of(links) else { return Ok(None) };
        Ok(Some(Self {
            bound,
            model,
            links,
            timed,
            embedder: Embedder::new(bound.device, model, links)?,
        }))
    }

    /// The pairs of `trials`, each with the last time that it sees.
    fn pairs(&self, trials: &Trials) -> impl Iterator<Item = ([u32; 2], Time)> {
        let end = self.bound.times.as_of.unwrap_or(Time::MAX);
        trials.pairs().map(move |(ends, time)| (ends, time.min(end)))
    }

    /// The row of each of `nodes` at its time. All ranks compute them, and rank 0 gets them.
    fn rows(
        &self,
        node_type: usize,
        nodes: &[u32],
        times: &[Time],
        purpose: &str,
    ) -> Result<Loaded<Cpu>> {
        let Self { bound, model, embedder, .. } = self;
        let examples = &(0..nodes.len() as u32).collect::<Vec<_>>();
        let meaning = Meaning::of_listed(node_type, nodes, times);
        let mut rows = Vec::new();
        SampledInference { bound, meaning, examples, layers: model.depth() }.run(
            model,
            purpose,
            |_, outputs| {
                rows.extend(bound.context.compute(|| embedder.decoder.embeddings(outputs))?);
                Ok(())
            },
        )?;
        let table = Table::from_values(&rows, embedder.decoder.width());
        let index = (0..table.rows() as u32).collect();
        Ok(Cpu::default().load_rows(table, None, index)?)
    }

    /// On rank 0, the score of each pair of `trials`.
    pub fn scores(&self, trials: &Trials, purpose: &str) -> Result<Vec<f32>> {
        let Self { bound, links, timed, embedder, .. } = self;
        let sources = self.rows(timed.target.source, &trials.sources, &trials.times, purpose)?;
        let times = trials.times_of_destinations();
        let destinations =
            self.rows(timed.target.destination, &trials.destinations, &times, purpose)?;
        let score = || {
            let past = bound.past().filter(|_| embedder.decoder.spec().evidence > 0);
            let evidence =
                past.map(|past| timed.evidence(&past, self.pairs(trials))).transpose()?;
            let mut scoring = embedder.decoder.scoring();
            let relations = vec![links.vector(links.query_from(0, 0)); trials.sources.len()];
            scoring.ask(Queries { nodes: rows_of(&sources), relations })?;
            let asked =
                (0..trials.destinations.len()).map(|at| (at / trials.each()) as u32).collect();
            let scores =
                scoring.listed(asked, rows_of(&destinations), &evidence.unwrap_or_default())?;
            check_scores(scores).map(|()| scores.to_vec())
        };
        Ok(bound.context.ranks().on_first(|| bound.context.compute(score))?.unwrap_or_default())
    }

    /// What takes no learning: that a pair repeats itself, and that a busy destination stays busy.
    fn baseline(&self, trials: &Trials) -> Result<Vec<f32>> {
        let past = self.bound.past().expect("a graph with times has a past");
        let relation = self.timed.target.relation;
        let score = |(ends, time): ([u32; 2], Time)| {
            let degree = past.degree(relation, ends[1], Sight::until(time))? as f32;
            Ok(past.between(relation).count(ends, time)? as f32 + degree.ln_1p() / 32.0)
        };
        let scores = self.pairs(trials).map(score).collect::<Result<_, _>>();
        scores.map_err(|error| Error::from_sampling(error, self.bound.dataset))
    }

    /// Ranks the edges of `split`, or evenly spaced ones if it `is_sampled`. The negatives are the
    /// same for every run.
    pub(super) fn rank(&self, split: Split, is_sampled: bool, purpose: &str) -> Result<Ranked> {
        let count = self.links.stored.pairs(split).len();
        let step = if is_sampled { count.div_ceil(SAMPLED_EDGES).max(1) } else { 1 };
        let key = Key::new(Purpose::Negatives, split as u64).with_name("held out");
        let [mut by_model, mut by_baseline] =
            [(); 2].map(|()| Rankings { ranks: Vec::new(), are_shared: false });
        let edges: Vec<_> = (0..count).step_by(step).collect();
        for edges in edges.chunks(PAIRS_AT_ONCE / (1 + NEGATIVES)) {
            let trials = self.timed.trials(split, edges.iter().copied(), NEGATIVES, key)?;
            by_model.ranks.extend(ranks(&trials, &self.scores(&trials, purpose)?));
            by_baseline.ranks.extend(ranks(&trials, &self.baseline(&trials)?));
        }
        Ok(Ranked { by_model, by_baseline })
    }

    /// On rank 0, the score of each pair of a source and a destination, which sees what is strictly
    /// earlier than its time.
    pub fn listed(&self, pairs: &[[u32; 2]], times: &[Time]) -> Result<Vec<f32>> {
        let mut scores = Vec::new();
        for (pairs, times) in pairs.chunks(PAIRS_AT_ONCE).zip(times.chunks(PAIRS_AT_ONCE)) {
            let (sources, destinations) =
                pairs.iter().map(|&[source, destination]| (source, destination)).unzip();
            let trials = Trials {
                sources,
                destinations,
                times: times.iter().map(|time| time - 1).collect(),
            };
            scores.extend(self.scores(&trials, "predicting")?);
        }
        Ok(scores)
    }
}
