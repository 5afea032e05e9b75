//! The metrics of links, from ranks and from lists of the best candidates.

use crate::config::Metric;
use crate::task::scorer::mean;

/// How one edge has fared against its negatives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rank {
    /// The negatives with a higher score.
    pub above: u32,
    /// Those with the same score.
    pub tied: u32,
    /// All of them.
    pub negatives: u32,
}

impl Rank {
    /// Counts some more negatives against an edge that scores `own`.
    #[inline]
    pub fn add(&mut self, own: f32, negatives: &[f32]) {
        self.above += negatives.iter().map(|&it| u32::from(it > own)).sum::<u32>();
        self.tied += negatives.iter().map(|&it| u32::from(it == own)).sum::<u32>();
        self.negatives += negatives.len() as u32;
    }

    /// Takes back one that has been counted, and has turned out to be no negative.
    pub fn remove(&mut self, own: f32, score: f32) {
        self.above -= u32::from(score > own);
        self.tied -= u32::from(score == own);
        self.negatives -= 1;
    }

    /// From 1. An edge takes the mean of the places that it ties for.
    fn place(self) -> f64 {
        1.0 + f64::from(self.above) + f64::from(self.tied) / 2.0
    }
}

/// The rank of each of `edges` among `negatives` that they all share. No score is NaN.
pub(crate) fn ranks_among(edges: &[f32], mut negatives: Vec<f32>) -> Vec<Rank> {
    negatives.sort_unstable_by(|a, b| b.total_cmp(a));
    let rank = |&own: &f32| {
        let above = negatives.partition_point(|&it| it > own);
        let tied = negatives.partition_point(|&it| it >= own) - above;
        Rank { above: above as u32, tied: tied as u32, negatives: negatives.len() as u32 }
    };
    edges.iter().map(rank).collect()
}

/// The ranks of the edges of a split.
pub(crate) struct Rankings {
    pub ranks: Vec<Rank>,
    /// Whether they share their negatives. Under Hits@K a tie then loses, as OGB has it.
    pub are_shared: bool,
}

impl Rankings {
    pub fn score(&self, metric: Metric) -> Option<f64> {
        let ranks = self.ranks.iter();
        match metric {
            Metric::Mrr => mean(ranks.map(|rank| rank.place().recip())),
            Metric::Hits(k) => {
                let is_hit = |rank: &Rank| match self.are_shared {
                    true => rank.above + rank.tied < k.get(),
                    false => rank.place() <= f64::from(k.get()),
                };
                mean(ranks.map(|rank| f64::from(is_hit(rank))))
            }
            Metric::RocAuc => {
                let share_below = |it: &Rank| 1.0 - (it.place() - 1.0) / f64::from(it.negatives);
                mean(ranks.filter(|rank| rank.negatives > 0).map(share_below))
            }
            _ => None,
        }
    }
}

/// One query's list of its best candidates.
struct TopList {
    /// The places in it, from 0 and ascending, that hold a right answer.
    hits: Vec<u32>,
    /// How many right answers there are, in it or not. There is at least one.
    wanted: usize,
}

impl TopList {
    fn score(&self, metric: Metric) -> Option<f64> {
        let length = metric.list_length()?.get();
        let hits = self.hits.iter().copied().take_while(|&place| place < length);
        let possible = self.wanted.min(length as usize) as u32;
        let gain = |place: u32| (f64::from(place) + 2.0).log2().recip();
        Some(match metric {
            Metric::Recall(_) => hits.count() as f64 / self.wanted as f64,
            Metric::Ndcg(_) => hits.map(gain).sum::<f64>() / (0..possible).map(gain).sum::<f64>(),
            _ => {
                let precision =
                    |(place, found): (u32, u32)| f64::from(found) / f64::from(place + 1);
                hits.zip(1..).map(precision).sum::<f64>() / f64::from(possible)
            }
        })
    }
}

/// The lists of the queries of a split.
#[derive(Default)]
pub(crate) struct TopLists(Vec<TopList>);

impl TopLists {
    /// Adds a list, as whether each of its candidates `is_right`, of a query with `wanted` answers.
    pub fn add(&mut self, is_right: impl Iterator<Item = bool>, wanted: usize) {
        let hits = (0..).zip(is_right).filter_map(|(place, is_right)| is_right.then_some(place));
        self.0.push(TopList { hits: hits.collect(), wanted });
    }

    pub fn score(&self, metric: Metric) -> Option<f64> {
        // Adding zero turns the -0.0 of an empty sum into 0.0.
        mean(self.0.iter().filter_map(|list| list.score(metric))).map(|score| score + 0.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn metric(name: &str) -> Metric {
        name.parse().unwrap()
    }

    fn against_shared(edges: &[f32], negatives: &[f32]) -> Rankings {
        Rankings { ranks: ranks_among(edges, negatives.into()), are_shared: true }
    }

    #[track_caller]
    fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
        assert!(
            found.is_some_and(|it| (it - expected).abs() <= tolerance),
            "{found:?}, not {expected}"
        );
    }

    #[test]
    fn ties_do_not_win() {
        let rankings = against_shared(&[0.5], &[0.5; 10]);
        assert_eq!(rankings.score(Metric::Mrr), Some(1.0 / 6.0));
        assert_eq!(rankings.score(metric("hits@3")), Some(0.0));
        assert_eq!(rankings.score(Metric::RocAuc), Some(0.5));
    }

    #[test]
    fn logits_that_a_sigmoid_would_round_alike_do_not_tie() {
        assert_eq!(against_shared(&[30.0], &[20.0]).score(Metric::Mrr), Some(1.0));
    }

    #[test]
    fn zeros_of_both_signs_tie() {
        assert_eq!(
            ranks_among(&[0.0], vec![-0.0, 1.0, 0.0])[0],
            Rank { above: 1, tied: 2, negatives: 3 }
        );
    }

    #[test]
    fn with_under_k_shared_negatives_every_edge_is_a_hit() {
        assert_eq!(against_shared(&[0.0], &[1.0, 2.0]).score(metric("hits@3")), Some(1.0));
    }

    #[test]
    fn a_list_is_divided_by_the_answers_that_it_could_have_held() {
        let mut lists = TopLists::default();
        lists.add([true, false, true].into_iter(), 4);
        assert_eq!(lists.score(metric("recall@3")), Some(0.5));
        assert_near(lists.score(metric("ndcg@3")), 0.704, 5e-4);
        assert_near(lists.score(metric("map@3")), 0.556, 5e-4);
        assert_eq!(lists.score(metric("recall@1")), Some(0.25));
    }

    #[derive(serde::Deserialize)]
    struct OgbAnswers {
        edges: Vec<f32>,
        shared: Vec<f32>,
        own: Vec<Vec<f32>>,
        of_shared: BTreeMap<String, f64>,
        of_own: BTreeMap<String, f64>,
    }

    #[test]
    fn the_metrics_are_those_of_ogbs_evaluator() {
        let answers: OgbAnswers = serde_json::from_str(include_str!("ogb_answers.json")).unwrap();
        let rank = |(&edge, negatives): (&f32, &Vec<f32>)| {
            let mut rank = Rank::default();
            rank.add(edge, negatives);
            rank
        };
        let ranks = answers.edges.iter().zip(&answers.own).map(rank).collect();
        let of_own = Rankings { ranks, are_shared: false };
        let of_shared = against_shared(&answers.edges, &answers.shared);
        for (rankings, expected) in [(of_own, answers.of_own), (of_shared, answers.of_shared)] {
            assert_eq!(expected.len(), 4);
            for (name, score) in expected {
                assert_near(rankings.score(metric(&name)), score, 1e-6);
            }
        }
    }
}
