//! The scores of pairs that take no learning, and that any model must beat.

use std::collections::HashMap;

use graphmill_dataset::Split;

use super::scorer::{AllPairs, Asked, PairScorer};
use crate::Result;
use crate::task::links::{Links, Neighbors, Query};

pub(super) enum LinkBaseline<'a> {
    /// The number of neighbours that a pair shares in the training split.
    CommonNeighbors(&'a Neighbors),
    /// How many training pairs have a node as their answer, by the kind of query and the node.
    Popularity(HashMap<[u32; 2], u32>),
}

impl LinkBaseline<'_> {
    pub fn popularity(links: &Links<'_>) -> Result<Self> {
        let mut counts = HashMap::new();
        links.for_each(&[Split::Train], links.asked_ends(), |pair| {
            *counts.entry([pair.query.kind, pair.answer]).or_default() += 1;
        })?;
        Ok(Self::Popularity(counts))
    }

    /// What it ranks by, in words.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CommonNeighbors(_) => "common neighbours",
            Self::Popularity(_) => "popularity",
        }
    }

    fn score(&self, query: Query, answer: u32) -> f32 {
        match self {
            Self::CommonNeighbors(neighbors) => neighbors.in_common([query.node, answer]) as f32,
            Self::Popularity(counts) => {
                counts.get(&[query.kind, answer]).map_or(0.0, |&it| it as f32)
            }
        }
    }
}

impl PairScorer for LinkBaseline<'_> {
    fn work_per_pair(&self) -> f64 {
        match self {
            Self::CommonNeighbors(_) => 4000.0,
            Self::Popularity(_) => 50.0,
        }
    }

    fn queries_at_once(&self) -> usize {
        256
    }

    fn ask<'a>(&'a self, queries: &'a [Query]) -> Result<Box<dyn Asked + 'a>> {
        Ok(Box::new(AskedBaseline { baseline: self, queries, scores: Vec::new() }))
    }
}

struct AskedBaseline<'a> {
    baseline: &'a LinkBaseline<'a>,
    queries: &'a [Query],
    scores: Vec<f32>,
}

impl Asked for AskedBaseline<'_> {
    fn listed(&mut self, asked: Vec<u32>, answers: &[u32]) -> Result<&[f32]> {
        let queries = asked.into_iter().map(|number| self.queries[number as usize]);
        let score = |(query, &answer)| self.baseline.score(query, answer);
        self.scores = queries.zip(answers).map(score).collect();
        Ok(&self.scores)
    }

    fn against(&mut self, candidates: &[u32]) -> Result<&[f32]> {
        if matches!(self.baseline, LinkBaseline::CommonNeighbors(_)) {
            let AllPairs { asked, answers } = AllPairs::of(self.queries.len(), candidates);
            return self.listed(asked, &answers);
        }
        // Queries of one kind have the same scores.
        self.scores.clear();
        for alike in self.queries.chunk_by(|a, b| a.kind == b.kind) {
            let first = self.scores.len();
            self.scores.extend(candidates.iter().map(|&it| self.baseline.score(alike[0], it)));
            for _ in 1..alike.len() {
                self.scores.extend_from_within(first..first + candidates.len());
            }
        }
        Ok(&self.scores)
    }
}
