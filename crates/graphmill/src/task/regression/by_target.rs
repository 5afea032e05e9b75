//! How near a model comes to each target, for the report.

use super::errors::ErrorScorer;
use super::labels::Amounts;
use crate::config::Metric;
use crate::data::TargetScale;
use crate::task::scorer::Scorer;

/// The first targets each keep some predictions beside their labels.
const PLOTTED_TARGETS: usize = 4;
const MAX_POINTS: usize = 1000;

/// One node's label for a target, and what was predicted.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub actual: f64,
    pub predicted: f64,
}

/// The predictions for some labelled nodes, by target.
pub(crate) struct ByTarget<'a> {
    pub errors: ErrorScorer<'a>,
    /// For each plotted target, nodes from all over the split.
    pub points: Vec<Vec<Point>>,
    amounts: Amounts<'a>,
    scales: &'a [TargetScale],
    /// One node in this many is plotted.
    stride: usize,
    seen: usize,
}

impl<'a> ByTarget<'a> {
    /// With nothing predicted yet for `nodes`.
    pub fn new(amounts: Amounts<'a>, scales: &'a [TargetScale], nodes: &[u32]) -> Self {
        let labelled = nodes.iter().filter(|&&node| amounts.known(node).next().is_some()).count();
        Self {
            errors: ErrorScorer::new(Metric::R2, amounts, scales),
            points: vec![Vec::new(); amounts.width.min(PLOTTED_TARGETS)],
            amounts,
            scales,
            stride: labelled.div_ceil(MAX_POINTS).max(1),
            seen: 0,
        }
    }

    /// Counts the prediction for one of those nodes, which has a label.
    pub fn add(&mut self, node: u32, output: &[f32]) {
        self.errors.add(&[node], output);
        if self.seen.is_multiple_of(self.stride) {
            for (target, actual) in self.amounts.known(node).take_while(|it| it.0 < PLOTTED_TARGETS)
            {
                let predicted = self.scales[target].amount(output[target]);
                self.points[target].push(Point { actual, predicted });
            }
        }
        self.seen += 1;
    }
}
