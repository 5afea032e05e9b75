//! Scoring many pairs: those of a list, or every candidate of each query.
//!
//! A task takes some queries, and goes through their candidates a block at a time. Only that block's
//! scores exist at once, so memory does not grow with the graph.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::scorer::{Asked, PairScorer, check_scores};
use crate::Result;
use crate::runtime::Context;
use crate::task::links::{Answered, Links, Partners, Query, Rank};

const CANDIDATES_AT_ONCE: usize = 1024;
const LISTED_AT_ONCE: usize = 4096;
/// The lists of one task hold about this many candidates, unless one list is longer.
const KEPT_AT_ONCE: usize = 1 << 18;
/// So many scores are compared with a list's last in one go, since nearly all fall short of it.
const SCREENED_AT_ONCE: usize = 32;
/// Between two reports of progress, each thread takes this many tasks.
const TASKS_PER_THREAD: usize = 8;

/// Who scores, and where the work runs.
#[derive(Clone, Copy)]
pub(crate) struct Ranker<'a> {
    pub context: &'a Context,
    pub links: &'a Links<'a>,
    pub scorer: &'a dyn PairScorer,
    /// The work's name on the progress bar.
    pub stage: &'a str,
}

/// A candidate and its score. Of two with one score, the one with the lower place is the greater.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scored {
    pub score: f32,
    pub place: u32,
}

impl Eq for Scored {}

impl Ord for Scored {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then(other.place.cmp(&self.place))
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The best of the candidates so far, which come in the order of their places.
struct Shortlist {
    length: usize,
    kept: BinaryHeap<Reverse<Scored>>,
    /// The score that a candidate must beat.
    bar: f32,
}

impl Shortlist {
    fn new(length: usize) -> Self {
        Self { length, kept: BinaryHeap::new(), bar: f32::NEG_INFINITY }
    }

    /// Looks at the `scores` of the places from `first` on.
    fn add(&mut self, first: u32, scores: &[f32], is_left_out: impl Fn(u32) -> bool) {
        let firsts = (first..).step_by(SCREENED_AT_ONCE);
        for (scores, first) in scores.chunks(SCREENED_AT_ONCE).zip(firsts) {
            let bar = self.bar;
            if !scores.iter().fold(false, |any, &score| any | (score > bar)) {
                continue;
            }
            for (&score, place) in scores.iter().zip(first..) {
                if score > self.bar && !is_left_out(place) {
                    self.keep(Scored { score, place });
                }
            }
        }
    }

    fn keep(&mut self, candidate: Scored) {
        if self.kept.len() == self.length {
            self.kept.pop();
        }
        self.kept.push(Reverse(candidate));
        if let Some(Reverse(last)) = self.kept.peek().filter(|_| self.kept.len() == self.length) {
            self.bar = last.score;
        }
    }

    fn best_first(self) -> Vec<Scored> {
        self.kept.into_sorted_vec().into_iter().map(|it| it.0).collect()
    }
}

impl Ranker<'_> {
    /// Does the `work` of all `tasks` in parallel, and gives `take` their results in order.
    fn run<T: Sync, R: Send>(
        &self,
        tasks: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
        mut take: impl FnMut(&T, R) -> Result,
    ) -> Result {
        let context = self.context;
        let mut done = 0;
        for wave in tasks.chunks(TASKS_PER_THREAD * context.threads()) {
            let results = || wave.par_iter().with_max_len(1).map(&work).collect::<Result<Vec<_>>>();
            for (task, result) in wave.iter().zip(context.compute(results)?) {
                take(task, result)?;
            }
            done += wave.len() as u64;
            context.advance(self.stage, done, tasks.len() as u64, None)?;
            context.check_own_stop()?;
        }
        Ok(())
    }

    /// Cuts `items` into tasks of up to `most`, within each of which the queries have the same candidates.
    fn tasks<'t, T>(
        &self,
        items: &'t [T],
        most: usize,
        query: impl Fn(&T) -> Query,
    ) -> Vec<&'t [T]> {
        let answer_type = |item: &T| self.links.answer_type(query(item));
        let runs = items.chunk_by(|a, b| answer_type(a) == answer_type(b));
        runs.flat_map(|run| run.chunks(most.min(self.scorer.queries_at_once()))).collect()
    }

    /// Shows `visit` the number of each of the `asked` queries, of which `first` is one, with a
    /// block of its scores and the place of that block's first candidate.
    fn sweep(
        &self,
        asked: &mut dyn Asked,
        first: Query,
        mut visit: impl FnMut(usize, u32, &[f32]),
    ) -> Result {
        let all = self.links.candidates(first);
        for start in all.clone().step_by(CANDIDATES_AT_ONCE) {
            let candidates: Vec<_> = (start..all.end).take(CANDIDATES_AT_ONCE).collect();
            for (number, scores) in asked.against(&candidates)?.chunks(candidates.len()).enumerate()
            {
                check_scores(scores)?;
                visit(number, start, scores);
            }
        }
        Ok(())
    }

    /// The score of each of `pairs`.
    pub fn listed(&self, pairs: &[Answered]) -> Result<Vec<f32>> {
        let score = |pairs: &&[Answered]| {
            let (queries, answers): (Vec<_>, Vec<_>) =
                pairs.iter().map(|it| (it.query, it.answer)).unzip();
            let mut asked = self.scorer.ask(&queries)?;
            let scores = asked.listed((0..pairs.len() as u32).collect(), &answers)?;
            check_scores(scores).map(|()| scores.to_vec())
        };
        let mut all = Vec::with_capacity(pairs.len());
        self.run(&pairs.chunks(LISTED_AT_ONCE).collect::<Vec<_>>(), score, |_, scores| {
            all.extend(scores);
            Ok(())
        })?;
        Ok(all)
    }

    /// The rank of each of `edges` among its own negatives, of which there are about `each`.
    /// `negatives` adds those of the edge with some number to a list.
    pub fn among_own(
        &self,
        edges: &[Answered],
        each: usize,
        negatives: impl Fn(usize, &mut Vec<u32>) -> Result + Sync,
    ) -> Result<Vec<Rank>> {
        let step = LISTED_AT_ONCE.div_ceil(each + 1);
        let rank = |&first: &usize| {
            let edges = &edges[first..edges.len().min(first + step)];
            let queries: Vec<_> = edges.iter().map(|edge| edge.query).collect();
            let mut asked = Vec::new();
            let mut answers = Vec::new();
            for (number, edge) in edges.iter().enumerate() {
                answers.push(edge.answer);
                negatives(first + number, &mut answers)?;
                asked.resize(answers.len(), number as u32);
            }
            let mut asking = self.scorer.ask(&queries)?;
            let mut scores = asking.listed(asked.clone(), &answers)?;
            check_scores(scores)?;
            let mut ranks = vec![Rank::default(); edges.len()];
            for (rank, pairs) in ranks.iter_mut().zip(asked.chunk_by(|a, b| a == b)) {
                rank.add(scores[0], &scores[1..pairs.len()]);
                scores = &scores[pairs.len()..];
            }
            Ok(ranks)
        };
        let mut all = Vec::with_capacity(edges.len());
        self.run(&(0..edges.len()).step_by(step).collect::<Vec<_>>(), rank, |_, ranks| {
            all.extend(ranks);
            Ok(())
        })?;
        Ok(all)
    }

    /// The rank of each of `edges` among all candidates but the `known` answers, which must have
    /// the edges themselves.
    pub fn among_all(&self, edges: &[Answered], known: &Partners) -> Result<Vec<Rank>> {
        let rank = |edges: &&[Answered]| {
            let (queries, answers): (Vec<_>, Vec<_>) =
                edges.iter().map(|it| (it.query, it.answer)).unzip();
            let mut asked = self.scorer.ask(&queries)?;
            let own = asked.own(&answers)?;
            check_scores(&own)?;
            let left_out_of = |&query: &Query| {
                let own_node = self.links.excluded(query).filter(|&node| !known.has(query, node));
                let mut places: Vec<_> = known.of(query).chain(own_node).collect();
                places.sort_unstable();
                places.into_iter().peekable()
            };
            let mut left_out: Vec<_> = queries.iter().map(left_out_of).collect();
            let mut ranks = vec![Rank::default(); edges.len()];
            self.sweep(&mut *asked, queries[0], |number, first, scores| {
                ranks[number].add(own[number], scores);
                let end = first + scores.len() as u32;
                while let Some(place) = left_out[number].next_if(|&place| place < end) {
                    ranks[number].remove(own[number], scores[(place - first) as usize]);
                }
            })?;
            Ok(ranks)
        };
        let mut all = Vec::with_capacity(edges.len());
        self.run(&self.tasks(edges, usize::MAX, |edge| edge.query), rank, |_, ranks| {
            all.extend(ranks);
            Ok(())
        })?;
        Ok(all)
    }

    /// Gives `take` each of `queries` in turn with its best `length` candidates, the best first.
    /// The `known` answers are no candidates, so a list may be shorter.
    pub fn best(
        &self,
        queries: &[Query],
        length: usize,
        known: &Partners,
        mut take: impl FnMut(Query, Vec<Scored>) -> Result,
    ) -> Result {
        let choose = |queries: &&[Query]| {
            let mut lists: Vec<_> = queries.iter().map(|_| Shortlist::new(length)).collect();
            self.sweep(&mut *self.scorer.ask(queries)?, queries[0], |number, first, scores| {
                let query = queries[number];
                let is_left_out = |place| {
                    self.links.excluded(query) == Some(place)
                        || known.has(query, place)
                        || !self.links.exists(place)
                        || self.scorer.has_met(query, place)
                };
                lists[number].add(first, scores, is_left_out);
            })?;
            Ok(lists.into_iter().map(Shortlist::best_first).collect::<Vec<_>>())
        };
        let tasks = self.tasks(queries, KEPT_AT_ONCE.div_ceil(length), |&query| query);
        self.run(&tasks, choose, |queries, lists| {
            queries.iter().zip(lists).try_for_each(|(&query, list)| take(query, list))
        })
    }
}
