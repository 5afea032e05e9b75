//! The vectors of Spark's machine learning library, each as one list of numbers.
//!
//! Spark stores a vector as a struct. A dense one has only `values`. A sparse one has its length in
//! `size`, and the places of its `values` in `indices`; all its other items are zero.

use graphmill_dataset::MAX_WIDTH;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::cells::LeafCursor;
use crate::tables::batch::{Batch, Cell, Slot};

/// The struct's fields in order, each with whether it is a list.
pub(super) const FIELDS: [(&str, bool); 4] =
    [("type", false), ("size", false), ("indices", true), ("values", true)];
const SPARSE: &str = "0";
const DENSE: &str = "1";

/// The name of the column of vectors that `leaves` start with, if they do.
pub(super) fn name_of_vector(leaves: &[ColumnDescPtr]) -> Option<String> {
    let own = leaves.get(..FIELDS.len())?;
    let (_, parent) = own[0].path().parts().split_last()?;
    let is_field = |(leaf, (name, is_list)): (&ColumnDescPtr, (&str, bool))| {
        let below_parent = leaf.path().parts().strip_prefix(parent).unwrap_or_default();
        below_parent.first().is_some_and(|it| it == name)
            && leaf.max_rep_level() == i16::from(is_list)
    };
    (!parent.is_empty() && own.iter().zip(FIELDS).all(is_field)).then(|| parent.join("."))
}

pub(super) struct VectorCursor {
    pub name: String,
    /// One for each of [`FIELDS`].
    pub fields: Vec<LeafCursor>,
}

impl VectorCursor {
    /// Fills `column` of `batch` with the next `rows` vectors.
    pub fn read(&mut self, rows: usize, column: usize, batch: &mut Batch) -> Result<()> {
        let width = FIELDS.len();
        let mut stored =
            Batch { slots: vec![Slot::EMPTY; rows * width], width, ..Batch::default() };
        for (field, cursor) in self.fields.iter_mut().enumerate() {
            cursor.read(rows, field, &mut stored)?;
        }
        for row in 0..rows {
            let slot = add_vector(&stored, row, &mut batch.lists).map_err(|problem| {
                let (place, name) = (batch.place(row), &self.name);
                ParquetError::General(format!("{place}: the vector in '{name}' {problem}"))
            })?;
            batch.slots[row * batch.width + column] = slot;
        }
        Ok(())
    }
}

/// Appends the items of the vector in `row` of `stored` to `lists`.
fn add_vector(stored: &Batch, row: usize, lists: &mut Vec<f32>) -> Result<Slot, String> {
    let [kind, size] = [0, 1].map(|field| stored.cell(row, field).text());
    let [indices, values] = [2, 3].map(|field| match stored.cell(row, field) {
        Cell::List(items) => items,
        _ => &[],
    });
    let start = lists.len();
    match &*kind {
        "" => return Ok(Slot::EMPTY),
        DENSE => lists.extend_from_slice(values),
        SPARSE => {
            let size: usize = size.parse().map_err(|_| "is sparse and has no size")?;
            if size > MAX_WIDTH {
                return Err(format!("has {size} items, which is over the limit of {MAX_WIDTH}"));
            }
            if indices.len() != values.len() {
                return Err(format!("has {} indices for {} values", indices.len(), values.len()));
            }
            lists.resize(start + size, 0.0);
            // An `f32` holds every index up to the limit exactly.
            for (&index, &value) in indices.iter().zip(values) {
                if !(0.0..size as f32).contains(&index) {
                    return Err(format!("has the index {index}, and only {size} items"));
                }
                lists[start + index as usize] = value;
            }
        }
        _ => return Err("is neither sparse nor dense".into()),
    }
    let end = u32::try_from(lists.len()).map_err(|_| "is one of far too many")?;
    Ok(Slot::List(start as u32, end))
}
