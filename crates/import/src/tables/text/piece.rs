//! A piece of a text file into rows, once its dialect is known.

use super::dialect::Dialect;
use super::records::{Cut, Splitter, is_comment, is_empty, may_start_a_row};
use crate::files::count_lines;
use crate::tables::batch::Batch;

/// Whole lines, parsed as far as they could be.
pub(super) struct Piece {
    pub batch: Batch,
    /// The lines before the place where parsing ended.
    pub lines: u32,
    /// The start of a record that the text does not finish.
    pub open_at: Option<usize>,
    pub failure: Option<String>,
}

impl Piece {
    pub fn parse(text: &str, dialect: &Dialect) -> Self {
        let (width, mut splitter, mut at) =
            (dialect.margin + dialect.width, Splitter::new(dialect.delimiter), 0);
        let batch = Batch { text: text.into(), width: dialect.width, ..Batch::default() };
        let mut piece = Self { batch, lines: 0, open_at: None, failure: None };
        while at < text.len() {
            let (batch, rest) = (&mut piece.batch, &text[at..]);
            let (before, unquoted) = (batch.slots.len(), batch.text.len());
            let is_hashed = rest.starts_with('#');
            let line = || rest.split_inclusive('\n').next().unwrap_or(rest);
            let is_comment = (is_comment(rest) || (is_hashed && dialect.starts_with_numbers))
                && !dialect.is_row_despite_mark(line(), &mut splitter);
            // Files that are joined together repeat their header.
            let cut = if is_comment || dialect.is_header(rest) {
                let line = line();
                let is_marked = is_hashed || may_start_a_row(line);
                batch.comments_like_rows += u64::from(is_marked && dialect.looks_like_a_row(line));
                Cut::End(at + line.len())
            } else {
                splitter.split(text, at, width, batch)
            };
            let Cut::End(end) = cut else {
                batch.slots.truncate(before);
                match cut {
                    Cut::Malformed(problem) => piece.failure = Some(problem),
                    _ => piece.open_at = Some(at),
                }
                break;
            };
            let cells = &batch.slots[before..];
            let fits = cells.len() >= width
                && cells[..dialect.margin].iter().chain(&cells[width..]).all(is_empty);
            if cells.iter().all(is_empty) || (is_hashed && !fits) {
                batch.slots.truncate(before);
            } else if fits {
                batch.slots.truncate(before + width);
                batch.slots.drain(before..before + dialect.margin);
                batch.places.push(piece.lines);
            } else {
                piece.failure = Some(dialect.misfit(cells.len(), text[at..end].trim()));
                break;
            }
            let is_quoted = batch.text.len() > unquoted;
            let lines = if is_quoted { count_lines(&text.as_bytes()[at..end]) as u32 } else { 1 };
            if lines > 1 && text[at..end].lines().all(|line| dialect.looks_like_a_row(line)) {
                piece.failure = Some(format!(
                    "a quote joins {lines} lines that each look like a row; remove it"
                ));
                break;
            }
            piece.lines += lines;
            at = end;
        }
        piece
    }
}
