//! Predictions as Parquet, with the columns of the CSV file and nothing escaped.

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

use super::rows::{Layout, RowWriter};
use crate::Result;
use crate::task::Verdict;

const CELLS_PER_ROW_GROUP: usize = 4 << 20;

enum Column {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Texts(Vec<ByteArray>),
    /// The cells that are present, and for every row whether its cell is.
    OptionalTexts(Vec<ByteArray>, Vec<i16>),
}

enum Cell<'a> {
    Integer(i64),
    Float(f32),
    Double(f64),
    Text(Option<&'a str>),
}

impl Column {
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
            (Self::OptionalTexts(cells, levels), Cell::Text(cell)) => {
                cells.extend(cell.map(ByteArray::from));
                levels.push(cell.is_some().into());
            }
            _ => unreachable!("cells come in the order of their columns"),
        }
    }
}

pub(super) struct Writer<'a> {
    parquet: SerializedFileWriter<&'a File>,
    path: &'a Path,
    layout: &'a Layout<'a>,
    columns: Vec<Column>,
    rows: usize,
}

fn has_integer_labels(layout: &Layout<'_>) -> bool {
    layout.record.task.class_names.is_none() && !layout.is_multilabel()
}

fn in_file<T>(result: Result<T, ParquetError>, path: &Path) -> Result<T> {
    let unwrapped = result.map_err(|error| match error {
        ParquetError::External(cause) => io::Error::other(cause),
        error => io::Error::other(error),
    });
    Ok(unwrapped.cannot("write", path)?)
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, path: &'a Path, layout: &'a Layout<'a>) -> Result<Self> {
        let key = |is_integer| {
            if is_integer { Column::Integers(Vec::new()) } else { Column::Texts(Vec::new()) }
        };
        let mut named = vec![("id".to_owned(), key(!layout.nodes.ids.are_text()))];
        if layout.has_labels() {
            named.push(("prediction".into(), key(has_integer_labels(layout))));
            named.push(("confidence".into(), Column::Floats(Vec::new())));
        }
        let amounts = layout.amount_columns().into_iter();
        named.extend(amounts.map(|name| (name, Column::Doubles(Vec::new()))));
        named.push(("split".into(), Column::OptionalTexts(Vec::new(), Vec::new())));
        named.extend(
            layout.value_columns().into_iter().map(|name| (name, Column::Floats(Vec::new()))),
        );
        let open = || {
            let fields =
                named.iter().map(|(name, column)| column.field(name)).collect::<Result<_, _>>()?;
            let schema = Type::group_type_builder("predictions").with_fields(fields).build()?;
            let properties =
                WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))
        };
        let parquet = in_file(open(), path)?;
        Ok(Self {
            parquet,
            path,
            layout,
            columns: named.into_iter().map(|it| it.1).collect(),
            rows: 0,
        })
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

impl RowWriter for Writer<'_> {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result {
        let (layout, mut verdict) = (self.layout, Verdict::default());
        for (&node, output) in nodes.iter().zip(outputs.chunks_exact(layout.width)) {
            layout.interpret(output, &mut verdict);
            let (id, label) = (layout.nodes.ids.get(node)?, layout.label(&verdict));
            let mut cells = vec![match &id {
                Id::Integer(id) => Cell::Integer(*id),
                Id::Text(id) => Cell::Text(Some(id)),
            }];
            if layout.has_labels() {
                cells.push(match has_integer_labels(layout) {
                    true => Cell::Integer(verdict.classes[0] as i64),
                    false => Cell::Text(Some(&label)),
                });
                cells.push(Cell::Float(verdict.confidence));
            }
            cells.extend(layout.amounts(output).map(Cell::Double));
            cells.push(Cell::Text(layout.split_of(node).map(|split| split.name())));
            let cells =
                cells.into_iter().chain(verdict.values.iter().map(|&value| Cell::Float(value)));
            self.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
            self.rows += 1;
            if self.rows * self.columns.len() >= CELLS_PER_ROW_GROUP {
                in_file(self.write_row_group(), self.path)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result {
        if self.rows > 0 {
            in_file(self.write_row_group(), self.path)?;
        }
        in_file(self.parquet.close().map(drop), self.path)
    }
}
