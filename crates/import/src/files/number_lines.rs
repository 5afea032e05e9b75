//! Comma-separated numbers with no header, as OGB keeps them. One thread inflates while the
//! others parse.

use std::ops::Range;
use std::path::Path;

use graphmill_dataset::MAX_WIDTH;
use rayon::prelude::*;

use super::chunk::{Advance, Chunk, Number, Take};
use super::{Lines, count_lines, pieces_of};
use crate::{Result, invalid, shown};

const PIECE_BYTES: usize = 256 << 10;
const MAX_NAMES_BYTES: usize = 1 << 20;

pub(crate) struct NumberLines(Lines);

/// Whole lines, parsed.
struct Piece<'a, T> {
    text: &'a [u8],
    values: Vec<T>,
    newlines: u64,
    /// The row that could not be parsed, and why.
    failure: Option<(usize, String)>,
}

impl NumberLines {
    pub fn open(path: &Path) -> Result<Self> {
        Lines::open(path, None).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The number of cells in as much of the first line as is buffered.
    pub fn least_width(&mut self) -> usize {
        width_of(self.0.peek())
    }

    fn next_block(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        block.clear();
        self.0.next_block(block)
    }

    /// The cells of a small file of names or counts, row by row.
    pub fn cells(mut self) -> Result<Vec<Vec<String>>> {
        let mut block = Vec::new();
        self.next_block(&mut block)?;
        if block.len() >= MAX_NAMES_BYTES {
            return Err(invalid(self.path(), "the file is far too large for a list of names"));
        }
        let row =
            |line: &[u8]| line.split(|&byte| byte == b',').map(|it| clean(it).into()).collect();
        Ok(rows(&block).map(|(_, line)| row(line)).collect())
    }

    pub fn read<T: Number>(mut self, advance: Advance<'_>, take: Take<'_, T>) -> Result<u64> {
        let path = self.path().to_owned();
        let (mut block, mut next) = (Vec::new(), Vec::new());
        let (mut width, mut first_row, mut first_line) = (0, 0, 1);
        self.next_block(&mut block)?;
        while !block.is_empty() {
            let (done, total) = self.0.progress();
            advance(done, total)?;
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

fn width_of(text: &[u8]) -> usize {
    rows(text).next().map_or(0, |(_, line)| memchr::memchr_iter(b',', line).count() + 1)
}

fn first_width(block: &[u8], path: &Path) -> Result<usize> {
    let width = width_of(block);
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

fn parse<T: Number>(block: &[u8], width: usize) -> Vec<Piece<'_, T>> {
    let parse_piece = |range: Range<usize>| {
        let text = &block[range];
        let mut values = Vec::new();
        let failure = rows(text).enumerate().find_map(|(row, (_, line))| {
            parse_line(line, width, &mut values).err().map(|problem| (row, problem))
        });
        Piece { text, values, newlines: count_lines(text), failure }
    };
    pieces_of(block, PIECE_BYTES).into_par_iter().map(parse_piece).collect()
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
            let column = values.len() - before + 1;
            return Err(format!("{} in column {column} is not {}", shown(&text), T::EXPECTED));
        };
        values.push(value);
    }
    match values.len() - before {
        found if found == width => Ok(()),
        found => Err(format!("{found} values, but the first line has {width}")),
    }
}
