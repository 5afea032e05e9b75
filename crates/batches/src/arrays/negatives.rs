//! Nodes that are drawn to stand in for an end of a pair. They are not checked against the edges.

use graphmill_base::Key;

use super::error::{Result, invalid};

/// How the negatives of a batch are drawn.
pub struct Negatives {
    per_pair: f64,
    /// For the source, and for the destination.
    candidates: [Option<Candidates>; 2],
}

/// The nodes of one type, ready to be drawn from.
pub struct Candidates {
    count: u32,
    /// If they have times, the nodes from the earliest to the latest.
    by_time: Option<Vec<TimedNode>>,
    /// If they have weights, the sum of those up to and including each, in that same order.
    running_weights: Option<Vec<f64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TimedNode {
    time: i64,
    node: u32,
}

impl Negatives {
    /// That many `per_pair`. Without candidates for `sources`, a negative keeps its pair's source.
    pub fn new(
        per_pair: f64,
        sources: Option<Candidates>,
        destinations: Candidates,
    ) -> Result<Self> {
        if !(per_pair.is_finite() && per_pair > 0.0) {
            return invalid(format!("the amount of negatives must be above 0, not {per_pair}"));
        }
        Ok(Self { per_pair, candidates: [sources, Some(destinations)] })
    }

    pub(super) fn count_for(&self, pairs: usize) -> usize {
        (pairs as f64 * self.per_pair).ceil() as usize
    }

    pub(super) fn candidates(&self, end: usize) -> Option<&Candidates> {
        self.candidates[end].as_ref()
    }
}

impl Candidates {
    /// `count` nodes, each drawn in proportion to its weight, and never before its time.
    pub fn new(count: u32, weights: Option<&[f64]>, times: Option<&[i64]>) -> Result<Self> {
        let lengths = [weights.map(<[f64]>::len), times.map(<[i64]>::len)];
        if let Some(found) = lengths.into_iter().flatten().find(|&it| it != count as usize) {
            return invalid(format!(
                "the weights and times of negatives must match the number of nodes, {count}, \
                 and there are {found}"
            ));
        }
        let by_time = times.map(|times| {
            let timed = (0..).zip(times).map(|(node, &time)| TimedNode { time, node });
            let mut timed: Vec<_> = timed.collect();
            timed.sort_unstable();
            timed
        });
        let mut candidates = Self { count, by_time, running_weights: None };
        candidates.running_weights = weights.map(|it| candidates.add_up(it)).transpose()?;
        Ok(candidates)
    }

    fn node_at(&self, place: usize) -> u32 {
        self.by_time.as_ref().map_or(place as u32, |timed| timed[place].node)
    }

    fn add_up(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let mut total = 0.0;
        let mut sums = Vec::with_capacity(weights.len());
        for place in 0..weights.len() {
            total += weights[self.node_at(place) as usize];
            sums.push(total);
        }
        if !(total.is_finite() && total > 0.0 && weights.iter().all(|&weight| weight >= 0.0)) {
            return invalid("the weights of negatives must be finite, not negative and not all 0");
        }
        Ok(sums)
    }

    /// One of those that are there by `time`. If none is, it takes the earliest, as PyG does.
    pub(super) fn draw(&self, key: Key, time: Option<i64>) -> u32 {
        let present = match self.by_time.as_ref().zip(time) {
            Some((timed, time)) => timed.partition_point(|it| it.time <= time).max(1),
            None => self.count as usize,
        };
        let place = match &self.running_weights {
            Some(sums) => {
                // Above 0, so that a node without weight is never taken.
                let target = (key.fraction() * sums[present - 1]).max(f64::MIN_POSITIVE);
                sums.partition_point(|&sum| sum < target).min(sums.len() - 1)
            }
            None => key.below(present as u64) as usize,
        };
        self.node_at(place)
    }
}
