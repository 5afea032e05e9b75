//! What a split's edges are ranked against, under scores that are set by hand.

use graphmill_dataset::Split;

use super::ranking::Ranker;
use super::scorer::{AllPairs, Asked, PairScorer};
use super::split_scores::SplitScores;
use crate::task::links::fixture::Fixture;
use crate::task::links::{Partners, Query};
use crate::{ErrorKind, Result};

/// Gives each answer its own score, whatever the query.
struct ByAnswer(Vec<f32>);

struct AskedByAnswer<'a> {
    by_place: &'a [f32],
    queries: usize,
    scores: Vec<f32>,
}

impl ByAnswer {
    /// Any other node scores zero.
    fn new(fixture: &Fixture, scores: &[(&str, f32)]) -> Self {
        let mut all = vec![0.0; fixture.links().place_count() as usize];
        scores.iter().for_each(|&(id, score)| all[fixture.place(id) as usize] = score);
        Self(all)
    }
}

impl PairScorer for ByAnswer {
    fn work_per_pair(&self) -> f64 {
        1.0
    }

    fn queries_at_once(&self) -> usize {
        2
    }

    fn ask<'a>(&'a self, queries: &'a [Query]) -> Result<Box<dyn Asked + 'a>> {
        Ok(Box::new(AskedByAnswer {
            by_place: &self.0,
            queries: queries.len(),
            scores: Vec::new(),
        }))
    }
}

impl Asked for AskedByAnswer<'_> {
    fn listed(&mut self, _: Vec<u32>, answers: &[u32]) -> Result<&[f32]> {
        self.scores = answers.iter().map(|&place| self.by_place[place as usize]).collect();
        Ok(&self.scores)
    }

    fn against(&mut self, candidates: &[u32]) -> Result<&[f32]> {
        let AllPairs { asked, answers } = AllPairs::of(self.queries, candidates);
        self.listed(asked, &answers)
    }
}

fn score(fixture: &Fixture, scorer: &ByAnswer, split: Split, metric: &str) -> Result<Option<f64>> {
    let ranker = Ranker { context: &fixture.context, links: &fixture.links(), scorer, stage: "" };
    let scores =
        SplitScores { ranker, split, is_sampled: false }.take(&[metric.parse().unwrap()])?;
    Ok(scores.get(metric).copied())
}

/// User u has seen a, and will see c. The others only make the items exist.
const SEEN: &str = "src,dst,split u,a,train v,b,train v,c,train w,a,train v,a,valid u,c,test";

#[test]
fn another_true_answer_does_not_count_against_an_edge() {
    let fixture = Fixture::of_purchases(SEEN);
    let scorer = ByAnswer::new(&fixture, &[("c", 0.5), ("a", 0.9), ("b", 0.7)]);
    assert_eq!(score(&fixture, &scorer, Split::Test, "mrr").unwrap(), Some(0.5));
}

#[test]
fn seen_items_are_not_recommended() {
    let fixture = Fixture::of_purchases(SEEN);
    let scorer = ByAnswer::new(&fixture, &[("a", 3.0), ("b", 2.0), ("c", 1.0)]);
    assert_eq!(score(&fixture, &scorer, Split::Test, "recall@2").unwrap(), Some(1.0));
    let ndcg = score(&fixture, &scorer, Split::Test, "ndcg@2").unwrap().unwrap();
    assert!((ndcg - 0.631).abs() < 5e-4, "{ndcg}");
}

#[test]
fn validation_does_not_filter_by_the_test_edges() {
    let fixture =
        Fixture::of_purchases("src,dst,split u,a,train v,b,train v,c,train u,b,valid u,c,test");
    let scorer = ByAnswer::new(&fixture, &[("b", 1.0), ("c", 2.0)]);
    assert_eq!(score(&fixture, &scorer, Split::Valid, "mrr").unwrap(), Some(0.5));
    assert_eq!(score(&fixture, &scorer, Split::Valid, "recall@1").unwrap(), Some(0.0));
    assert_eq!(score(&fixture, &scorer, Split::Test, "mrr").unwrap(), Some(1.0));
}

#[test]
fn a_score_of_nan_is_an_error_and_not_the_first_rank() {
    let fixture = Fixture::of_purchases(SEEN);
    let scorer = ByAnswer::new(&fixture, &[("c", f32::NAN)]);
    for metric in ["mrr", "roc-auc", "recall@2"] {
        let error = score(&fixture, &scorer, Split::Test, metric).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Diverged, "{metric}");
    }
}

/// 2,500 items, which is three blocks of candidates. User u has seen every tenth.
fn many_items() -> Fixture {
    let user_of = |item: u32| if item.is_multiple_of(10) { "u" } else { "v" };
    let rows: String = (0..2500).map(|item| format!("{},i{item},train ", user_of(item))).collect();
    Fixture::of_purchases(&format!("src,dst,split {rows} v,i0,valid u,i1501,test"))
}

#[test]
fn an_edge_is_ranked_against_all_items_and_not_a_sample() {
    let fixture = many_items();
    let mut scorer = ByAnswer::new(&fixture, &[("i1501", 1.0)]);
    // Five items in each block score higher, and u has seen one of each five.
    for first in [8, 1208, 2408] {
        (first..first + 5)
            .for_each(|item| scorer.0[fixture.place(&format!("i{item}")) as usize] = 2.0);
    }
    let at = |metric| score(&fixture, &scorer, Split::Test, metric).unwrap();
    assert_eq!([at("mrr"), at("recall@12"), at("recall@13")], [1.0 / 13.0, 0.0, 1.0].map(Some));
}

#[test]
fn the_best_candidates_are_those_of_a_full_sort_with_ties_in_the_order_of_the_nodes() {
    let fixture = many_items();
    let links = &fixture.links();
    let scorer =
        &ByAnswer((0..links.place_count()).map(|place| (place * 7919 % 613) as f32).collect());
    let ranker = Ranker { context: &fixture.context, links, scorer, stage: "" };
    let query = links.query_from(0, fixture.place("u"));
    let known = Partners::new(links, &[Split::Train], [query].into_iter()).unwrap();
    let mut sorted: Vec<_> = links.candidates(query).filter(|&it| !known.has(query, it)).collect();
    sorted.sort_by_key(|&place| -(scorer.0[place as usize] as i32));
    for length in [1, 20, 2250, usize::MAX] {
        let mut found = Vec::new();
        let take = |_, best: Vec<super::ranking::Scored>| {
            found.extend(best.iter().map(|it| it.place));
            Ok(())
        };
        ranker.best(&[query], length, &known, take).unwrap();
        assert_eq!(found, sorted[..length.min(2250)]);
    }
}

#[test]
fn a_graph_with_every_edge_has_no_auc_and_does_not_hang() {
    let fixture = Fixture::of_purchases("src,dst,split u,a,train v,b,train u,b,valid v,a,test");
    let scorer = ByAnswer::new(&fixture, &[]);
    assert_eq!(score(&fixture, &scorer, Split::Test, "roc-auc").unwrap(), None);
    assert_eq!(score(&fixture, &scorer, Split::Test, "mrr").unwrap(), Some(1.0));
}
