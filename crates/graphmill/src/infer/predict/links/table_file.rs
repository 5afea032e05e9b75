//! Rows of any columns as a CSV or a Parquet file, or their last numbers alone as a NumPy array.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use graphmill_base::IoContext;
use graphmill_dataset::npy::{Dtype, Header};

use crate::Result;
use crate::infer::predict::csv_file::escaped;
use crate::infer::predict::destination::FileKind;
use crate::infer::predict::parquet_table::{Cell, Column, ParquetTable};

pub(super) struct TableFile<'a> {
    path: &'a Path,
    format: Format<'a>,
}

enum Format<'a> {
    Csv(Box<csv::Writer<&'a File>>),
    Parquet(Box<ParquetTable<'a>>),
    Npy(BufWriter<&'a File>),
}

/// What a file will hold.
pub(super) struct Outline {
    /// The columns that say what a row is about.
    pub keys: Vec<(String, Column)>,
    /// The names of the numbers that follow those.
    pub numbers: Vec<String>,
    /// That of an array of the numbers.
    pub shape: Vec<u64>,
}

impl<'a> TableFile<'a> {
    pub fn new(file: &'a File, path: &'a Path, kind: FileKind, outline: Outline) -> Result<Self> {
        let Outline { keys: mut columns, numbers, shape } = outline;
        columns.extend(numbers.into_iter().map(|name| (name, Column::Floats(Vec::new()))));
        let format = match kind {
            FileKind::Csv => {
                let mut csv = csv::WriterBuilder::new().buffer_capacity(1 << 20).from_writer(file);
                let names = columns.iter().map(|(name, _)| name);
                csv.write_record(names).map_err(io::Error::from).cannot("write", path)?;
                Format::Csv(Box::new(csv))
            }
            FileKind::Parquet => Format::Parquet(Box::new(ParquetTable::new(file, path, columns)?)),
            FileKind::Npy => {
                let mut array = BufWriter::new(file);
                array.write_all(&Header::encode(Dtype::F32, &shape)).cannot("write", path)?;
                Format::Npy(array)
            }
        };
        Ok(Self { path, format })
    }

    pub fn push(&mut self, keys: &[Cell<'_>], numbers: &[f32]) -> Result {
        let cells = keys.iter().copied().chain(numbers.iter().copied().map(Cell::Float));
        match &mut self.format {
            Format::Csv(csv) => {
                let written = csv.write_record(cells.map(as_text));
                Ok(written.map_err(io::Error::from).cannot("write", self.path)?)
            }
            Format::Parquet(table) => table.push(cells),
            Format::Npy(array) => {
                Ok(array.write_all(bytemuck::cast_slice(numbers)).cannot("write", self.path)?)
            }
        }
    }

    pub fn finish(self) -> Result {
        match self.format {
            Format::Csv(mut csv) => Ok(csv.flush().cannot("write", self.path)?),
            Format::Parquet(table) => table.finish(),
            Format::Npy(mut array) => Ok(array.flush().cannot("write", self.path)?),
        }
    }
}

fn as_text(cell: Cell<'_>) -> String {
    match cell {
        Cell::Integer(number) => number.to_string(),
        Cell::Float(number) => format!("{number:?}"),
        Cell::Double(number) => format!("{number:?}"),
        Cell::Text(text) => escaped(text.unwrap_or_default()).into_owned(),
    }
}
