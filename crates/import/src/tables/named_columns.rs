//! Some columns of any table as text, for a command that reads a table and imports nothing.

use std::path::Path;

use graphmill_base::{IoContext, Monitor};

use super::table::Table;
use super::text::{Clues, Format};
use crate::{Result, invalid};

/// A column that is looked for by its name, in any letter case.
pub struct NamedColumn<'a> {
    /// Its name.
    pub name: &'a str,
    /// A name that does as well.
    pub other_name: Option<&'a str>,
    /// Whether a table without it is refused.
    pub is_required: bool,
}

/// The cells of some columns.
pub struct ColumnCells {
    /// For each column, its cell in each row. A column that the table lacks has none.
    pub cells: Vec<Vec<String>>,
    /// Where each row is, in words.
    pub places: Vec<String>,
}

/// Reads `columns` of the table at `path`, which has a header.
pub fn read_columns(
    path: &Path,
    columns: &[NamedColumn<'_>],
    monitor: Monitor<'_>,
) -> Result<ColumnCells> {
    let clues = Clues {
        columns: Vec::new(),
        is_id: &|_| Some(false),
        header_key: "",
        flag: &|key| format!("another {key}"),
    };
    let mut format = Format::default();
    format.header = Some(true);
    let scratch = tempfile::tempdir().cannot("write to", &std::env::temp_dir())?;
    let table = Table::open(path, format, &clues, scratch.path())?;
    let mut found = Vec::new();
    for NamedColumn { name, other_name, is_required } in columns {
        let column = table.named(name).or_else(|| table.named((*other_name)?));
        if column.is_none() && *is_required {
            return Err(invalid(path, format!("there is no column '{name}'; {}", table.listing())));
        }
        found.push(column.map(|column| table.readable(column)).transpose()?);
    }

    let mut read = ColumnCells { cells: vec![Vec::new(); columns.len()], places: Vec::new() };
    let wanted: Vec<_> = found.iter().flatten().copied().collect();
    table.read(&wanted, monitor, "reading", |batches| {
        for batch in batches {
            for row in 0..batch.rows() {
                read.places.push(batch.place(row));
                for (cells, column) in read.cells.iter_mut().zip(&found) {
                    cells.extend(column.map(|column| batch.cell(row, column).text().into_owned()));
                }
            }
        }
        Ok(())
    })?;
    Ok(read)
}
