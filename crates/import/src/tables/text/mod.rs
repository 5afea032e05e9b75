//! Tables in text: CSV, TSV and their kin, as people save them.

mod delimiter;
mod dialect;
mod header;
mod piece;
mod records;
mod sample;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use graphmill_base::Size;
use rayon::prelude::*;

use self::delimiter::{Delimiter, LongDelimiter};
pub(super) use self::dialect::Dialect;
pub(super) use self::header::Clues;
use self::piece::Piece;
use super::batch::{Batch, Part};
use crate::files::{Lines, MAX_LINE_BYTES, count_lines, pieces_of};
use crate::{Error, Result, invalid, shown};

const PIECE_BYTES: usize = 128 << 10;

/// What the user has said about a text file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Format {
    pub header: Option<bool>,
    /// A blank stands for any run of blanks.
    pub delimiter: Option<u8>,
    /// What `delimiter` stands in for, if the user has given one of several bytes.
    long_delimiter: Option<LongDelimiter>,
    /// `None` is UTF-8, which is checked and not decoded.
    pub encoding: Option<&'static Encoding>,
}

impl Format {
    pub fn new(
        header: Option<bool>,
        delimiter: Option<&str>,
        encoding: Option<&str>,
    ) -> Result<Self> {
        let delimiter = delimiter.map(Delimiter::parse).transpose()?;
        let encoding = encoding.map(|name| {
            let found = [name, &name.replace('-', "")]
                .map(|it| Encoding::for_label_no_replacement(it.as_bytes()));
            let unknown =
                || Error::Usage(format!("{} is not an encoding, as windows-1252 is", shown(name)));
            found[0].or(found[1]).ok_or_else(unknown)
        });
        Ok(Self {
            header,
            delimiter: delimiter.map(|it| it.byte),
            long_delimiter: delimiter.and_then(|it| it.long),
            encoding: encoding.transpose()?.filter(|&it| it != UTF_8),
        })
    }

    /// Whether cells are separated by `::`.
    pub fn is_of_movielens(&self) -> bool {
        self.long_delimiter.is_some_and(|long| long.text() == "::")
    }

    fn given_delimiter(&self) -> Option<Delimiter> {
        self.delimiter.map(|byte| Delimiter { byte, long: self.long_delimiter })
    }
}

/// A text file, read a block at a time.
pub(super) struct TextReader {
    lines: Lines,
    part: Arc<Part>,
    pub dialect: Dialect,
    /// Text that is read and not parsed yet, and the number of its first line.
    block: Vec<u8>,
    line: u64,
    encoding_flag: String,
    /// Comments above the table that may be rows, until the first batch reports them.
    rows_in_doubt: u64,
}

/// Appends the next lines to `block`, with a delimiter of one byte. Returns false at the end.
fn next_block(lines: &mut Lines, long: Option<LongDelimiter>, block: &mut Vec<u8>) -> Result<bool> {
    let start = block.len();
    let has_more = lines.next_block(block)?;
    if let Some(long) = long {
        let shortened = long.shorten_in(&block[start..]).map_err(|it| invalid(&lines.path, it))?;
        block.truncate(start);
        block.extend(shortened);
    }
    Ok(has_more)
}

/// `text`, which starts at line `line` of `path`, if it is UTF-8.
pub(super) fn checked<'a>(text: &'a [u8], path: &Path, line: u64, flag: &str) -> Result<&'a str> {
    str::from_utf8(text).map_err(|error| {
        let line = line + count_lines(&text[..error.valid_up_to()]);
        let way_out = format!(
            "save the file as UTF-8, or name its encoding, such as windows-1252, with {flag}"
        );
        invalid(path, format!("line {line} is not UTF-8; {way_out}"))
    })
}

impl TextReader {
    /// Finds out how the file is laid out. `None` if it has no row at all.
    pub fn open(
        mut lines: Lines,
        part: Arc<Part>,
        format: Format,
        clues: &Clues<'_>,
    ) -> Result<Option<Self>> {
        let mut block = Vec::new();
        next_block(&mut lines, format.long_delimiter, &mut block)?;
        let encoding_flag = (clues.flag)("encoding");
        let text = checked(&block, &part.path, 1, &encoding_flag)?;
        let dialect = Dialect::sniff(text, format, clues).map_err(|it| invalid(&part.path, it))?;
        let Some(dialect) = dialect else {
            return match lines.next_block(&mut block)? {
                true => Err(invalid(&part.path, "the file starts with megabytes that hold no row")),
                false => Ok(None),
            };
        };
        let rows_in_doubt = dialect.count_rows_in_doubt(&text[..dialect.start]);
        let line = 1 + count_lines(&block[..dialect.start]);
        block.drain(..dialect.start);
        Ok(Some(Self { lines, part, dialect, block, line, encoding_flag, rows_in_doubt }))
    }

    pub fn progress(&self) -> (u64, u64) {
        self.lines.progress()
    }

    /// The rows of the next block; `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        let (mut block, path) = (std::mem::take(&mut self.block), &self.part.path);
        let has_more = next_block(&mut self.lines, self.dialect.delimiter.long, &mut block)?;
        if block.is_empty() {
            return Ok(None);
        }
        let text = checked(&block, path, self.line, &self.encoding_flag)?;
        let parse = |range: Range<usize>| (range.start, Piece::parse(&text[range], &self.dialect));
        let mut pieces: Vec<_> =
            pieces_of(&block, PIECE_BYTES).into_par_iter().map(parse).collect();
        // A cut inside a quoted cell spoils the pieces after it, which are parsed again as one.
        if let Some(at) = pieces[..pieces.len() - 1].iter().position(|it| it.1.open_at.is_some()) {
            pieces.truncate(at + 1);
            let start = pieces[at].0 + pieces[at].1.open_at.take().unwrap_or(0);
            pieces.push(parse(start..text.len()));
        }

        let mut batches = Vec::new();
        for (start, Piece { mut batch, lines, open_at, failure }) in pieces {
            let first_place = self.line;
            self.line += u64::from(lines);
            let unclosed = open_at.map(|at| &block[start + at..]);
            let problem = match unclosed {
                Some(_) if !has_more => Some("a quote is opened and never closed".into()),
                Some(rest) if rest.len() > MAX_LINE_BYTES => Some(format!(
                    "a quote stays open past the limit of {}",
                    Size(MAX_LINE_BYTES as u64)
                )),
                _ => failure,
            };
            if let Some(problem) = problem {
                return Err(invalid(path, format!("line {}: {problem}", self.line)));
            }
            self.block.extend_from_slice(unclosed.unwrap_or_default());
            batch.comments_like_rows += std::mem::take(&mut self.rows_in_doubt);
            batches.push(Batch { part: Arc::clone(&self.part), first_place, ..batch });
        }
        Ok(Some(batches))
    }
}
