//! How well one class is found if a node is flagged from some probability on.

use super::metrics::{log_odds, ratio};

/// The probabilities that get a row in the report.
const LISTED: [f64; 12] = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];
/// The curve has a point at each step of log-odds within this distance from even.
const CURVE_REACH: i32 = 16;
const STEPS_PER_UNIT: i32 = 16;

/// Some nodes, by whether they are in the class.
#[derive(Clone, Copy, Default)]
struct Tally {
    positives: u64,
    negatives: u64,
}

/// The nodes between consecutive thresholds, so that its size does not grow with their number.
pub(crate) struct Thresholds {
    pub class: usize,
    /// Log-odds, ascending from minus infinity.
    cuts: Vec<f32>,
    /// The nodes from each cut up to the next.
    tallies: Vec<Tally>,
}

/// What is flagged at one threshold.
pub(crate) struct Flagged {
    pub nodes: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
}

fn cut_of(probability: f64) -> f32 {
    (probability / (1.0 - probability)).ln() as f32
}

impl Thresholds {
    pub fn new(class: usize) -> Self {
        let steps = -CURVE_REACH * STEPS_PER_UNIT..=CURVE_REACH * STEPS_PER_UNIT;
        let mut cuts: Vec<_> = steps.map(|step| step as f32 / STEPS_PER_UNIT as f32).collect();
        cuts.extend(LISTED.map(cut_of));
        cuts.push(f32::NEG_INFINITY);
        cuts.sort_by(f32::total_cmp);
        cuts.dedup();
        Self { class, tallies: vec![Tally::default(); cuts.len()], cuts }
    }

    /// Counts a node that is in the class `actual`.
    pub fn add(&mut self, logits: &[f32], actual: usize) {
        let Some(score) = log_odds(logits).nth(self.class) else { return };
        let band = self.band_of(score);
        self.tallies[band].positives += u64::from(actual == self.class);
        self.tallies[band].negatives += u64::from(actual != self.class);
    }

    fn band_of(&self, score: f32) -> usize {
        self.cuts.partition_point(|&cut| cut <= score).saturating_sub(1)
    }

    fn flagged_from(&self, band: usize) -> Flagged {
        let positives = |tallies: &[Tally]| tallies.iter().map(|it| it.positives).sum::<u64>();
        let all_positives = positives(&self.tallies);
        let right = positives(&self.tallies[band..]);
        let nodes = right + self.tallies[band..].iter().map(|it| it.negatives).sum::<u64>();
        Flagged {
            nodes,
            precision: ratio(right, nodes),
            recall: ratio(right, all_positives),
            f1: ratio(2 * right, nodes + all_positives),
        }
    }

    /// Some round probabilities, and what each flags.
    pub fn listed(&self) -> impl Iterator<Item = (f64, Flagged)> {
        LISTED.into_iter().map(|it| (it, self.flagged_from(self.band_of(cut_of(it)))))
    }

    /// What each threshold flags that makes a difference, from the highest down.
    pub fn curve(&self) -> impl Iterator<Item = Flagged> {
        let is_filled =
            |&band: &usize| self.tallies[band].positives + self.tallies[band].negatives > 0;
        (0..self.cuts.len()).rev().filter(is_filled).map(|band| self.flagged_from(band))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_flags_the_nodes_that_are_at_least_as_likely() {
        let mut thresholds = Thresholds::new(1);
        for (probability, actual) in [(0.97, 1), (0.85, 0), (0.5, 1), (0.45, 1), (1e-9, 0)] {
            thresholds.add(&[0.0, cut_of(probability)], actual);
        }
        let flagged: Vec<_> = thresholds.listed().map(|(_, it)| it.nodes).collect();
        assert_eq!(flagged, [4, 4, 4, 4, 4, 3, 2, 2, 2, 1, 1, 0]);
        let curve: Vec<_> = thresholds.curve().map(|it| (it.recall, it.precision)).collect();
        let expected = [(1, 1), (1, 2), (2, 3), (3, 4), (3, 5)];
        assert_eq!(curve, expected.map(|(right, all)| (ratio(right, 3), ratio(right, all))));
    }
}
