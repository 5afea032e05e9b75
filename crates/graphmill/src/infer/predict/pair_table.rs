//! The cells of the table of `--pairs`.

use std::path::Path;

use graphmill_dataset::{Dataset, End, TIME_UNIT, Time};
use graphmill_import::{NamedColumn, read_columns, read_time};

use crate::runtime::Context;
use crate::{Error, Result};

pub(super) struct PairTable<'a> {
    path: &'a Path,
    /// The ids of the sources, and of the destinations.
    pub ends: [Vec<String>; 2],
    /// Empty if the table has no such column.
    pub relations: Vec<String>,
    times: Vec<String>,
    /// Where each row is, in words.
    places: Vec<String>,
}

impl<'a> PairTable<'a> {
    /// Its columns may as well have the names that they had in the table of `relation`.
    pub fn read(
        context: &Context,
        path: &'a Path,
        dataset: &Dataset,
        relation: usize,
        needs_relations: bool,
    ) -> Result<Self> {
        let imported = dataset.edge_columns(relation);
        let end = |name, end: End| NamedColumn {
            name,
            other_name: imported.map(|names| names[end as usize].as_str()),
            is_required: true,
        };
        let table = dataset.edge_rows(relation).map(|rows| &dataset.edge_tables()[rows.table]);
        let time = table.and_then(|table| table.columns.as_ref()?.time.as_deref());
        let mut columns = vec![
            end("src", End::Source),
            end("dst", End::Destination),
            NamedColumn { name: "relation", other_name: None, is_required: needs_relations },
        ];
        columns.extend(dataset.time_scale().map(|_| NamedColumn {
            name: "time",
            other_name: time,
            is_required: false,
        }));
        let table = context.monitored(|monitor| read_columns(path, &columns, monitor))?;
        if table.places.is_empty() {
            return Err(Error::in_file(path, "there is no pair in the file"));
        }
        let mut cells = table.cells.into_iter();
        let [sources, destinations, relations, times] =
            [(); 4].map(|()| cells.next().unwrap_or_default());
        Ok(Self { path, ends: [sources, destinations], relations, times, places: table.places })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn error(&self, row: usize, problem: String) -> Error {
        Error::in_file(self.path, format!("{}: {problem}", self.places[row]))
    }

    /// The time of each pair, if `dataset` has times. Without that column they are all `at` one
    /// time, or else just after the data's end.
    pub fn times(&self, dataset: &Dataset, at: Option<Time>) -> Result<Option<Vec<Time>>> {
        let Some((scale, period)) = dataset.time_scale().zip(dataset.period()) else {
            return Ok(None);
        };
        if self.times.is_empty() {
            return Ok(Some(vec![at.unwrap_or(period.last + TIME_UNIT); self.len()]));
        }
        if at.is_some() {
            return Err(Error::usage("--at has no effect on pairs that have a column of times"));
        }
        let read = |(row, text): (usize, &String)| {
            read_time(text, scale)
                .map_err(|problem| self.error(row, format!("\"{text:.60}\" {problem}")))
        };
        self.times.iter().enumerate().map(read).collect::<Result<_>>().map(Some)
    }
}
