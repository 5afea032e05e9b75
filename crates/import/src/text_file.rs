//! Comma-separated numbers, gzipped or not. One thread inflates while the others parse.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use graphmill_dataset::{IoContext, MAX_WIDTH, durable};
use rayon::prelude::*;

use crate::numbers::{Advance, Chunk, Number, Take};
use crate::{Result, invalid};

const BLOCK_BYTES: u64 = 8 << 20;
const PIECE_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 64 << 20;

pub(crate) struct TextFile {
    pub path: PathBuf,
    text: Box<dyn BufRead + Send>,
    /// Shares its position with the reader under `text`, which tells the progress.
    file: File,
    gzipped: bool,
}

/// Whole lines, parsed.
struct Piece<'a, T> {
    text: &'a [u8],
    values: Vec<T>,
    newlines: u64,
    /// The row that could not be parsed, and why.
    failure: Option<(usize, String)>,
}

impl TextFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = durable::open_file(&path)?;
        let mut raw = BufReader::with_capacity(1 << 16, file.try_clone().cannot("open", &path)?);
        let gzipped = raw.fill_buf().cannot("read", &path)?.starts_with(&[0x1f, 0x8b]);
        let text: Box<dyn BufRead + Send> = if gzipped {
            Box::new(BufReader::new(MultiGzDecoder::new(raw)))
        } else {
            Box::new(raw)
        };
        let mut opened = Self { path, text, file, gzipped };
        let start = opened.text.fill_buf().map(|bytes| bytes[..bytes.len().min(3)].to_vec());
        match start.map_err(|error| opened.read_error(error))?[..] {
            [0xef, 0xbb, 0xbf] => opened.text.consume(3),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..] => {
                return Err(invalid(
                    opened.path,
                    "the file is UTF-16 or binary; save it as UTF-8 text",
                ));
            }
            _ => {}
        }
        Ok(opened)
    }

    fn read_error(&self, error: io::Error) -> crate::Error {
        let problem = match error.kind() {
            io::ErrorKind::UnexpectedEof if self.gzipped => "the gzip file is cut short".into(),
            io::ErrorKind::InvalidInput if self.gzipped => format!("damaged gzip file: {error}"),
            _ => error.to_string(),
        };
        invalid(&self.path, problem)
    }

    /// Refills `block` with whole lines; it is empty at the end of the file.
    fn next_block(&mut self, block: &mut Vec<u8>) -> Result<()> {
        block.clear();
        let mut fill = || {
            self.text.by_ref().take(BLOCK_BYTES).read_to_end(block)?;
            self.text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', block)
        };
        if fill().map_err(|error| self.read_error(error))? as u64 == MAX_LINE_BYTES {
            let problem =
                format!("a line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Err(invalid(&self.path, problem));
        }
        // Old spreadsheets end lines with a carriage return alone.
        if memchr::memchr(b'\n', block).is_none() {
            block.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(())
    }

    /// The cells of a small file of names or counts, row by row.
    pub fn cells(mut self) -> Result<Vec<Vec<String>>> {
        let mut block = Vec::new();
        self.next_block(&mut block)?;
        if block.len() as u64 >= BLOCK_BYTES {
            return Err(invalid(self.path, "the file is far too large for a list of names"));
        }
        let row =
            |line: &[u8]| line.split(|&byte| byte == b',').map(|it| clean(it).into()).collect();
        Ok(rows(&block).map(|(_, line)| row(line)).collect())
    }

    pub fn read<T: Number>(mut self, advance: Advance<'_>, take: Take<'_, T>) -> Result<u64> {
        let path = self.path.clone();
        let file_bytes = self.file.metadata().cannot("read", &path)?.len();
        let (mut block, mut next) = (Vec::new(), Vec::new());
        let (mut width, mut first_row, mut first_line) = (0, 0, 1);
        self.next_block(&mut block)?;
        while !block.is_empty() {
            advance(self.file.stream_position().unwrap_or(0), file_bytes)?;
            if width == 0 {
                width = first_width(&block, &path)?;
            }
            let (read, pieces) =
                rayon::join(|| self.next_block(&mut next), || parse::<T>(&block, width));
            for piece in pieces {
                let locate = |row: usize| {
                    let line = rows(piece.text).nth(row).map_or(0, |(line, _)| line);
                    format!("line {}", first_line + line)
                };
                if let Some((row, problem)) = &piece.failure {
                    let is_first = first_row == 0 && *row == 0;
                    let hint = if is_first {
                        "; expected numbers between commas, and no header"
                    } else {
                        ""
                    };
                    return Err(invalid(&path, format!("{}: {problem}{hint}", locate(*row))));
                }
                if !piece.values.is_empty() {
                    take(Chunk {
                        values: &piece.values,
                        width,
                        first_row,
                        path: &path,
                        locate: &locate,
                    })?;
                    first_row += (piece.values.len() / width) as u64;
                }
                first_line += piece.newlines;
            }
            read?;
            std::mem::swap(&mut block, &mut next);
        }
        Ok(first_row)
    }
}

/// The lines that are not blank, each with its number from 0.
fn rows(text: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    let lines = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    (0..).zip(lines.map(<[u8]>::trim_ascii)).filter(|(_, line)| !line.is_empty())
}

fn first_width(block: &[u8], path: &Path) -> Result<usize> {
    let width =
        rows(block).next().map_or(0, |(_, line)| memchr::memchr_iter(b',', line).count() + 1);
    if width > MAX_WIDTH {
        return Err(invalid(path, format!("{width} columns is over the limit of {MAX_WIDTH}")));
    }
    Ok(width)
}

/// A cell without the blanks and quotes around it.
fn clean(cell: &[u8]) -> std::borrow::Cow<'_, str> {
    match cell.trim_ascii() {
        [b'"', inside @ .., b'"'] => String::from_utf8_lossy(inside.trim_ascii()),
        cell => String::from_utf8_lossy(cell),
    }
}

fn parse<T: Number>(mut block: &[u8], width: usize) -> Vec<Piece<'_, T>> {
    let mut texts = Vec::new();
    while !block.is_empty() {
        let newline = block.get(PIECE_BYTES..).and_then(|rest| memchr::memchr(b'\n', rest));
        let (text, rest) = block.split_at(newline.map_or(block.len(), |at| PIECE_BYTES + at + 1));
        texts.push(text);
        block = rest;
    }
    let parse_piece = |text| {
        let mut values = Vec::new();
        let failure = rows(text).enumerate().find_map(|(row, (_, line))| {
            parse_line(line, width, &mut values).err().map(|problem| (row, problem))
        });
        Piece { text, values, newlines: memchr::memchr_iter(b'\n', text).count() as u64, failure }
    };
    texts.into_par_iter().map(parse_piece).collect()
}

fn parse_line<T: Number>(line: &[u8], width: usize, values: &mut Vec<T>) -> Result<(), String> {
    let before = values.len();
    for cell in line.split(|&byte| byte == b',') {
        // Ids and bag-of-words features are plain digits, and are most of what is ever read.
        if (1..=18).contains(&cell.len()) && cell.iter().all(u8::is_ascii_digit) {
            let whole = cell.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
            values.push(T::from_integer(whole));
            continue;
        }
        let text = clean(cell);
        let Some(value) = T::from_text(&text) else {
            let (column, shown) =
                (values.len() - before + 1, text.chars().take(40).collect::<String>());
            return Err(format!("{shown:?} in column {column} is not {}", T::EXPECTED));
        };
        values.push(value);
    }
    match values.len() - before {
        found if found == width => Ok(()),
        found => Err(format!("{found} values, but the first line has {width}")),
    }
}
