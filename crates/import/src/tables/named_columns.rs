//! Some columns of any table, as text or as features, for a command that reads a table and imports nothing.

use std::path::Path;

use graphmill_base::{IoContext, Monitor};
use graphmill_dataset::Column;
use graphmill_dataset::npy::Dtype;

use super::choose::Chooser;
use super::feature::{CellEncoder, Feature};
use super::hints::Hints;
use super::line::Line;
use super::profile::Profile;
use super::readings::Readings;
use super::schema::Schema;
use super::summary::Counts;
use super::table::Table;
use super::text::{Clues, Format};
use super::wish::{Candidate, Wish};
use crate::{Result, invalid, shown};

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

fn open(path: &Path, scratch: &Path) -> Result<Table> {
    let clues = Clues {
        columns: Vec::new(),
        is_id: &|_| Some(false),
        header_key: "",
        flag: &|key| format!("another {key}"),
    };
    let mut format = Format::default();
    format.header = Some(true);
    Table::open(path, format, &clues, scratch)
}

/// Reads `columns` of the table at `path`, which has a header.
pub fn read_columns(
    path: &Path,
    columns: &[NamedColumn<'_>],
    monitor: Monitor<'_>,
) -> Result<ColumnCells> {
    let scratch = tempfile::tempdir().cannot("write to", &std::env::temp_dir())?;
    let table = open(path, scratch.path())?;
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

/// Encodes the table at `path` as `columns` were encoded before. Returns the features of each
/// column, row after row.
pub fn read_features(
    path: &Path,
    columns: &[&Column],
    monitor: Monitor<'_>,
) -> Result<Vec<Vec<f32>>> {
    let scratch = tempfile::tempdir().cannot("write to", &std::env::temp_dir())?;
    let table = &open(path, scratch.path())?;
    let read = |&earlier: &&Column| {
        let column = table.named(&earlier.name).ok_or_else(|| {
            let problem = format!(
                "the model reads the column '{}' of each edge, and {}",
                earlier.name,
                table.listing()
            );
            invalid(path, problem)
        })?;
        let feature = feature_like(table, table.readable(column)?, earlier, monitor)?;
        let encoder = CellEncoder::new(&feature);
        let mut values = Vec::new();
        let mut list = Vec::new();
        table.read(&[column], monitor, "reading", |batches| {
            Line::all(batches).try_for_each(|line| {
                let start = values.len();
                values.resize(start + earlier.width(), 0.0);
                let encoded = encoder.write(
                    line.cell(column),
                    Dtype::F32,
                    &mut values[start..],
                    &mut Counts::default(),
                    &mut list,
                );
                let (cell, title) = (line.cell(column), || table.title(column));
                encoded.map_err(|problem| {
                    line.error(format!("{} in {} {problem}", shown(&cell.text()), title()))
                })
            })
        })?;
        Ok(values)
    };
    columns.iter().map(read).collect()
}

fn feature_like(
    table: &Table,
    column: usize,
    earlier: &Column,
    monitor: Monitor<'_>,
) -> Result<Feature> {
    let mut profile = Profile::new(column, 0);
    table.read(&[column], monitor, "reading", |batches| {
        Line::all(batches).for_each(|line| profile.add_line(line));
        Ok(())
    })?;
    let (schema, profile) = (&Schema::default(), &profile);
    let chooser = Chooser {
        table,
        readings: &Readings::of_column(table, schema, profile),
        hints: Hints { profile, schema },
        profile,
        candidate: Candidate::new(column, Wish::Like(earlier)),
        text_width: 0,
        marks_gaps: false,
    };
    chooser.like(earlier)
}
