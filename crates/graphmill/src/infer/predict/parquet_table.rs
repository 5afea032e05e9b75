//! A table of any columns as a Parquet file, written a row at a time.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use graphmill_base::IoContext;
use graphmill_dataset::Id;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, FloatType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::Result;

const CELLS_PER_ROW_GROUP: usize = 4 << 20;

pub(super) enum Column {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Texts(Vec<ByteArray>),
    /// The cells that are present, and for every row whether its cell is.
    OptionalTexts(Vec<ByteArray>, Vec<i16>),
}

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Integer(i64),
    Float(f32),
    Double(f64),
    Text(Option<&'a str>),
}

impl<'a> Cell<'a> {
    pub fn of_id(id: &'a Id<'_>) -> Self {
        match id {
            Id::Integer(id) => Self::Integer(*id),
            Id::Text(id) => Self::Text(Some(id)),
        }
    }
}

impl Column {
    /// An empty one for ids or names.
    pub fn of_keys(are_integers: bool) -> Self {
        if are_integers { Self::Integers(Vec::new()) } else { Self::Texts(Vec::new()) }
    }

    fn field(&self, name: &str) -> Result<Arc<Type>, ParquetError> {
        let (physical, logical) = match self {
            Self::Integers(_) => (Physical::INT64, None),
            Self::Floats(_) => (Physical::FLOAT, None),
            Self::Doubles(_) => (Physical::DOUBLE, None),
            Self::Texts(_) | Self::OptionalTexts(..) => {
                (Physical::BYTE_ARRAY, Some(LogicalType::String))
            }
        };
        let repetition = if let Self::OptionalTexts(..) = self {
            Repetition::OPTIONAL
        } else {
            Repetition::REQUIRED
        };
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(repetition).build().map(Arc::new)
    }

    fn push(&mut self, cell: Cell<'_>) {
        match (self, cell) {
            (Self::Integers(cells), Cell::Integer(cell)) => cells.push(cell),
            (Self::Floats(cells), Cell::Float(cell)) => cells.push(cell),
            (Self::Doubles(cells), Cell::Double(cell)) => cells.push(cell),
            (Self::Texts(cells), Cell::Text(Some(cell))) => cells.push(cell.into()),
            // Ids of several node types share a column, and only some may be numbers.
            (Self::Texts(cells), Cell::Integer(cell)) => {
                cells.push(cell.to_string().as_str().into())
            }
            (Self::OptionalTexts(cells, levels), Cell::Text(cell)) => {
                cells.extend(cell.map(ByteArray::from));
                levels.push(cell.is_some().into());
            }
            _ => unreachable!("cells come in the order of their columns"),
        }
    }
}

fn in_file<T>(result: Result<T, ParquetError>, path: &Path) -> Result<T> {
    let unwrapped = result.map_err(|error| match error {
        ParquetError::External(cause) => io::Error::other(cause),
        error => io::Error::other(error),
    });
    Ok(unwrapped.cannot("write", path)?)
}

pub(super) struct ParquetTable<'a> {
    parquet: SerializedFileWriter<&'a File>,
    path: &'a Path,
    columns: Vec<Column>,
    rows: usize,
}

impl<'a> ParquetTable<'a> {
    /// With some `named` columns, which are empty.
    pub fn new(file: &'a File, path: &'a Path, named: Vec<(String, Column)>) -> Result<Self> {
        let open = || {
            let fields =
                named.iter().map(|(name, column)| column.field(name)).collect::<Result<_, _>>()?;
            let schema = Type::group_type_builder("predictions").with_fields(fields).build()?;
            let properties =
                WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))
        };
        let parquet = in_file(open(), path)?;
        Ok(Self { parquet, path, columns: named.into_iter().map(|it| it.1).collect(), rows: 0 })
    }

    /// Adds a row, whose `cells` come in the order of the columns.
    pub fn push<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> Result {
        self.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        self.rows += 1;
        if self.rows * self.columns.len() >= CELLS_PER_ROW_GROUP {
            in_file(self.write_row_group(), self.path)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        if self.rows > 0 {
            in_file(self.write_row_group(), self.path)?;
        }
        in_file(self.parquet.close().map(drop), self.path)
    }

    fn write_row_group(&mut self) -> Result<(), ParquetError> {
        use std::mem::take;
        let mut group = self.parquet.next_row_group()?;
        for column in &mut self.columns {
            let mut out = group.next_column()?.expect("the schema has a field per column");
            match column {
                Column::Integers(cells) => {
                    out.typed::<Int64Type>().write_batch(&take(cells), None, None)
                }
                Column::Floats(cells) => {
                    out.typed::<FloatType>().write_batch(&take(cells), None, None)
                }
                Column::Doubles(cells) => {
                    out.typed::<DoubleType>().write_batch(&take(cells), None, None)
                }
                Column::Texts(cells) => {
                    out.typed::<ByteArrayType>().write_batch(&take(cells), None, None)
                }
                Column::OptionalTexts(cells, levels) => out.typed::<ByteArrayType>().write_batch(
                    &take(cells),
                    Some(&take(levels)),
                    None,
                ),
            }?;
            out.close()?;
        }
        self.rows = 0;
        group.close().map(drop)
    }
}
