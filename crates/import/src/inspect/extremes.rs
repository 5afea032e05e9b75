//! The least and the greatest value of each feature. A sample could miss the one cell that matters,
//! so they are kept while all rows are written.

use graphmill_dataset::RowsOf;

/// Of one feature.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub least: f32,
    pub greatest: f32,
}

/// Of all features of one table.
pub(crate) struct Extremes {
    pub rows: RowsOf,
    least: Vec<f32>,
    greatest: Vec<f32>,
}

impl Extremes {
    pub fn new(rows: RowsOf) -> Self {
        Self { rows, least: Vec::new(), greatest: Vec::new() }
    }

    /// Takes in whole rows of `width` finite values.
    pub fn add(&mut self, rows: &[f32], width: usize) {
        self.least.resize(width, f32::INFINITY);
        self.greatest.resize(width, f32::NEG_INFINITY);
        for row in rows.chunks_exact(width) {
            for (least, &value) in self.least.iter_mut().zip(row) {
                *least = least.min(value);
            }
            for (greatest, &value) in self.greatest.iter_mut().zip(row) {
                *greatest = greatest.max(value);
            }
        }
    }

    pub fn of(&self, feature: usize) -> Bounds {
        Bounds { least: self.least[feature], greatest: self.greatest[feature] }
    }
}
