//! The last pass over a table of nodes: its cells, and the side file, into rows of features.

use std::ops::Range;

use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{Column, ColumnEncoding, NodeColumns, RowsOf};
use rayon::prelude::*;

use super::feature::{CellEncoder, Feature};
use super::first_pass::Listed;
use super::ids::IdTable;
use super::nodes::Nodes;
use super::rows::{NodeRows, Row};
use super::side_file::SideFile;
use super::summary::{Counts, describe, summary, unused_columns};
use super::table::Table;
use crate::builder::Builder;
use crate::features::FeatureWriter;
use crate::{Result, invalid, shown};

const VALUES_PER_ROUND: usize = 1 << 20;
const VALUES_PER_TASK: usize = 1 << 14;

/// Encodes the columns of a table, on any thread.
struct Cells<'a> {
    columns: &'a [CellEncoder<'a>],
    /// Of a whole row, which may have a side file's features too.
    width: usize,
    dtype: Dtype,
    table: &'a Table,
}

impl Cells<'_> {
    /// Writes `rows` into `values`, which is zeros, and returns the counts of each column.
    fn encode(&self, rows: &[Row<'_>], values: &mut [f32]) -> Result<Vec<Counts>> {
        let mut counts = vec![Counts::default(); self.columns.len()];
        let mut list = Vec::new();
        for (row, mut rest) in rows.iter().zip(values.chunks_mut(self.width)) {
            for (encoder, counts) in self.columns.iter().zip(&mut counts) {
                let Feature { column, stored, .. } = encoder.feature;
                let out;
                (out, rest) = rest.split_at_mut(stored.width());
                let cell = row.cell(*column);
                if let Err(problem) = encoder.write(cell, self.dtype, out, counts, &mut list) {
                    let (cell, title) = (shown(&cell.text()), self.table.title(*column));
                    return Err(row.error(*column, format!("{cell} in {title} {problem}")));
                }
            }
        }
        Ok(counts)
    }
}

struct Encoder<'a> {
    columns: Vec<CellEncoder<'a>>,
    side: Option<&'a mut SideFile>,
    ids: &'a IdTable,
    /// All features, and those before the side file's.
    width: usize,
    own_width: usize,
    dtype: Dtype,
    writer: FeatureWriter,
    /// Per feature column, and then for the side file.
    counts: Vec<Counts>,
    next: u32,
}

impl Encoder<'_> {
    fn add_rows(&mut self, rows: &[Row<'_>], table: &Table) -> Result<()> {
        let step = VALUES_PER_TASK.div_ceil(self.width);
        let mut values = vec![0.0; rows.len() * self.width];
        let tasks = rows.par_chunks(step).zip(values.par_chunks_mut(step * self.width));
        let cells = Cells { columns: &self.columns, width: self.width, dtype: self.dtype, table };
        let counted: Vec<_> = tasks.map(|(rows, values)| cells.encode(rows, values)).collect();
        for counts in counted {
            for (all, own) in self.counts.iter_mut().zip(counts?) {
                *all = Counts { empty: all.empty + own.empty, unseen: all.unseen + own.unseen };
            }
        }
        self.write(values, true)
    }

    /// Adds nodes that have no row in the table.
    fn add_unlisted(&mut self, nodes: Range<u32>, has_array_rows: bool) -> Result<()> {
        let mut values = vec![0.0; nodes.len() * self.width];
        for mut rest in values.chunks_mut(self.width) {
            for (column, counts) in self.columns.iter().zip(&mut self.counts) {
                column.fill(rest, counts);
                rest = &mut rest[column.feature.stored.width()..];
            }
        }
        self.write(values, has_array_rows)
    }

    /// Completes rows from the side file, and writes them.
    fn write(&mut self, mut values: Vec<f32>, has_array_rows: bool) -> Result<()> {
        let (first, count, side_width) =
            (self.next, values.len() / self.width, self.width - self.own_width);
        let counts = self.counts.last_mut().expect("there is one for the side file");
        let rows = values.chunks_mut(self.width).map(|row| &mut row[self.own_width..]);
        match &mut self.side {
            Some(SideFile::Array(array)) if has_array_rows => {
                let mut read = vec![0.0; count * side_width];
                array.read_rows(first.into(), &mut read)?;
                if let Some((at, problem)) = FeatureWriter::find_unfit(self.dtype, &read) {
                    let (row, column) = (first as usize + at / side_width, at % side_width);
                    return Err(invalid(
                        &array.path,
                        format!("the value at [{row}, {column}] {problem}"),
                    ));
                }
                rows.zip(read.chunks(side_width)).for_each(|(out, row)| out.copy_from_slice(row));
            }
            Some(SideFile::Indices(indices)) => {
                for (node, out) in (first..).zip(rows) {
                    let entry = indices.ids.node(self.ids.id(node));
                    counts.empty += u64::from(entry.is_none());
                    for &index in entry.map_or(&[][..], |it| indices.of(it)) {
                        out.get_mut(index as usize)
                            .map_or_else(|| counts.unseen += 1, |it| *it = 1.0);
                    }
                }
            }
            _ => counts.empty += count as u64,
        }
        self.next += count as u32;
        self.writer.append(&values, self.width)
    }
}

impl Nodes<'_> {
    /// The type that the features come in. Zeros and ones lose nothing in half the space.
    pub fn dtype(&self) -> Dtype {
        match &self.side {
            Some((SideFile::Array(array), _)) if self.encodings().count() == 1 => array.dtype,
            _ if !self.encodings().any(ColumnEncoding::is_numeric) => Dtype::F16,
            _ => Dtype::F32,
        }
    }

    fn write_features(&mut self, of: RowsOf, builder: &mut Builder<'_>) -> Result<Vec<Counts>> {
        let (width, listed, dtype) =
            (self.width(), self.listed.as_ref(), builder.stored_dtype(self.dtype()));
        let own_width = self.own_width();
        let count = self.count();
        let features = listed.map_or(&[][..], |it| &it.features);
        let counts = vec![Counts::default(); features.len() + 1];
        let writer = FeatureWriter::new(builder, of, dtype)?;
        let side = self.side.as_mut().map(|it| &mut it.0);
        let mut encoder = Encoder {
            columns: features.iter().map(CellEncoder::new).collect(),
            side,
            ids: &self.ids,
            width,
            own_width,
            dtype,
            writer,
            counts,
            next: 0,
        };
        let (step, monitor, stage) =
            (VALUES_PER_ROUND.div_ceil(width), builder.monitor(), "encoding features");
        if let Some(Listed { rows: table_rows, .. }) = listed.filter(|_| !features.is_empty()) {
            let wanted: Vec<_> = features.iter().map(|feature| feature.column).collect();
            table_rows.read(&wanted, &self.ids, self.rows, monitor, stage, |rows| {
                rows.chunks(step).try_for_each(|rows| encoder.add_rows(rows, &table_rows.table))
            })?;
        }
        for end in [self.rows, count] {
            while encoder.next < end {
                monitor.advance(stage, encoder.next.into(), count.into())?;
                encoder.add_unlisted(
                    encoder.next..end.min(encoder.next.saturating_add(step as u32)),
                    end == self.rows,
                )?;
            }
        }
        encoder.writer.finish(builder, width)?;
        Ok(encoder.counts)
    }

    /// Stores the ids, the times and the features, and says what was made of each column.
    pub fn store(mut self, of: RowsOf, builder: &mut Builder<'_>) -> Result<()> {
        if let RowsOf::Nodes(node_type) = of {
            self.ids.store(node_type, &mut builder.writer)?;
        }
        self.times.iter().try_for_each(|times| builder.set_times(of, times))?;
        let is_array_alone = self.encodings().count() == 1 && self.rows == self.ids.len();
        let side = self.side.as_ref().map(|it| it.1.clone());
        let counts =
            match self.side.take_if(|it| is_array_alone && matches!(it.0, SideFile::Array(_))) {
                Some((SideFile::Array(array), _)) => {
                    builder.add_features_of(of, (*array).into()).map(|()| Vec::new())?
                }
                _ if self.width() == 0 => Vec::new(),
                _ => {
                    builder.options.refuse(&["--link"], "features that are not just an array")?;
                    self.write_features(of, builder)?
                }
            };
        let columns = self.report(side, &counts, builder);
        builder.writer.set_columns(of, columns);
        Ok(())
    }

    /// Tells the user what was made of each column, and of any `side` file, and returns that.
    pub fn report(
        self,
        side: Option<ColumnEncoding>,
        counts: &[Counts],
        builder: &mut Builder<'_>,
    ) -> NodeColumns {
        let mut columns = NodeColumns::default();
        if let Some(Listed { rows, mut roles, features, notes, .. }) = self.listed {
            let NodeRows { table, repeated, .. } = &rows;
            columns.id = rows.id.map(|id| table.names[id].clone());
            columns.unnamed = rows.id.is_none();
            columns.time = roles.time.map(|time| table.names[time].clone());
            if !roles.labels.is_empty() {
                let mut names = roles.labels.iter().map(|&it| table.names[it].clone());
                columns.label = names.next();
                columns.more_labels = names.collect();
                columns.unlabelled = roles.unlabelled.values.into();
            }
            for (feature, &counts) in features.into_iter().zip(counts) {
                let Feature { column, stored, clock, hint, .. } = feature;
                roles.fates[column] = describe(&stored, clock, counts) + &hint;
                columns.features.push(Column { imputed: counts.empty, ..stored });
            }
            columns.unused = unused_columns(table, &roles.fates);
            let last = rows.id.and(self.rows.checked_sub(1)).map_or("", |last| self.ids.id(last));
            if ["total", "grand total", "sum"].iter().any(|it| it.eq_ignore_ascii_case(last)) {
                builder.notes.push(format!(
                    "the last row, {}, is taken as a node; remove it if it is none",
                    shown(last)
                ));
            }
            let mut summary = summary(table, self.rows.into(), &roles.fates);
            if *repeated > 0 {
                summary += &format!("\n  {repeated} rows with an earlier row's id are left out");
            }
            builder.notes.push(summary);
            builder.notes.extend(notes);
        }
        if let Some((encoding, path)) = side.zip(self.request.spec.node_features.as_ref()) {
            let counts = counts.last().copied().unwrap_or_default();
            let column = Column { imputed: counts.empty, ..Column::new(String::new(), encoding) };
            builder.notes.push(format!("{}: {}", path.display(), describe(&column, None, counts)));
            columns.features.push(column);
        }
        columns
    }
}
