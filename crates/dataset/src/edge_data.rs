//! What edges carry: features and times in a table that a relation shares with its reverse, and
//! weights in the order of each relation's lists.

use std::path::Path;

use graphmill_base::{Error, Result};

use crate::array::Array;
use crate::manifest::{EdgeRowsEntry, EdgeTableEntry, RelationEntry};
use crate::npy::Dtype;
use crate::{ArrayEntry, Column, MANIFEST_FILE, NodeColumns, Table, Times};

/// The rows of a table of edges, in the order that the user gave them.
#[derive(Debug)]
pub struct EdgeTable {
    /// The triplet of the relation that has the rows in their own direction.
    pub name: String,
    /// The number of rows. The graph need not have an edge for each.
    pub count: u32,
    /// A row of features for each.
    pub features: Option<Table>,
    /// What import made of the table's columns, if the source was tables.
    pub columns: Option<NodeColumns>,
    /// A time for each.
    pub times: Option<Times>,
}

impl EdgeTable {
    pub(crate) fn open(folder: &Path, entry: &EdgeTableEntry) -> Result<Self> {
        let features = entry.features.as_ref().map(|it| Table::open(folder, it, entry.count));
        let features = features.transpose()?;
        if !Column::add_up_to(entry.columns.as_ref(), features.as_ref()) {
            let problem = format!("the columns of '{}' do not add up", entry.name);
            return Err(Error::damaged(folder.join(MANIFEST_FILE), problem));
        }
        let times = entry.times.as_ref().map(|it| Times::open(folder, it, entry.count.into()));
        Ok(Self {
            name: entry.name.clone(),
            count: entry.count,
            features,
            columns: entry.columns.clone(),
            times: times.transpose()?,
        })
    }

    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Array> {
        let features = self.features.iter().filter_map(Table::array);
        features.chain(self.times.iter().map(|times| &times.array))
    }
}

/// The rows that the edges of one relation stand for.
#[derive(Clone, Copy, Debug)]
pub struct EdgeRows<'a> {
    /// The number of their [`EdgeTable`].
    pub table: usize,
    /// One for each edge, in the order of the lists. They have not been checked against the table.
    pub rows: &'a [u32],
}

/// The arrays of one relation that have an entry for each edge, beside its sources.
#[derive(Debug)]
pub(crate) struct EdgeArrays {
    rows: Option<(usize, Array)>,
    weights: Option<Array>,
}

impl EdgeArrays {
    /// For a data set of that many edge `tables`.
    pub fn open(folder: &Path, entry: &RelationEntry, tables: usize) -> Result<Self> {
        let names_no_table = entry.rows.as_ref().is_some_and(|rows| rows.table >= tables);
        if names_no_table || (entry.has_edge_data() && entry.arrays().is_none()) {
            let problem = format!("the data of the edges of '{}' is not stated", entry.triplet());
            return Err(Error::damaged(folder.join(MANIFEST_FILE), problem));
        }
        let open = |array: &ArrayEntry, dtype| {
            Array::open(folder, array)?.expect(dtype, &[Some(entry.edge_count())])
        };
        let open_rows =
            |it: &EdgeRowsEntry| -> Result<_> { Ok((it.table, open(&it.values, Dtype::U32)?)) };
        let rows = entry.rows.as_ref().map(open_rows);
        let weights = entry.weights.as_ref().map(|it| open(it, Dtype::F32));
        Ok(Self { rows: rows.transpose()?, weights: weights.transpose()? })
    }

    pub fn rows(&self) -> Option<EdgeRows<'_>> {
        self.rows.as_ref().map(|(table, rows)| EdgeRows { table: *table, rows: rows.values() })
    }

    pub fn weights(&self) -> Option<&[f32]> {
        self.weights.as_ref().map(Array::values)
    }

    pub fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.rows.iter().map(|(_, rows)| rows).chain(&self.weights)
    }
}
