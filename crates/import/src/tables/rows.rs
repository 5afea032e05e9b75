//! The rows of a table that are nodes, each with the cells that a second table has for its id.

use std::borrow::Cow;
use std::fmt::Display;

use graphmill_base::Monitor;
use rayon::prelude::*;

use super::batch::{Batch, Cell};
use super::ids::IdTable;
use super::joined::Joined;
use super::line::Line;
use super::table::Table;
use crate::{Error, Result};

/// A node's cells. It has a line in at least one of the two tables.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    own: Option<Line<'a>>,
    joined: Option<&'a Batch>,
    rows: &'a NodeRows,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn cell(self, column: usize) -> Cell<'a> {
        match (column.checked_sub(self.rows.own_columns), self.own, self.joined) {
            (None, Some(own), _) => own.cell(column),
            (None, None, Some(joined)) if Some(column) == self.rows.id => Joined::id_in(joined),
            (Some(column), _, Some(joined)) => joined.cell(0, column),
            _ => Cell::Text(""),
        }
    }

    /// Its id, which is empty if the rows have none.
    pub fn id(self) -> Cow<'a, str> {
        self.rows.id.map(|id| self.cell(id).text()).unwrap_or_default()
    }

    /// The line that has the cell in `column`, or else the node's only one.
    fn line(self, column: usize) -> Line<'a> {
        let joined = self.joined.map(|batch| Line { batch, row: 0 });
        let line =
            if column < self.rows.own_columns { self.own.or(joined) } else { joined.or(self.own) };
        line.expect("a row has a line")
    }

    /// Where the cell in `column` is in its file, such as "line 7".
    pub fn place(self, column: usize) -> String {
        let Line { batch, row } = self.line(column);
        batch.place(row)
    }

    pub fn error(self, column: usize, problem: impl Display) -> Error {
        self.line(column).error(problem)
    }
}

pub(super) struct NodeRows {
    /// Its columns are followed by those of the joined table.
    pub table: Table,
    /// The column of ids. Edges, examples and rows that nothing refers to may have none.
    pub id: Option<usize>,
    pub joined: Option<Joined>,
    /// The lines that have a value in these columns are edges, and no nodes.
    pub edge_ends: Option<[usize; 2]>,
    /// How many lines the first pass left out for having an earlier one's id.
    pub repeated: u64,
    own_columns: usize,
}

impl NodeRows {
    pub fn new(
        mut table: Table,
        id: Option<usize>,
        edge_ends: Option<[usize; 2]>,
        joined: Option<Joined>,
    ) -> Self {
        let own_columns = table.names.len();
        if let Some(joined) = &joined {
            table.join(&joined.table, &joined.columns);
        }
        Self { table, id, joined, edge_ends, repeated: 0, own_columns }
    }

    /// What messages call the column of ids.
    pub fn id_title(&self) -> String {
        self.id.map(|id| self.table.title(id)).unwrap_or_default()
    }

    /// Gives `take` the lines of the table that `is_node` accepts, in order.
    pub fn read_own(
        &self,
        wanted: &[usize],
        monitor: Monitor<'_>,
        stage: &str,
        mut is_node: impl FnMut(Line<'_>) -> Result<bool> + Send,
        mut take: impl FnMut(&[Row<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        let is_own = |column: &usize| *column < self.own_columns;
        let joined = self.joined.as_ref().filter(|_| !wanted.iter().all(is_own));
        let mut own: Vec<_> = wanted.iter().copied().filter(is_own).collect();
        own.extend(self.id.filter(|_| joined.is_some() || self.repeated > 0));
        own.extend(self.edge_ends.into_iter().flatten());
        own.sort_unstable();
        own.dedup();
        let is_edge = |line: Line<'_>| self.edge_ends.is_some_and(|ends| line.has_any(ends));
        self.table.read(&own, monitor, stage, |batches| {
            let mut rows = Vec::new();
            for line in Line::all(batches) {
                if !is_edge(line) && is_node(line)? {
                    rows.push(Row { own: Some(line), joined: None, rows: self });
                }
            }
            let Some(joined) = joined else { return take(&rows) };
            for rows in rows.chunks(joined.rows_at_once()) {
                let load = |row: &Row<'_>| joined.row_of(&row.id());
                let loaded: Vec<_> = rows.par_iter().map(load).collect::<Result<_>>()?;
                let pairs = rows.iter().zip(&loaded);
                let whole = pairs.map(|(row, joined)| Row { joined: joined.as_ref(), ..*row });
                take(&whole.collect::<Vec<_>>())?;
            }
            Ok(())
        })
    }

    /// Gives `take` the nodes that only the joined table has.
    pub fn read_added(&self, mut take: impl FnMut(&[Row<'_>]) -> Result<()>) -> Result<()> {
        let Some(joined) = &self.joined else { return Ok(()) };
        for entries in joined.added.chunks(joined.rows_at_once()) {
            let loaded: Vec<_> =
                entries.par_iter().map(|&entry| joined.row(entry)).collect::<Result<_>>()?;
            let rows = loaded.iter().map(|it| Row { own: None, joined: Some(it), rows: self });
            take(&rows.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Gives `take` the row of each of the first `count` nodes of `ids`, after the first pass.
    pub fn read(
        &self,
        wanted: &[usize],
        ids: &IdTable,
        count: u32,
        monitor: Monitor<'_>,
        stage: &str,
        mut take: impl FnMut(&[Row<'_>]) -> Result<()> + Send,
    ) -> Result<()> {
        // A line that was left out has the id of an earlier node.
        let mut next = 0;
        let is_node = |line: Line<'_>| {
            let id = self.id.filter(|_| self.repeated > 0);
            let is_next = id.is_none_or(|id| ids.node(&line.cell(id).text()) == Some(next));
            next += u32::from(is_next);
            Ok(is_next)
        };
        let mut left = count as usize;
        let mut take_counted = |rows: &[Row<'_>]| {
            left = left.checked_sub(rows.len()).ok_or_else(|| self.table.changed())?;
            take(rows)
        };
        self.read_own(wanted, monitor, stage, is_node, &mut take_counted)?;
        self.read_added(take_counted)?;
        if left > 0 { Err(self.table.changed()) } else { Ok(()) }
    }
}
