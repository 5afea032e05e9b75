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
