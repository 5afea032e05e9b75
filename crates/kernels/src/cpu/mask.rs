//! The dropout of one row.

use graphmill_base::Key;

use super::Cpu;
use crate::Dropout;

#[derive(Clone, Copy)]
pub(super) struct Mask {
    key: Key,
    threshold: u32,
    /// What the values that are kept are multiplied by.
    pub scale: f32,
}

impl Mask {
    /// That of row number `row`, if there is any `dropout`.
    #[inline(always)]
    pub fn of(dropout: Option<Dropout<'_, Cpu>>, row: usize) -> Option<Self> {
        dropout.map(|dropout| Self {
            key: dropout.key.with(dropout.nodes[row].into()),
            threshold: (f64::from(dropout.probability) * 2_f64.powi(32)) as u32,
            scale: 1.0 / (1.0 - dropout.probability),
        })
    }

    #[inline(always)]
    pub fn keeps(self, column: usize) -> bool {
        self.key.column(column as u32) >= self.threshold
    }

    /// The scale where `column` is kept, and zero where it is not.
    #[inline(always)]
    pub fn factor(self, column: usize) -> f32 {
        if self.keeps(column) { self.scale } else { 0.0 }
    }

    #[inline(always)]
    pub fn apply(self, values: &mut [f32]) {
        for (column, value) in values.iter_mut().enumerate() {
            *value *= self.factor(column);
        }
    }
}
