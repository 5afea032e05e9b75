//! The labels of a regression.

/// A row per node, with an amount for each target. NaN is unknown.
#[derive(Clone, Copy)]
pub(crate) struct Amounts<'a> {
    pub values: &'a [f64],
    pub width: usize,
}

impl<'a> Amounts<'a> {
    /// Each target that `node` has a label for, and that label.
    pub fn known(self, node: u32) -> impl Iterator<Item = (usize, f64)> + 'a {
        let row = &self.values[node as usize * self.width..][..self.width];
        row.iter().copied().enumerate().filter(|(_, amount)| !amount.is_nan())
    }

    /// The labels that `nodes` have for one target.
    pub fn of_target(self, target: usize, nodes: &'a [u32]) -> impl Iterator<Item = f64> + Clone {
        let amounts =
            nodes.iter().map(move |&node| self.values[node as usize * self.width + target]);
        amounts.filter(|amount| !amount.is_nan())
    }
}
