//! The last pass over a table of nodes: its cells, and the side file, into rows of features.

use std::ops::Range;

use graphmill_dataset::npy::Dtype;
use graphmill_dataset::{Column, ColumnEncoding, NodeColumns};
use rayon::prelude::*;

use super::batch::{Batch, Cell};
use super::ids::IdTable;
use super::nodes::{Feature, Listed, Nodes};
use super::side_file::SideFile;
use super::summary::{Counts, describe, summary};
use super::values::{is_missing, is_null, read_list, without_zero_fraction};
use crate::builder::Builder;
use crate::features::FeatureWriter;
use crate::{Result, invalid, shown};

const VALUES_PER_ROUND: usize = 1 << 20;
const VALUES_PER_TASK: usize = 1 << 14;

fn fill(encoding: &ColumnEncoding, out: &mut [f32]) {
    match encoding {
        ColumnEncoding::Number { fill } | ColumnEncoding::Time { fill } => out[0] = *fill,
        ColumnEncoding::List { fill } => out.copy_from_slice(fill),
        _ => {}
    }
}

/// Writes one cell into `out`, which is zeros.
fn encode(
    feature: &Feature,
    cell: Cell<'_>,
    out: &mut [f32],
    counts: &mut Counts,
    list: &mut Vec<f32>,
) -> Result<(), String> {
    let encoding = &feature.stored.encoding;
    match (encoding, cell) {
        (ColumnEncoding::Categories { .. }, Cell::Text(text)) if is_null(text) => counts.empty += 1,
        (ColumnEncoding::Categories { values }, _) => {
            let text = cell.text();
            match values.binary_search_by(|it| it.as_str().cmp(without_zero_fraction(&text))) {
                Ok(category) => out[category] = 1.0,
                Err(_) => counts.unseen += 1,
            }
        }
        (_, Cell::Text(text)) if is_missing(text) => {
            fill(encoding, out);
            counts.empty += 1;
        }
        (ColumnEncoding::List { fill }, _) => {
            if !read_list(cell, list) || list.len() != fill.len() {
                return Err(format!("is not a list of {} numbers", fill.len()));
            }
            counts.empty += u64::from(list.iter().any(|item| item.is_nan()));
            for ((out, &item), &fill) in out.iter_mut().zip(&*list).zip(fill) {
                *out = if item.is_nan() { fill } else { item };
            }
        }
        _ => out[0] = feature.reading.value(cell).ok_or("is not a number")? as f32,
    }
    Ok(())
}

struct Encoder<'a> {
    listed: Option<&'a Listed<'a>>,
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
    fn add_rows(&mut self, rows: &[(&Batch, usize)]) -> Result<()> {
        let Some(Listed { table, features, .. }) = self.listed else { return Ok(()) };
        let (width, dtype, step) = (self.width, self.dtype, VALUES_PER_TASK.div_ceil(self.width));
        let mut values = vec![0.0; rows.len() * width];
        let task = |(rows, values): (&[(&Batch, usize)], &mut [f32])| {
            let (mut counts, mut list) = (vec![Counts::default(); features.len()], Vec::new());
            for (&(batch, row), mut rest) in rows.iter().zip(values.chunks_mut(width)) {
                for (feature, counts) in features.iter().zip(&mut counts) {
                    let cell = batch.cell(row, feature.column);
                    let out;
                    (out, rest) = rest.split_at_mut(feature.stored.encoding.width());
                    let problem = encode(feature, cell, out, counts, &mut list).err();
                    // An infinite cell spoils the mean too, and is the one to name.
                    let is_empty = matches!(cell, Cell::Text(text) if is_missing(text));
                    let unfit =
                        || Some(FeatureWriter::find_unfit(dtype, out).filter(|_| !is_empty)?.1);
                    if let Some(problem) = problem.or_else(unfit) {
                        let (cell, title) = (shown(&cell.text()), table.title(feature.column));
                        return Err(batch.error(row, format!("{cell} in {title} {problem}")));
                    }
                }
            }
            Ok(counts)
        };
        let tasks: Vec<_> =
            rows.par_chunks(step).zip(values.par_chunks_mut(step * width)).map(task).collect();
        for counts in tasks {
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
            for (feature, counts) in
                self.listed.iter().flat_map(|it| &it.features).zip(&mut self.counts)
            {
                fill(&feature.stored.encoding, &mut rest[..feature.stored.encoding.width()]);
                rest = &mut rest[feature.stored.encoding.width()..];
                counts.empty += 1;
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
        self.writer.append(&values)
    }
}

impl Nodes<'_> {
    /// The type that the features come in. Zeros and ones lose nothing in half the space.
    pub fn dtype(&self) -> Dtype {
        let is_flags = |it: &ColumnEncoding| {
            matches!(it, ColumnEncoding::Categories { .. } | ColumnEncoding::Indices { .. })
        };
        match &self.side {
            Some((SideFile::Array(array), _)) if self.encodings().count() == 1 => array.dtype,
            _ if self.encodings().all(is_flags) => Dtype::F16,
            _ => Dtype::F32,
        }
    }

    fn write_features(
        &mut self,
        node_type: usize,
        builder: &mut Builder<'_>,
    ) -> Result<Vec<Counts>> {
        let (width, listed, dtype) =
            (self.width(), self.listed.as_ref(), builder.stored_dtype(self.dtype()));
        let own_width = width - self.side.as_ref().map_or(0, |it| it.1.width());
        let counts = vec![Counts::default(); listed.map_or(0, |it| it.features.len()) + 1];
        let writer = FeatureWriter::new(builder, node_type, dtype)?;
        let side = self.side.as_mut().map(|it| &mut it.0);
        let mut encoder = Encoder {
            listed,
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
        if let Some(Listed { table, features, .. }) = listed.filter(|it| !it.features.is_empty()) {
            let mut left = self.rows as usize;
            table.read(
                &features.iter().map(|it| it.column).collect::<Vec<_>>(),
                monitor,
                stage,
                |batches| {
                    let rows: Vec<_> = batches
                        .iter()
                        .flat_map(|it| (0..it.rows()).map(move |row| (it, row)))
                        .collect();
                    left = left.checked_sub(rows.len()).ok_or_else(|| table.changed())?;
                    rows.chunks(step).try_for_each(|rows| encoder.add_rows(rows))
                },
            )?;
            if left > 0 {
                return Err(table.changed());
            }
        }
        for end in [self.rows, self.ids.len()] {
            while encoder.next < end {
                monitor.advance(stage, encoder.next.into(), self.ids.len().into())?;
                encoder.add_unlisted(
                    encoder.next..end.min(encoder.next.saturating_add(step as u32)),
                    end == self.rows,
                )?;
            }
        }
        encoder.writer.finish(builder, width)?;
        Ok(encoder.counts)
    }

    /// Stores the ids and the features, and says what was made of each column.
    pub fn store(mut self, node_type: usize, builder: &mut Builder<'_>) -> Result<()> {
        self.ids.store(node_type, &mut builder.writer)?;
        let is_array_alone = self.encodings().count() == 1 && self.rows == self.ids.len();
        let side = self.side.as_ref().map(|it| it.1.clone());
        let counts =
            match self.side.take_if(|it| is_array_alone && matches!(it.0, SideFile::Array(_))) {
                Some((SideFile::Array(array), _)) => {
                    builder.add_features(node_type, (*array).into()).map(|()| Vec::new())?
                }
                _ if self.width() == 0 => Vec::new(),
                _ => {
                    builder.options.refuse(&["--link"], "features that are not just an array")?;
                    self.write_features(node_type, builder)?
                }
            };
        let mut columns = NodeColumns::default();
        if let Some(Listed { table, mut roles, features, .. }) = self.listed {
            columns.id = Some(table.names[roles.id].clone());
            columns.label = roles.label.map(|it| table.names[it].clone());
            for (Feature { column, stored, .. }, &counts) in features.into_iter().zip(&counts) {
                roles.fates[column] = describe(&stored.encoding, counts);
                columns.features.push(Column { imputed: counts.empty, ..stored });
            }
            let last = self.ids.id(self.rows - 1);
            if ["total", "grand total", "sum"].iter().any(|it| it.eq_ignore_ascii_case(last)) {
                builder.notes.push(format!(
                    "the last row, {}, is taken as a node; remove it if it is none",
                    shown(last)
                ));
            }
            builder.notes.push(summary(&table, self.rows.into(), &roles.fates));
        }
        if let Some((encoding, path)) = side.zip(self.request.spec.node_features.as_ref()) {
            let counts = counts.last().copied().unwrap_or_default();
            builder.notes.push(format!("{}: {}", path.display(), describe(&encoding, counts)));
            columns.features.push(Column { name: String::new(), encoding, imputed: counts.empty });
        }
        builder.writer.set_columns(node_type, columns);
        Ok(())
    }
}
