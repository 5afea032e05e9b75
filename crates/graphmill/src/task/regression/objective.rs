//! Amounts into the targets of the loss.

use graphmill_kernels::Loss;

use super::labels::Amounts;
use crate::data::TargetScale;
use crate::task::interface::Objective;

/// The mean error of the standardised labels, so that each target counts the same whatever its units.
pub(super) struct MeanError<'a> {
    pub amounts: Amounts<'a>,
    pub scales: &'a [TargetScale],
    pub loss: Loss,
}

impl Objective for MeanError<'_> {
    fn loss(&self) -> Loss {
        self.loss
    }

    fn targets(&self, nodes: &[u32]) -> Vec<f32> {
        let mut targets = vec![Loss::UNKNOWN; nodes.len() * self.amounts.width];
        for (&node, row) in nodes.iter().zip(targets.chunks_exact_mut(self.amounts.width)) {
            for (target, amount) in self.amounts.known(node) {
                row[target] = self.scales[target].output(amount);
            }
        }
        targets
    }

    fn weight(&self, nodes: &[u32]) -> f64 {
        nodes.iter().map(|&node| self.amounts.known(node).count()).sum::<usize>() as f64
    }
}
