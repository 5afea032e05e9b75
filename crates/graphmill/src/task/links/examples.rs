//! The batches of training: some edges, the negatives that they are compared with, and what the
//! model must not see meanwhile.
//!
//! Negatives are not checked against the edges. Most are right by chance alone, and a check would
//! have to know the held-out edges to be any better.

use std::borrow::Cow;

use graphmill_base::{Key, Purpose};
use graphmill_batches::{Examples, Share};
use graphmill_cluster::Owners;
use graphmill_dataset::{Pair, Pairs, Split};
use graphmill_history::Past;
use graphmill_kernels::Counted;
use graphmill_models::{Negatives, PairList};
use graphmill_sample::{Edge, LeftOut, Seeds, choose_uniformly};

use super::evidence::{Hidden, Neighbors};
use super::queries::{Answered, Links};
use super::timed::{TimedLinks, Trials};
use crate::Result;
use crate::config::{LinkSettings, NegativeSampler};
use crate::task::scorer::Scorer;

/// What a draw of one step is for.
#[derive(Clone, Copy)]
enum Drawn {
    End,
    Own,
    Shared,
}

/// The training pairs. An example is the number of one.
pub(crate) struct LinkExamples<'a> {
    pub links: Links<'a>,
    pub settings: LinkSettings,
    /// If the decoder takes them as evidence.
    pub neighbors: Option<Neighbors>,
    /// If the links have times.
    timed: Option<TimedLinks<'a>>,
    end_types: Vec<usize>,
    seed: u64,
}

/// One rank's share of a batch, with nodes named by their places.
struct Batch {
    edges: Vec<Answered>,
    /// Either some for each edge, edge after edge, or an ascending list for all of them.
    negatives: Vec<u32>,
    /// All the nodes of those two, ascending.
    seeds: Vec<u32>,
}

impl<'a> LinkExamples<'a> {
    pub fn new(
        links: Links<'a>,
        settings: LinkSettings,
        neighbors: Option<Neighbors>,
        seed: u64,
    ) -> Self {
        let end_types = settings.decoder_spec(links.stored).end_types;
        Self { timed: TimedLinks::of(&links), links, settings, neighbors, end_types, seed }
    }

    pub fn train(&self) -> Pairs<'a> {
        self.links.stored.pairs(Split::Train)
    }

    fn key(&self, step: u64, purpose: Drawn) -> Key {
        Key::new(Purpose::Negatives, self.seed).with(step).with(purpose as u64)
    }

    /// Each of `examples`, asked for one end. Where either may be asked for, that is drawn.
    fn edges(&self, examples: &[u32], step: u64) -> Result<Vec<Answered>> {
        let ends = self.links.asked_ends();
        let key = self.key(step, Drawn::End);
        let ask = |&example: &u32| {
            let end = ends[key.with(example.into()).below(ends.len() as u64) as usize];
            Ok(self.links.ask(self.train().get(example as usize)?, end))
        };
        examples.iter().map(ask).collect()
    }

    fn own_negatives(&self, share: Share<'_>, edges: &[Answered]) -> Vec<u32> {
        let each = self.settings.negatives_per_edge(share.all.len());
        let key = self.key(share.draw.step, Drawn::Own);
        let mut negatives = Vec::with_capacity(edges.len() * each);
        for (&example, edge) in share.own.iter().zip(edges) {
            let candidates = self.links.candidates(edge.query);
            let key = key.with(example.into());
            let draw = |number| key.with(number).below(candidates.len() as u64) as u32;
            negatives.extend((0..each as u64).map(|number| candidates.start + draw(number)));
        }
        negatives
    }

    /// Distinct nodes of each type that any edge of the batch asks for, or all of a small type.
    fn shared_negatives(&self, share: Share<'_>) -> Result<Vec<u32>> {
        let edges = self.edges(share.all, share.draw.step)?;
        let mut negatives = Vec::new();
        for &node_type in &self.end_types {
            if !edges.iter().any(|edge| self.links.answer_type(edge.query) == node_type) {
                continue;
            }
            let places = self.links.places_of(node_type);
            let key = self.key(share.draw.step, Drawn::Shared).with(node_type as u64);
            let mut nodes =
                vec![0; self.settings.negatives_per_edge(edges.len()).min(places.len())];
            choose_uniformly(key, places.len() as u32, &mut Vec::new(), &mut nodes);
            negatives.extend(nodes.into_iter().map(|node| places.start + node));
        }
        Ok(negatives)
    }

    fn draw(&self, share: Share<'_>) -> Result<Batch> {
        let edges = self.edges(share.own, share.draw.step)?;
        let negatives = match self.settings.negative_sampler {
            NegativeSampler::Uniform => self.own_negatives(share, &edges),
            NegativeSampler::Shared => self.shared_negatives(share)?,
            NegativeSampler::InBatch => {
                let of_all_ranks = self.edges(share.all, share.draw.step)?;
                distinct(of_all_ranks.iter().map(|edge| edge.answer))
            }
        };
        let ends = edges.iter().flat_map(|edge| [edge.query.node, edge.answer]);
        let seeds = distinct(ends.chain(negatives.iter().copied()));
        Ok(Batch { edges, negatives, seeds })
    }

    /// The edges of all ranks' `examples` and their reverses, as the graph has them.
    fn left_out(&self, examples: &[u32]) -> Result<LeftOut> {
        let mut edges = Vec::with_capacity(2 * examples.len());
        for &example in examples {
            let Pair { relation, source, destination } = self.train().get(example as usize)?;
            let target = self.links.target(relation);
            edges.push(Edge { relation: target.relation as u32, source, destination });
            if let Some(reverse) = target.reverse {
                edges.push(Edge {
                    relation: reverse as u32,
                    source: destination,
                    destination: source,
                });
            }
        }
        Ok(LeftOut::new(edges))
    }

    /// Those of some ascending `places` that have one type.
    fn of_type<'p>(&self, places: &'p [u32], node_type: usize) -> &'p [u32] {
        &places[self.span_of_type(places, node_type)]
    }

    fn span_of_type(&self, places: &[u32], node_type: usize) -> std::ops::Range<usize> {
        let all = self.links.places_of(node_type);
        places.partition_point(|&it| it < all.start)..places.partition_point(|&it| it < all.end)
    }

    fn trials(&self, timed: &TimedLinks<'_>, share: Share<'_>) -> Result<Trials> {
        timed.in_training(share, self.settings.negatives_per_edge(share.all.len()), self.seed)
    }

    fn try_seeds(&self, share: Share<'_>) -> Result<Seeds> {
        if let Some(timed) = &self.timed {
            return Ok(timed.seeds(&self.trials(timed, share)?));
        }
        let places = self.draw(share)?.seeds;
        let mut seeds = Seeds::default().without(self.left_out(share.all)?);
        for &node_type in &self.end_types {
            let first = self.links.places_of(node_type).start;
            let nodes = self.of_type(&places, node_type).iter().map(|place| place - first);
            seeds = seeds.with_type(node_type, nodes.collect::<Vec<_>>());
        }
        Ok(seeds)
    }

    /// Which of the `shared` negatives count for `edge`: those of its type, but for its own ends.
    fn counted_among(&self, shared: &[u32], edge: &Answered) -> Counted {
        let span = self.span_of_type(shared, self.links.answer_type(edge.query));
        let find = |place: u32| shared.binary_search(&place).map_or(Counted::NONE, |at| at as u32);
        let own_node = self.links.excluded(edge.query).filter(|&node| node != edge.answer);
        let skipped = [find(edge.answer), own_node.map_or(Counted::NONE, find)];
        Counted { first: span.start as u32, end: span.end as u32, skipped }
    }

    /// What the decoder scores in this rank's `share` of a batch. Where it takes evidence of links
    /// with times, that comes from the `past`.
    pub fn pairs(&self, share: Share<'_>, past: Option<&Past<'_>>) -> Result<PairList> {
        if let Some(timed) = &self.timed {
            return timed.pair_list(&self.trials(timed, share)?, past);
        }
        let Batch { edges, negatives, seeds } = self.draw(share)?;
        let row_of = |place: u32| seeds.partition_point(|&seed| seed < place) as u32;
        let are_shared = self.settings.negative_sampler != NegativeSampler::Uniform;
        let each = match are_shared {
            true => negatives.len(),
            false => self.settings.negatives_per_edge(share.all.len()),
        };
        let counted = |edge: &Answered| match are_shared {
            true => self.counted_among(&negatives, edge),
            false => Counted { first: 0, end: each as u32, skipped: [Counted::NONE; 2] },
        };

        let mut listed = edges.clone();
        if self.settings.lists_negatives() {
            for (number, &Answered { query, .. }) in edges.iter().enumerate() {
                let own = if are_shared { &negatives } else { &negatives[number * each..][..each] };
                listed.extend(own.iter().map(|&answer| Answered { query, answer }));
            }
        }
        Ok(PairList {
            seeds: self.end_types.iter().map(|&it| self.of_type(&seeds, it).len()).collect(),
            queries: edges.iter().map(|edge| row_of(edge.query.node)).collect(),
            relations: edges.iter().map(|edge| self.links.vector(edge.query)).collect(),
            answers: listed.iter().map(|pair| row_of(pair.answer)).collect(),
            negatives: match self.settings.lists_negatives() {
                true => Negatives::Listed(each),
                false => Negatives::Shared(negatives.iter().copied().map(row_of).collect()),
            },
            counted: edges.iter().map(counted).collect(),
            evidence: self.evidence(share, &listed)?,
            keys: listed.iter().map(dropout_key).collect(),
        })
    }

    /// The evidence of `pairs`, without the edges of the batch.
    fn evidence(&self, share: Share<'_>, pairs: &[Answered]) -> Result<Vec<f32>> {
        let Some(neighbors) = &self.neighbors else { return Ok(Vec::new()) };
        let hidden = Hidden::new(&self.edges(share.all, share.draw.step)?);
        let describe =
            |pair: &Answered| neighbors.evidence([pair.query.node, pair.answer], &hidden);
        Ok(pairs.iter().flat_map(describe).collect())
    }
}

fn distinct(places: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut places: Vec<_> = places.collect();
    places.sort_unstable();
    places.dedup();
    places
}

fn dropout_key(pair: &Answered) -> u32 {
    Key::new(Purpose::Dropout, pair.query.node.into()).with(pair.answer.into()).bits() as u32
}

impl Examples for LinkExamples<'_> {
    /// A damaged pair leaves a batch without seeds, and [`pairs`](Self::pairs) then reports it.
    fn seeds(&self, share: Share<'_>) -> Seeds {
        self.try_seeds(share).unwrap_or_default()
    }

    fn owner(&self, example: u32, owners: Owners<'_>) -> usize {
        let of_source =
            |pair: Pair| owners.of(self.links.target(pair.relation).source)(pair.source);
        self.train().get(example as usize).map_or(0, of_source)
    }
}

/// The scorer of training batches. Their few negatives say nothing of a metric that ranks others,
/// so they have no score.
pub(crate) struct Unscored;

impl Scorer for Unscored {
    fn add(&mut self, _: &[u32], _: &[f32]) {}

    fn score(&mut self) -> Option<f64> {
        None
    }

    fn is_better(&self, score: f64, other: f64) -> bool {
        score > other
    }

    fn bytes_for(&self, _: usize) -> u64 {
        0
    }

    fn to_words(&self) -> Cow<'_, [u64]> {
        Cow::Borrowed(&[])
    }

    fn restore(&mut self, words: Vec<u64>) -> bool {
        words.is_empty()
    }
}
