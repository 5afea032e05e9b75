//! Predictions as CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::fmt::{Debug, Write};
use std::fs::File;
use std::io;
use std::path::Path;

use graphmill_base::IoContext;
use graphmill_base::durable::StagedFile;

use super::options::Prediction;
use super::rows::{Layout, RowWriter};
use super::subjects::Subjects;
use crate::Result;
use crate::task::Verdict;

/// Puts an apostrophe before text that a spreadsheet would run as a formula. Numbers are left.
pub(super) fn escaped(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number =
        || text.parse::<f64>().is_ok() && text.ends_with(|last: char| !last.is_alphabetic());
    if is_formula && !is_number() { format!("'{text}").into() } else { text.into() }
}

pub(super) struct Writer<'a> {
    csv: csv::Writer<&'a File>,
    path: &'a Path,
    layout: &'a Layout<'a>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, path: &'a Path, layout: &'a Layout<'a>) -> Result<Self> {
        let mut csv = csv::WriterBuilder::new().buffer_capacity(1 << 20).from_writer(file);
        let mut header: Vec<_> =
            layout.subjects.key_columns().iter().map(|it| it.name.to_owned()).collect();
        if layout.has_labels() {
            header.extend(["prediction".into(), "confidence".into()]);
        }
        header.extend(layout.amount_columns());
        header.push("split".into());
        header.extend(layout.value_columns());
        csv.write_record(header).map_err(io::Error::from).cannot("write", path)?;
        Ok(Self { csv, path, layout })
    }
}

impl RowWriter for Writer<'_> {
    fn write(&mut self, nodes: &[u32], outputs: &[f32]) -> Result {
        let (layout, mut verdict) = (self.layout, Verdict::default());
        let (mut record, mut text) = (csv::StringRecord::new(), String::new());
        let mut push_number = |record: &mut csv::StringRecord, number: &dyn Debug| {
            text.clear();
            write!(text, "{number:?}").expect("writing to a string");
            record.push_field(&text);
        };
        let keys_of = layout.subjects.keys();
        let mut keys = Vec::new();
        for (&node, output) in nodes.iter().zip(outputs.chunks_exact(layout.width)) {
            layout.interpret(output, &mut verdict);
            record.clear();
            keys_of(node, &mut keys)?;
            keys.iter().for_each(|key| record.push_field(&escaped(&key.to_string())));
            if layout.has_labels() {
                record.push_field(&escaped(&layout.label(&verdict)));
                push_number(&mut record, &verdict.confidence);
            }
            layout.amounts(output).for_each(|amount| push_number(&mut record, &amount));
            record.push_field(layout.split_of(node).map_or("", |split| split.name()));
            if layout.prediction != Prediction::Labels {
                verdict.values.iter().for_each(|value| push_number(&mut record, value));
            }
            self.csv.write_record(&record).map_err(io::Error::from).cannot("write", self.path)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result {
        Ok(self.csv.flush().cannot("write", self.path)?)
    }
}

/// Writes what each of some `rows` is about, for an array that cannot say so itself.
pub(super) fn write_keys(path: &Path, subjects: Subjects<'_>, rows: &[u32]) -> Result {
    let staged = StagedFile::create_through_link(path)?;
    let mut csv = csv::Writer::from_writer(staged.file());
    let mut write =
        |cells: Vec<String>| csv.write_record(cells).map_err(io::Error::from).cannot("write", path);
    write(subjects.key_columns().iter().map(|column| column.name.into()).collect())?;
    let keys_of = subjects.keys();
    let mut keys = Vec::new();
    for &row in rows {
        keys_of(row, &mut keys)?;
        write(keys.iter().map(|key| escaped(&key.to_string()).into_owned()).collect())?;
    }
    csv.flush().cannot("write", path)?;
    drop(csv);
    Ok(staged.commit()?)
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn formulas_are_escaped_and_numbers_are_not() {
        for text in ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", "\r=1", " =1", "-inf", "+nan", "-"]
        {
            assert_eq!(escaped(text), format!("'{text}"));
        }
        for text in ["-5", "+4915112345", "-1.5e-3", "-.5", "a=b", "it's", ""] {
            assert_eq!(escaped(text), text);
        }
    }
}
