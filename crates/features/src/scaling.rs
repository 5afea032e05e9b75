//! Standardising feature columns, and telling when they need it.

use graphmill_base::Result;
use graphmill_dataset::{Scaling, Table};
use rayon::prelude::*;

use crate::Place;

/// Statistics come from evenly spaced rows that hold about this many values in all.
const SAMPLED_VALUES: usize = 16 << 20;
const MIN_SAMPLED_ROWS: usize = 1024;
const CHUNKS: usize = 16;
/// Prepared features (word counts, embeddings, standard scores) have their largest column's root
/// mean square within this range; prices, years and tiny rates do not.
const PREPARED: std::ops::RangeInclusive<f64> = 1e-3..=5.0;

/// Sums of distances from the first row, which keep their precision when the mean is huge.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    distances: f64,
    squares: f64,
    is_numeric: bool,
}

#[derive(Clone, Copy, Debug)]
struct Column {
    mean: f64,
    deviation: f64,
    /// Whether it holds anything but 0 and 1.
    is_numeric: bool,
}

/// The mean and deviation of each column of a table.
#[derive(Clone, Debug)]
pub struct ColumnStatistics(Vec<Column>);

impl ColumnStatistics {
    /// Reads a sample of a node type's `table` that depends on its shape alone.
    pub fn of(node_type: usize, table: &Table, place: Place<'_>) -> Result<Self> {
        let (rows, width) = (place.count(node_type, table) as u64, table.width());
        let sampled = rows.min((SAMPLED_VALUES / width).max(MIN_SAMPLED_ROWS) as u64);
        let row = |draw: u64| (draw * rows / sampled) as u32;
        if place.is_at_hand() {
            return Ok(Self::of_rows(table, sampled, row));
        }
        let sample = place.gather(node_type, table, &(0..sampled).map(row).collect::<Vec<_>>())?;
        Ok(Self::of_rows(&sample, sampled, |it| it as u32))
    }

    fn of_rows(table: &Table, sampled: u64, row_of: impl Fn(u64) -> u32 + Sync) -> Self {
        let width = table.width();
        let mut origin = vec![0.0; width];
        if sampled > 0 {
            table.read_row(0, &mut origin);
        }
        let chunk_sums = |chunk: usize| {
            let (mut sums, mut row) = (vec![Sums::default(); width], vec![0.0; width]);
            for draw in (chunk as u64..sampled).step_by(CHUNKS) {
                table.read_row(row_of(draw), &mut row);
                for ((sums, &value), &origin) in sums.iter_mut().zip(&row).zip(&origin) {
                    let distance = f64::from(value) - f64::from(origin);
                    sums.distances += distance;
                    sums.squares += distance * distance;
                    sums.is_numeric |= value != 0.0 && value != 1.0;
                }
            }
            sums
        };
        let chunks: Vec<_> = (0..CHUNKS).into_par_iter().map(chunk_sums).collect();
        let column = |column: usize| {
            let mean_of = |part: fn(&Sums) -> f64| {
                chunks.iter().map(|sums| part(&sums[column])).sum::<f64>() / sampled.max(1) as f64
            };
            let distance = mean_of(|sums| sums.distances);
            Column {
                mean: f64::from(origin[column]) + distance,
                deviation: (mean_of(|sums| sums.squares) - distance * distance).max(0.0).sqrt(),
                is_numeric: chunks.iter().any(|sums| sums[column].is_numeric),
            }
        };
        Self((0..width).map(column).collect())
    }

    /// Whether the columns look like measurements in their own units, on which training does badly.
    pub fn look_raw(&self) -> bool {
        let numeric = self.0.iter().filter(|column| column.is_numeric);
        let largest = numeric.map(|column| column.mean.hypot(column.deviation)).reduce(f64::max);
        largest.is_some_and(|size| !PREPARED.contains(&size))
    }

    /// Gives each column mean 0 and deviation 1. Columns of 0 and 1 stay as they are, since a rare
    /// flag would become huge. `None` if that is all of them.
    pub fn standardization(&self) -> Option<Scaling> {
        let constants = |column: &Column| {
            let scale = (1.0 / column.deviation) as f32;
            match column.is_numeric {
                true => (column.mean as f32, if scale.is_finite() { scale } else { 1.0 }),
                false => (0.0, 1.0),
            }
        };
        let (shift, scale) = self.0.iter().map(constants).unzip();
        self.0.iter().any(|column| column.is_numeric).then_some(Scaling { shift, scale })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statistics<const N: usize>(rows: &[[f32; N]]) -> ColumnStatistics {
        ColumnStatistics::of(0, &Table::from_values(rows.as_flattened(), N), Place::default())
            .unwrap()
    }

    #[test]
    fn numeric_columns_are_standardized_and_flags_left_alone() {
        let found = statistics(&[[1e7, 0.0, 7.0], [1e7 + 4.0, 1.0, 7.0]]);
        assert!(found.look_raw());
        let expected = Scaling { shift: vec![1e7 + 2.0, 0.0, 7.0], scale: vec![0.5, 1.0, 1.0] };
        assert_eq!(found.standardization(), Some(expected));
    }

    #[test]
    fn only_very_large_or_very_small_columns_look_raw() {
        assert!(!statistics(&[[0.3, -1.2], [2.0, 0.01]]).look_raw());
        assert!(statistics(&[[3e-6], [1e-5]]).look_raw());
        let flags = statistics(&[[0.0, 1.0], [0.0, 0.0]]);
        assert!(!flags.look_raw() && flags.standardization().is_none());
    }
}
