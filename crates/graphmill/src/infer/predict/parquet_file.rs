//! Predictions as Parquet, with the columns of the CSV file and nothing escaped.

use std::fs::File;
use std::path::Path;

use super::parquet_table::{Cell, Column, ParquetTable};
use super::rows::{Layout, RowWriter};
use super::subjects::KeyColumn;
use crate::Result;
use crate::task::Verdict;

pub(super) struct Writer<'a> {
    table: ParquetTable<'a>,
    layout: &'a Layout<'a>,
}

fn has_integer_labels(layout: &Layout<'_>) -> bool {
    layout.task.class_names.is_none() && !layout.is_multilabel()
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, path: &'a Path, layout: &'a Layout<'a>) -> Result<Self> {
        let mut named = Vec::new();
        for KeyColumn { name, has_integers } in layout.subjects.key_columns() {
            named.push((name.to_owned(), Column::of_keys(has_integers)));
        }
        if layout.has_labels() {
            named.push(("prediction".into(), Column::of_keys(has_integer_labels(layout))));
            named.push(("confidence".into(), Column::Floats(Vec::new())));
        }
        let amounts = layout.amount_columns().into_iter();
        named.extend(amounts.map(|name| (name, Column::Doubles(Vec::new()))));
        named.push(("split".into(), Column::OptionalTexts(Vec::new(), Vec::new())));
        named.extend(
            layout.value_columns().into_iter().map(|name| (name, Column::Floats(Vec::new()))),
        );
        Ok(Self { table: ParquetTable::new(file, path, named)?, layout })
    }
}

impl RowWriter for Writer<'_> {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result {
        let (layout, mut verdict) = (self.layout, Verdict::default());
        let keys_of = layout.subjects.keys();
        let mut keys = Vec::new();
        for (&node, output) in nodes.iter().zip(outputs.chunks_exact(layout.width)) {
            layout.interpret(output, &mut verdict);
            keys_of(node, &mut keys)?;
            let label = layout.label(&verdict);
            let mut cells: Vec<_> = keys.iter().map(Cell::of_id).collect();
            if layout.has_labels() {
                cells.push(match has_integer_labels(layout) {
                    true => Cell::Integer(verdict.classes[0] as i64),
                    false => Cell::Text(Some(&label)),
                });
                cells.push(Cell::Float(verdict.confidence));
            }
            cells.extend(layout.amounts(output).map(Cell::Double));
            cells.push(Cell::Text(layout.split_of(node).map(|split| split.name())));
            cells.extend(verdict.values.iter().copied().map(Cell::Float));
            self.table.push(cells)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result {
        self.table.finish()
    }
}
