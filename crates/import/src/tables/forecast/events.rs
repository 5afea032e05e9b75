//! The events of a forecast: finding their table, and listing each node's in the order of time.

use graphmill_dataset::{MAX_AMOUNT, NEVER, Time};
use rayon::prelude::*;

use crate::builder::Builder;
use crate::tables::held_edges::HeldEdges;
use crate::tables::keys::Key;
use crate::tables::names;
use crate::tables::nodes::Nodes;
use crate::tables::schema::{Forecast, Schema};
use crate::{Result, invalid};

/// An event, and its number while the column is read.
const BYTES_PER_EVENT: u64 = 32;

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub node: u32,
    pub time: Time,
    /// NaN if it has none.
    pub value: f64,
}

/// All tables that have been read.
#[derive(Clone, Copy)]
pub(in crate::tables) struct Database<'a> {
    pub schema: &'a Schema,
    pub nodes: &'a [Nodes<'a>],
    pub edges: &'a [HeldEdges<'a>],
    pub keys: &'a [Key],
}

/// One way in which the rows of a table are about the nodes of the forecast.
struct Way<'a> {
    table: &'a Nodes<'a>,
    column: &'a str,
    /// Each such row, and its node.
    rows: Box<dyn Iterator<Item = [u32; 2]> + 'a>,
}

impl<'a> Database<'a> {
    fn ways(self, spec: &Forecast, node_type: usize) -> Vec<Way<'a>> {
        let mut ways = Vec::new();
        for key in self.keys.iter().filter(|key| key.other_type == node_type) {
            let table = &self.nodes[key.own_type];
            if table.name() == spec.events {
                ways.push(Way {
                    table,
                    column: &table.table().names[key.column],
                    rows: Box::new(key.edges()),
                });
            }
        }
        for edges in self.edges {
            let name = edges.rows.name();
            let is_named = name == spec.events || name.split(':').nth(1) == Some(&spec.events);
            for end in [0, 1].into_iter().filter(|&end| is_named && edges.types[end] == node_type) {
                let rows = (0..edges.rows.rows).filter(|&row| edges.is_edge(row));
                let rows = Box::new(rows.map(move |row| [row, edges.ends[row as usize][end]]));
                ways.push(Way { table: &edges.rows, column: &edges.end_names[end], rows });
            }
        }
        ways
    }

    fn way(self, spec: &Forecast, node_type: usize) -> Result<Way<'a>> {
        let Forecast { r#type, events, key, .. } = spec;
        let mut ways = self.ways(spec, node_type);
        let columns = ways.iter().map(|way| way.column).collect::<Vec<_>>().join(", ");
        ways.retain(|way| key.as_ref().is_none_or(|key| names::same(key, way.column)));
        let problem = match ways.pop() {
            Some(way) if ways.is_empty() && way.table.times.is_some() => return Ok(way),
            Some(_) if ways.is_empty() => format!("its events, '{events}', need a `time`"),
            None if columns.is_empty() => format!(
                "'{events}' is neither a table with a foreign key to '{type}', nor one of timed edges \
                 that has it as an end"
            ),
            _ => {
                format!("`key` must name the column of '{events}' that is meant, one of {columns}")
            }
        };
        Err(invalid(self.schema.place(), format!("[forecast]: {problem}")))
    }

    /// By node, and then by time. Their values are those of `column`.
    pub(super) fn events(
        self,
        spec: &Forecast,
        node_type: usize,
        column: Option<&str>,
        builder: &Builder<'_>,
    ) -> Result<Vec<Event>> {
        let Way { table, rows, .. } = self.way(spec, node_type)?;
        builder.budget().spare(u64::from(table.rows) * BYTES_PER_EVENT, "holding the events")?;
        let too_large =
            |value: f64| (value.abs() > MAX_AMOUNT).then_some("is too large to be part of a label");
        let read = |name| {
            table.read_numbers(
                table.table().column(name, &self.schema.flag("target"))?,
                builder,
                too_large,
            )
        };
        let values = column.map(read).transpose()?;
        let times = &table.times.as_ref().expect("it was checked").values;
        let event = |[row, node]: [u32; 2]| Event {
            node,
            time: times[row as usize],
            value: values.as_ref().map_or(f64::NAN, |values| values[row as usize]),
        };
        let mut events: Vec<_> = rows.map(event).filter(|event| event.time != NEVER).collect();
        // The value orders the terms of a sum, whatever the order of the rows.
        events.par_sort_unstable_by_key(|event| (event.node, event.time, event.value.to_bits()));
        Ok(events)
    }
}
