//! Finding the table in a text file: its delimiter, its header, and where its rows start.
//!
//! [`Dialect::sniff`] lists the guesses in the order in which they are made. Where they do not
//! settle a file, the error names the option that does.

use std::ops::Range;

use graphmill_dataset::MAX_WIDTH;

use super::Format;
use super::delimiter::{BLANKS, Delimiter};
use super::header::{Clues, Verdict, is_number, is_unnamed};
use super::records::{Splitter, may_start_a_row};
use super::sample::{Record, Sample};
use crate::shown;

/// Of two that fit equally well, the later one is taken: a comma may be a decimal one.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const MAX_TITLE_RECORDS: usize = 20;

#[derive(Clone, Debug)]
pub(in crate::tables) struct Dialect {
    pub delimiter: Delimiter,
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

/// The start of a file whose delimiter is known, for the guesses that follow.
struct Sniffer<'a> {
    text: &'a str,
    clues: &'a Clues<'a>,
    delimiter: Delimiter,
    /// The number of cells in a row, with the empty ones around the table.
    width: usize,
    records: Vec<Record>,
    /// The last comment above the records.
    comment: Option<&'a str>,
}

/// The delimiter under which most records have one number of cells.
fn choose_delimiter(text: &str) -> Delimiter {
    let fit = |byte| Some(Sample::of(text, Delimiter::of(byte), 0).usual_width()?.share);
    let present =
        DELIMITERS.into_iter().filter(|&it| memchr::memchr(it, text.as_bytes()).is_some());
    let fits = present.filter_map(|byte| Some((byte, fit(byte)?)));
    Delimiter::of(match fits.max_by(|(_, a), (_, b)| a.total_cmp(b)) {
        // Columns that are lined up with tabs and blanks.
        Some((b'\t', share)) if share < 0.9 && fit(BLANKS) == Some(1.0) => BLANKS,
        Some((byte, _)) => byte,
        None => fit(BLANKS).map_or(b',', |_| BLANKS),
    })
}

impl Dialect {
    /// `None` if `text` has no record.
    pub fn sniff(text: &str, format: Format, clues: &Clues<'_>) -> Result<Option<Self>, String> {
        let delimiter = format.given_delimiter().unwrap_or_else(|| choose_delimiter(text));
        let mut sniffer = Sniffer::new(text, delimiter, clues)?;
        sniffer.skip_matrix_market_size();
        if sniffer.records.is_empty() {
            return Ok(None);
        }
        sniffer.pad_short_header();
        let mut columns = sniffer.columns_within_margins();
        let commented = sniffer.commented_header(format.header);
        let has_header_row = sniffer.has_header_row(format.header, commented.is_some());
        let header_at = sniffer.find_header(columns.len(), has_header_row)?;
        let first_at = header_at.unwrap_or_else(|| sniffer.first_row_below_title());
        if header_at.is_none() && sniffer.may_fill_last_column(first_at) {
            columns.end = sniffer.width;
        }

        let first = &sniffer.records[first_at];
        let header_row = header_at.map(|_| first);
        let header =
            header_row.or(commented.as_ref()).map(|it| names_in(&it.cells[columns.clone()]));
        Ok(Some(Self {
            delimiter,
            margin: columns.start,
            width: columns.len(),
            starts_with_numbers: sniffer.rows_start_with_numbers(first_at),
            may_have_unnamed_header: format.header.is_none()
                && header.is_none()
                && is_unnamed(&first.cells),
            header,
            header_line: header_row.map(|record| sniffer.line(record).into()),
            start: header_row.map_or(first.start, |record| record.end),
            title: (first_at > 0).then(|| sniffer.as_written(&sniffer.records[0])),
            delimiter_flag: (clues.flag)("delimiter"),
        }))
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
        let byte = self.delimiter.byte;
        let delimiters = memchr::memchr_iter(byte, line.as_bytes()).count();
        self.width > 1 && byte != BLANKS && delimiters + 1 == self.margin + self.width
    }

    /// Whether `line` is a row, though it starts as a comment does: `##ing` and `% fat` can be ids.
    pub(super) fn is_row_despite_mark(&self, line: &str, splitter: &mut Splitter) -> bool {
        if self.starts_with_numbers || self.margin > 0 || !may_start_a_row(line) {
            return false;
        }
        // In one column or between blanks, a comment easily has a row's number of cells, so only a
        // mark within a word is text there.
        let is_count_telling = self.width > 1 && self.delimiter.byte != BLANKS;
        let after_mark = line.trim_start_matches(['#', '%']);
        let is_in_word = after_mark.starts_with(|letter: char| !letter.is_whitespace());
        splitter.has_cells(line, self.width) && (is_count_telling || is_in_word)
    }

    /// How many of the lines `above` a table with no header would be rows further down. They are
    /// taken as comments, since that is where comments and commented headers stand.
    pub(super) fn count_rows_in_doubt(&self, above: &str) -> u64 {
        let mut splitter = Splitter::new(self.delimiter);
        let lines = above.split_inclusive('\n').filter(|_| self.header.is_none());
        lines.filter(|line| self.is_row_despite_mark(line, &mut splitter)).count() as u64
    }

    pub fn misfit(&self, cells: usize, line: &str) -> String {
        let way_out = match line.contains("\\\"") {
            true => "a quote within quotes must be doubled, and not follow a backslash".into(),
            false => {
                format!("mend the line, or name another delimiter with {}", self.delimiter_flag)
            }
        };
        format!(
            "the table has {} cells between {}, and {} has {cells}; {way_out}",
            self.margin + self.width,
            self.delimiter.name(),
            shown(&self.delimiter.restore(line))
        )
    }
}

fn names_in(cells: &[String]) -> Vec<String> {
    cells.iter().map(|name| name.trim_start_matches(['#', '\u{feff}']).trim().into()).collect()
}

impl<'a> Sniffer<'a> {
    fn new(text: &'a str, delimiter: Delimiter, clues: &'a Clues<'a>) -> Result<Self, String> {
        let first_line = text.lines().next().unwrap_or_default();
        if memchr::memchr_iter(delimiter.byte, first_line.as_bytes()).count() > MAX_WIDTH {
            return Err(format!("line 1: over the limit of {MAX_WIDTH} columns"));
        }
        let width = Sample::of(text, delimiter, 0).usual_width().map_or(1, |usual| usual.cells);
        let Sample { records, comment } = Sample::of(text, delimiter, width);
        Ok(Self { text, clues, delimiter, width, records, comment })
    }

    fn line(&self, record: &Record) -> &'a str {
        &self.text[record.start..record.end]
    }

    fn as_written(&self, record: &Record) -> String {
        self.delimiter.restore(self.line(record).trim()).into()
    }

    fn verdict(&self, at: usize) -> Verdict {
        self.clues.verdict(&self.records[at], &self.records[at + 1..])
    }

    /// In Matrix Market's format, the first line after the comments gives the matrix's size.
    fn skip_matrix_market_size(&mut self) {
        if self.text.starts_with("%%MatrixMarket") && !self.records.is_empty() {
            self.records.remove(0);
        }
    }

    /// A header can be one cell short. R writes no name above its row names, and other programs
    /// end each row, but not the header, with a delimiter.
    fn pad_short_header(&mut self) {
        let (first, rows) = self.records.split_first_mut().expect("there is a record");
        let is_short = first.cells.len() + 1 == self.width && self.width > 2;
        if is_short && self.clues.verdict(first, &[]) != Verdict::Row {
            let rows_end_empty =
                rows.iter().all(|it| it.cells.last().is_some_and(String::is_empty));
            let missing = if rows_end_empty { self.width - 1 } else { 0 };
            first.cells.insert(missing, String::new());
        }
    }

    /// The columns that are left without the empty ones that a spreadsheet has around a table.
    fn columns_within_margins(&self) -> Range<usize> {
        let is_blank = |column: &usize| {
            let mut whole = self.records.iter().filter(|record| record.cells.len() == self.width);
            whole.all(|record| record.cells[*column].is_empty())
        };
        let left = (0..self.width - 1).take_while(is_blank).count();
        let right = (left + 1..self.width).rev().take_while(is_blank).count();
        left..self.width - right
    }

    /// The comment above the table, if it names the columns. `given` is what the user has said.
    fn commented_header(&self, given: Option<bool>) -> Option<Record> {
        let comment = self.comment.filter(|_| given != Some(false))?;
        let names = comment.trim_start_matches(['#', '%', ' ']);
        let record = Sample::of(names, self.delimiter, 0).records.pop()?;
        let names_columns = given.is_some() || self.clues.is_commented_header(&record);
        (record.cells.len() == self.width && names_columns).then_some(record)
    }

    /// Whether a record is the header, if the user has said so. They may have meant the comment.
    fn has_header_row(&self, given: Option<bool>, has_commented_header: bool) -> Option<bool> {
        let means_comment = || has_commented_header && self.verdict(0) != Verdict::Header;
        given.map(|has_header| has_header && !means_comment())
    }

    /// The record that is the header, in a table with `columns` columns within its margins.
    fn find_header(&self, columns: usize, given: Option<bool>) -> Result<Option<usize>, String> {
        let candidates = self.header_candidates(columns);
        let Some(&first) = candidates.first().filter(|_| given != Some(false)) else {
            return Ok(None);
        };
        let found = candidates.into_iter().find(|&at| self.verdict(at) == Verdict::Header);
        let likeliest = found.unwrap_or(first);
        // The user says that there is a header, and this record does not look like one.
        let is_doubted = given.is_some() && found.is_none();
        if self.is_title_above_header(likeliest, is_doubted) {
            Ok(Some(likeliest + 1))
        } else if found.is_some() || given.is_some() {
            Ok(Some(likeliest))
        } else if self.verdict(first) == Verdict::Row {
            Ok(None)
        } else {
            Err(self.doubt_about(&self.records[first]))
        }
    }

    /// The message for a `record` that may be a header or a row.
    fn doubt_about(&self, record: &Record) -> String {
        let mut message = format!(
            "{} may be a header or a row; say whether there is a header with {}",
            shown(&self.as_written(record)),
            (self.clues.flag)(self.clues.header_key)
        );
        // A delimiter that is never guessed, such as `::`, leaves each line as one cell.
        if self.width == 1 {
            let flag = (self.clues.flag)("delimiter");
            message += &format!(", or what separates its cells with {flag}");
        }
        message
    }

    /// The records that may be the header, the likeliest first. A title may be padded to the
    /// table's width, and a header may leave one name out, so a fuller record is likelier.
    fn header_candidates(&self, columns: usize) -> Vec<usize> {
        let first_with = |filled: usize| {
            let mut top = self.records.iter().take(MAX_TITLE_RECORDS);
            top.position(|record| record.cells.len() == self.width && record.filled >= filled)
        };
        let several = columns.min(2);
        [(columns - 1).max(several), several, 1].into_iter().filter_map(first_with).collect()
    }

    /// Whether the record `at` is a title that has just as many cells as the header below it.
    fn is_title_above_header(&self, at: usize, is_doubted: bool) -> bool {
        let record = &self.records[at];
        let Some(next) = self.records.get(at + 1) else { return false };
        let is_apart = self.text[record.end..next.start].lines().any(|it| !it.starts_with('#'));
        let only_next_is_named =
            self.clues.names_columns(next) && !self.clues.names_columns(record);
        next.cells.len() == self.width
            && self.verdict(at + 1) == Verdict::Header
            && (is_apart || only_next_is_named || is_doubted)
    }

    /// Without a header, lines of one cell above a table of several are its title.
    fn first_row_below_title(&self) -> usize {
        self.records.iter().position(|record| record.cells.len() >= self.width.min(2)).unwrap_or(0)
    }

    /// Without a header, a last column that is empty at first is real unless it is empty throughout.
    fn may_fill_last_column(&self, first_row: usize) -> bool {
        let empty_ending = [self.delimiter.byte, b'\n'].map(char::from);
        let mut lines = self.text[self.records[first_row].start..].lines();
        !lines.all(|line| line.trim().is_empty() || line.ends_with(empty_ending))
    }

    /// Whether the first column holds numbers. The record `first` is the header, or the first row.
    fn rows_start_with_numbers(&self, first: usize) -> bool {
        let below = &self.records[first + 1..];
        !below.is_empty()
            && below.iter().all(|it| it.cells[0].starts_with('#') || is_number(&it.cells[0]))
            && self.records[first..].iter().any(|it| is_number(&it.cells[0]))
    }
}
