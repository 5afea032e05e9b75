//! Lines into cells. A line without quotes is cut in place, and `csv-core` reads the others.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use graphmill_dataset::MAX_WIDTH;

use super::delimiter::{BLANKS, Delimiter};
use crate::tables::batch::{Batch, Slot};

pub(super) enum Cut {
    /// The record ends before this byte.
    End(usize),
    /// The text ends inside a quoted cell.
    Open,
    Malformed(String),
}

pub(super) struct Splitter {
    delimiter: Delimiter,
    /// Built on the first quote, since that takes longer than a small piece does.
    csv: Option<Box<Reader>>,
    unquoted: Vec<u8>,
}

/// Whether the line that `text` starts with is marked as a comment, or is the rule or footer of a
/// database's client. `#rust,5` is not: it may be a row, with a hashtag as its id.
#[inline]
pub(super) fn is_comment(text: &str) -> bool {
    let line = || text.lines().next().unwrap_or_default();
    match text.as_bytes() {
        [b'#' | b'%', b' ' | b'\r' | b'\n', ..] | [b'#', b'#', ..] | [b'%', b'%', ..] => true,
        [b'-' | b'+', b'-', b'-', ..] => line().bytes().all(|it| b"-+|,; \t".contains(&it)),
        [b'(', b'0'..=b'9', ..] => {
            [" row)", " rows)", " rows affected)"].iter().any(|it| line().ends_with(it))
        }
        _ => false,
    }
}

/// Whether the mark of a comment that `line` starts with is one that ids start with too.
pub(super) fn may_start_a_row(line: &str) -> bool {
    ["##", "%%", "% "].iter().any(|mark| line.starts_with(mark))
}

impl Splitter {
    pub fn new(delimiter: Delimiter) -> Self {
        Self { delimiter, csv: None, unquoted: Vec::new() }
    }

    /// Whether `line` is a whole record of `width` cells, and perhaps some empty ones after them.
    pub fn has_cells(&mut self, line: &str, width: usize) -> bool {
        let mut batch = Batch { text: line.into(), ..Batch::default() };
        let is_whole = matches!(self.split(line, 0, width, &mut batch), Cut::End(_));
        is_whole && batch.slots.get(width..).is_some_and(|beyond| beyond.iter().all(is_empty))
    }

    /// Appends the cells of the record at byte `at` of `text`, whose lines all end in `\n`, to
    /// `batch`, whose own text starts as a copy of it. `width` is how many are expected.
    #[inline]
    pub fn split(&mut self, text: &str, at: usize, width: usize, batch: &mut Batch) -> Cut {
        let (bytes, before) = (text.as_bytes(), batch.slots.len());
        let end = at + memchr::memchr2(b'\n', b'"', &bytes[at..]).unwrap_or(bytes.len() - at);
        if bytes.get(end) == Some(&b'"') {
            return self.split_quoted(bytes, at, batch);
        }
        let line = &bytes[at..end];
        let delimiter = self.delimiter.byte;
        if line.len() > MAX_WIDTH && memchr::memchr_iter(delimiter, line).count() > MAX_WIDTH {
            return too_wide();
        }
        let mut cut = |is_delimiter: fn(u8, u8) -> bool, keeps_empty: bool| {
            batch.slots.truncate(before);
            let mut start = at;
            for cell in line.split(|&byte| is_delimiter(byte, delimiter)) {
                let first = start + cell.len() - cell.trim_ascii_start().len();
                let length = cell.trim_ascii().len();
                if keeps_empty || length > 0 {
                    batch.slots.push(Slot::Text(first as u32, (first + length) as u32));
                }
                start += cell.len() + 1;
            }
            batch.slots.len() - before
        };
        // Between single blanks, as pandas writes them, two in a row are an empty cell.
        if delimiter != BLANKS
            || (cut(|byte, _| byte.is_ascii_whitespace(), false) < width
                && memchr::memchr_iter(BLANKS, line).count() + 1 == width)
        {
            cut(|byte, delimiter| byte == delimiter, true);
        }
        Cut::End(end + 1)
    }

    fn split_quoted(&mut self, bytes: &[u8], mut at: usize, batch: &mut Batch) -> Cut {
        let (delimiter, before) = (self.delimiter.byte, batch.slots.len());
        let build = || {
            ReaderBuilder::new()
                .delimiter(delimiter)
                .terminator(Terminator::Any(b'\n'))
                .build()
                .into()
        };
        let (csv, mut buffer) = (self.csv.get_or_insert_with(build), [0; 512]);
        csv.reset();
        loop {
            // A quote only counts at the start of a cell, and people put blanks before it.
            at += bytes[at..].iter().take_while(|&&byte| byte == b' ').count();
            let start = at;
            self.unquoted.clear();
            let is_last = loop {
                let (result, read, written) = csv.read_field(&bytes[at..], &mut buffer);
                at += read;
                self.unquoted.extend_from_slice(&buffer[..written]);
                match result {
                    ReadFieldResult::OutputFull => {}
                    ReadFieldResult::Field { record_end } => break record_end,
                    ReadFieldResult::InputEmpty | ReadFieldResult::End => return Cut::Open,
                }
            };
            let raw = &bytes[start..at.max(start + 1) - 1];
            let outside = raw.len() - raw.trim_ascii_end().len();
            if raw.contains(&b'\n') && !raw.trim_ascii_end().ends_with(b"\"") {
                return Cut::Malformed(
                    "a quote is opened, and not closed where its cell ends".into(),
                );
            }
            if delimiter != BLANKS || raw.len() > outside {
                let cell = &self.unquoted[..self.unquoted.len().saturating_sub(outside)];
                let slot = batch.add_text(&self.delimiter.restore(&String::from_utf8_lossy(cell)));
                batch.slots.push(slot);
            }
            match is_last {
                true => return Cut::End(at),
                false if batch.slots.len() - before > MAX_WIDTH => return too_wide(),
                false => {}
            }
        }
    }
}

#[inline]
pub(super) fn is_empty(slot: &Slot) -> bool {
    matches!(slot, Slot::Text(start, end) if start == end)
}

fn too_wide() -> Cut {
    Cut::Malformed(format!("over the limit of {MAX_WIDTH} columns"))
}
