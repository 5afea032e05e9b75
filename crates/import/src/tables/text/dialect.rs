//! Finding the table in a text file: its delimiter, its header, and where its rows start.

use std::collections::BTreeMap;

use graphmill_dataset::MAX_WIDTH;

use super::Format;
use super::header::{Clues, Verdict, is_number, is_unnamed};
use super::records::{BLANKS, Cut, Splitter, is_comment};
use crate::shown;
use crate::tables::batch::Batch;

/// Of two that fit equally well, the later one is taken: a comma may be a decimal one.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const SAMPLED_RECORDS: usize = 200;
const SAMPLED_CELLS: usize = 1 << 18;
const MAX_TITLE_RECORDS: usize = 20;

#[derive(Clone, Debug)]
pub(in crate::tables) struct Dialect {
    pub delimiter: u8,
    /// Empty columns before the first real one, and the real ones.
    pub margin: usize,
    pub width: usize,
    pub header: Option<Vec<String>>,
    header_line: Option<String>,
    /// The byte at which the rows start.
    pub start: usize,
    /// Whether the rows start with a number, so that a line that starts with `#` is none.
    pub starts_with_numbers: bool,
    /// Whether the first row is just what pandas writes as a header.
    pub may_have_unnamed_header: bool,
    /// The first line of a title above the table.
    pub title: Option<String>,
    delimiter_flag: String,
}

pub(super) struct Record {
    start: usize,
    end: usize,
    pub cells: Vec<String>,
    filled: usize,
}

/// The first records that hold anything, and the last comment above them.
fn sample(text: &str, delimiter: u8, width: usize) -> (Vec<Record>, Option<&str>) {
    let (mut splitter, mut batch) =
        (Splitter::new(delimiter), Batch { text: text.into(), ..Batch::default() });
    let (mut records, mut comment, mut start, mut cells) = (Vec::new(), None, 0, 0);
    while start < text.len()
        && records.len() < SAMPLED_RECORDS
        && (cells < SAMPLED_CELLS || records.len() < 4)
    {
        let line = text[start..].split_inclusive('\n').next().unwrap_or_default();
        if is_comment(line) || (records.is_empty() && line.starts_with("sep=")) {
            comment = if records.is_empty() { Some(line) } else { comment };
            start += line.len();
            continue;
        }
        batch.slots.clear();
        let Cut::End(end) = splitter.split(text, start, width, &mut batch) else {
            // Reading the rows will meet it again, and say what is wrong and where.
            let (cells, filled) = (vec![line.trim().into()], 1);
            records.push(Record { start, end: start + line.len(), cells, filled });
            break;
        };
        let own: Vec<String> = batch.slots.iter().map(|&it| batch.read(it).text().into()).collect();
        let filled = own.iter().filter(|it| !it.is_empty()).count();
        if filled > 0 {
            cells += own.len();
            records.push(Record { start, end, cells: own, filled });
        }
        start = end;
    }
    (records, comment)
}

/// The commonest number of cells, of two or more, and the share of records that have it; if at
/// least half of the records have several cells at all.
fn usual_width(records: &[Record]) -> Option<(usize, f64)> {
    let mut counts = BTreeMap::new();
    for (at, record) in records.iter().enumerate().filter(|(_, it)| it.cells.len() > 1) {
        counts.entry(record.cells.len()).or_insert((0_usize, std::cmp::Reverse(at))).0 += 1;
    }
    let several: usize = counts.values().map(|it| it.0).sum();
    let (width, (count, _)) = counts.into_iter().max_by_key(|it| it.1)?;
    (2 * several >= records.len()).then(|| (width, count as f64 / records.len() as f64))
}

fn choose_delimiter(text: &str) -> u8 {
    let fit =
        |delimiter| usual_width(&sample(text, delimiter, 0).0).map(|(_, share)| (delimiter, share));
    let present =
        DELIMITERS.into_iter().filter(|&it| memchr::memchr(it, text.as_bytes()).is_some());
    match present.filter_map(fit).max_by(|a, b| a.1.total_cmp(&b.1)) {
        // Columns that are lined up with tabs and blanks.
        Some((b'\t', share)) if share < 0.9 && fit(BLANKS).is_some_and(|it| it.1 == 1.0) => BLANKS,
        Some((delimiter, _)) => delimiter,
        None => fit(BLANKS).map_or(b',', |_| BLANKS),
    }
}

impl Dialect {
    /// `None` if `text` has no record.
    pub fn sniff(text: &str, format: Format, clues: &Clues<'_>) -> Result<Option<Self>, String> {
        let delimiter = format.delimiter.unwrap_or_else(|| choose_delimiter(text));
        let first_line = text.lines().next().unwrap_or_default();
        if memchr::memchr_iter(delimiter, first_line.as_bytes()).count() > MAX_WIDTH {
            return Err(format!("line 1: over the limit of {MAX_WIDTH} columns"));
        }
        let width = usual_width(&sample(text, delimiter, 0).0).map_or(1, |it| it.0);
        let (mut records, comment) = sample(text, delimiter, width);
        // In that format, the first line after the comments gives the matrix's size.
        if text.starts_with("%%MatrixMarket") && !records.is_empty() {
            records.remove(0);
        }
        if records.is_empty() {
            return Ok(None);
        }
        // R writes no name above its row names; others end each row, but not the header, with a delimiter.
        let ends_empty =
            records.iter().skip(1).all(|it| it.cells.last().is_some_and(String::is_empty));
        if records[0].cells.len() + 1 == width
            && width > 2
            && clues.verdict(&records[0], &[]) != Verdict::Row
        {
            records[0].cells.insert(if ends_empty { width - 1 } else { 0 }, String::new());
        }
        let is_blank = |column: &usize| {
            records.iter().all(|it| it.cells.len() != width || it.cells[*column].is_empty())
        };
        let margin = (0..width - 1).take_while(is_blank).count();
        let mut end = width - (margin + 1..width).rev().take_while(is_blank).count();

        let commented = comment.filter(|_| format.header != Some(false));
        let commented = commented.and_then(|line| {
            sample(line.trim_start_matches(['#', '%', ' ']), delimiter, 0).0.pop()
        });
        let commented = commented.filter(|it| {
            it.cells.len() == width && (format.header.is_some() || clues.is_commented_header(it))
        });
        let given = match commented {
            Some(_)
                if format.header.is_some()
                    && clues.verdict(&records[0], &records[1..]) != Verdict::Header =>
            {
                Some(false)
            }
            _ => format.header,
        };
        let header = Self::find_header(text, &records, [width, end - margin], given, clues)?;
        let first = header.unwrap_or_else(|| {
            records.iter().position(|it| it.cells.len() >= width.min(2)).unwrap_or(0)
        });
        // Without a header, a last column that is empty at first may still be a real one.
        let ending = [delimiter, b'\n'].map(char::from);
        if header.is_none()
            && !text[records[first].start..]
                .lines()
                .all(|it| it.trim().is_empty() || it.ends_with(ending))
        {
            end = width;
        }
        let names: Option<Vec<String>> =
            header.map(|at| &records[at]).or(commented.as_ref()).map(|record| {
                record.cells[margin..end]
                    .iter()
                    .map(|name| name.trim_start_matches(['#', '\u{feff}']).trim().into())
                    .collect()
            });
        let line = |record: &Record| &text[record.start..record.end];
        Ok(Some(Self {
            delimiter,
            margin,
            width: end - margin,
            starts_with_numbers: records.len() > first + 1
                && records[first + 1..]
                    .iter()
                    .all(|it| it.cells[0].starts_with('#') || is_number(&it.cells[0]))
                && records[first..].iter().any(|it| is_number(&it.cells[0])),
            may_have_unnamed_header: format.header.is_none()
                && names.is_none()
                && is_unnamed(&records[first].cells),
            header: names,
            header_line: header.map(|at| line(&records[at]).into()),
            start: header.map_or(records[first].start, |at| records[at].end),
            title: (first > 0).then(|| line(&records[0]).trim().into()),
            delimiter_flag: (clues.flag)("delimiter"),
        }))
    }

    /// The header among `records`, which have `width` cells, of which `real` are ever filled.
    fn find_header(
        text: &str,
        records: &[Record],
        [width, real]: [usize; 2],
        given: Option<bool>,
        clues: &Clues<'_>,
    ) -> Result<Option<usize>, String> {
        let first_with = |filled: usize| {
            records
                .iter()
                .take(MAX_TITLE_RECORDS)
                .position(|it| it.cells.len() == width && it.filled >= filled)
        };
        let verdict = |at: usize| clues.verdict(&records[at], &records[at + 1..]);
        // A title may be padded to the table's width, and a header may leave one name out.
        let candidates =
            [first_with((real - 1).max(real.min(2))), first_with(real.min(2)), first_with(1)];
        let Some(first) = candidates.into_iter().flatten().next().filter(|_| given != Some(false))
        else {
            return Ok(None);
        };
        let found = candidates.into_iter().flatten().find(|&at| verdict(at) == Verdict::Header);
        // A title may also have just as many cells as the header below it.
        let is_title = |at: usize| {
            records.get(at + 1).is_some_and(|next| {
                let is_apart =
                    text[records[at].end..next.start].lines().any(|it| !it.starts_with('#'));
                let is_named = clues.names_columns(next) && !clues.names_columns(&records[at]);
                next.cells.len() == width
                    && verdict(at + 1) == Verdict::Header
                    && (is_apart || is_named || (given.is_some() && found != Some(at)))
            })
        };
        match (found, verdict(first), given) {
            _ if is_title(found.unwrap_or(first)) => Ok(Some(found.unwrap_or(first) + 1)),
            (Some(at), ..) => Ok(Some(at)),
            (None, _, Some(_)) => Ok(Some(first)),
            (None, Verdict::Row, _) => Ok(None),
            _ => Err(format!(
                "{} may be a header or a row; say whether there is a header with {}",
                shown(text[records[first].start..records[first].end].trim()),
                (clues.flag)(clues.header_key)
            )),
        }
    }

    /// Whether the header is a line of its own, and not a comment.
    pub fn has_header_row(&self) -> bool {
        self.header_line.is_some()
    }

    /// Whether `text` starts with the header's line.
    #[inline]
    pub fn is_header(&self, text: &str) -> bool {
        let starts = |line: &String| {
            line.as_bytes().first() == text.as_bytes().first() && text.starts_with(line)
        };
        self.header_line.as_ref().is_some_and(starts)
    }

    /// Whether `line` has as many delimiters as a row has.
    pub fn looks_like_a_row(&self, line: &str) -> bool {
        let delimiters = memchr::memchr_iter(self.delimiter, line.as_bytes()).count();
        self.width > 1 && self.delimiter != BLANKS && delimiters + 1 == self.margin + self.width
    }

    pub fn misfit(&self, cells: usize, line: &str) -> String {
        let (width, name, flag) =
            (self.margin + self.width, self.delimiter_name(), &self.delimiter_flag);
        let way_out = match line.contains("\\\"") {
            true => "a quote within quotes must be doubled, and not follow a backslash".into(),
            false => format!("mend the line, or name another delimiter with {flag}"),
        };
        format!(
            "the table has {width} cells between {name}, and {} has {cells}; {way_out}",
            shown(line)
        )
    }

    pub fn delimiter_name(&self) -> String {
        match self.delimiter {
            b',' => "commas".into(),
            b';' => "semicolons".into(),
            b'\t' => "tabs".into(),
            BLANKS => "blanks".into(),
            other => format!("{:?}", char::from(other)),
        }
    }
}
