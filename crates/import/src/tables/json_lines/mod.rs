//! Tables in JSON Lines: an object on each line, whose keys name the columns.
//!
//! Any row may bring a new key, so the files are read once for their [`Keys`] before any row is.

mod keys;
mod recognise;
mod row;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

pub(super) use self::keys::Keys;
pub(super) use self::recognise::recognises;
use self::row::Row;
use super::batch::{Batch, Part, Slot};
use super::text::checked;
use crate::files::Lines;
use crate::{Error, Result, invalid, shown};

const CELLS_PER_PIECE: usize = 1 << 14;
const MAX_LINES_PER_PIECE: usize = 1 << 11;
const PIECES_AT_ONCE: usize = 64;

pub(super) struct JsonReader {
    lines: Lines,
    part: Arc<Part>,
    encoding_flag: String,
    /// Whole lines, of which those from the byte `at` on are not parsed yet.
    block: String,
    at: usize,
    /// The number of the line at `at`.
    line: u64,
    /// The place in the table of each wanted column.
    selected: HashMap<String, usize>,
    /// The number of columns that the table has.
    width: usize,
}

/// Lines of the block, which one thread parses.
struct Piece {
    bytes: Range<usize>,
    first_line: u64,
}

impl JsonReader {
    pub fn new(lines: Lines, part: Arc<Part>, encoding_flag: String) -> Self {
        let (block, selected) = (String::new(), HashMap::new());
        Self { lines, part, encoding_flag, block, at: 0, line: 1, selected, width: 0 }
    }

    /// Reads the whole file, and adds its keys to `keys`.
    pub fn add_keys_to(mut self, keys: &mut Keys) -> Result<()> {
        while let Some(pieces) = self.next_pieces(MAX_LINES_PER_PIECE)? {
            let keys_of = |piece: &Piece| {
                let mut own = Keys::default();
                self.each_row(piece, |_, row| own.add_row(row)).map(|()| own)
            };
            let found: Vec<_> = pieces.par_iter().map(keys_of).collect();
            for own in found {
                keys.append(own?).map_err(|problem| invalid(&self.part.path, problem))?;
            }
        }
        Ok(())
    }

    /// Chooses the columns `wanted` of a table with the columns `names`.
    pub fn select(&mut self, names: &[String], wanted: &[usize]) {
        let named = |&column: &usize| Some((names.get(column)?.clone(), column));
        self.selected = wanted.iter().filter_map(named).collect();
        self.width = names.len();
    }

    pub fn progress(&self) -> (u64, u64) {
        self.lines.progress()
    }

    /// The next rows; `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        let lines = CELLS_PER_PIECE.div_ceil(self.width).min(MAX_LINES_PER_PIECE);
        let Some(pieces) = self.next_pieces(lines)? else { return Ok(None) };
        // Collected in two steps, so that the error is the first one whichever thread is faster.
        let batches: Vec<_> = pieces.par_iter().map(|piece| self.batch_of(piece)).collect();
        batches.into_iter().collect::<Result<_>>().map(Some)
    }

    /// Cuts off some pieces of up to `lines` lines each; `None` at the end of the file.
    fn next_pieces(&mut self, lines: usize) -> Result<Option<Vec<Piece>>> {
        if self.at == self.block.len() {
            let mut bytes = Vec::new();
            if !self.lines.next_block(&mut bytes)? {
                return Ok(None);
            }
            self.block = checked(&bytes, &self.part.path, self.line, &self.encoding_flag)?.into();
            self.at = 0;
        }
        let mut pieces = Vec::new();
        while pieces.len() < PIECES_AT_ONCE && self.at < self.block.len() {
            let (start, first_line) = (self.at, self.line);
            for line in self.block[start..].split_inclusive('\n').take(lines) {
                self.at += line.len();
                self.line += 1;
            }
            pieces.push(Piece { bytes: start..self.at, first_line });
        }
        Ok(Some(pieces))
    }

    /// Gives `take` the row on each line that is not blank, with the line's place in `piece`.
    fn each_row(
        &self,
        piece: &Piece,
        mut take: impl FnMut(u32, &Row) -> Result<(), String>,
    ) -> Result<()> {
        for (place, line) in (0..).zip(self.block[piece.bytes.clone()].lines()) {
            // Files that are joined together keep their byte-order marks.
            let line = line.trim_start_matches('\u{feff}');
            if !line.trim_ascii().is_empty() {
                let taken = Row::parse(line).and_then(|row| take(place, &row));
                taken
                    .map_err(|problem| self.error(piece.first_line + u64::from(place), &problem))?;
            }
        }
        Ok(())
    }

    fn error(&self, line: u64, problem: &str) -> Error {
        invalid(&self.part.path, format!("line {line}: {problem}"))
    }

    fn batch_of(&self, piece: &Piece) -> Result<Batch> {
        let mut batch = Batch {
            part: Arc::clone(&self.part),
            width: self.width,
            first_place: piece.first_line,
            ..Batch::default()
        };
        self.each_row(piece, |place, row| {
            let first_slot = batch.slots.len();
            batch.slots.resize(first_slot + self.width, Slot::EMPTY);
            batch.places.push(place);
            row.each_value(|name, value| {
                let Some(column) = self.selected.get(name).filter(|_| !value.is_null()) else {
                    return Ok(());
                };
                if !matches!(batch.slots[first_slot + column], Slot::Text(0, 0)) {
                    return Err(format!("two keys make the column {}", shown(name)));
                }
                batch.slots[first_slot + column] = add_cell(value, &mut batch);
                Ok(())
            })
        })?;
        Ok(batch)
    }
}

fn add_cell(value: &Value, batch: &mut Batch) -> Slot {
    match value {
        Value::String(text) => batch.add_text(text),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().map_or(Slot::EMPTY, Slot::Number)
        }
        Value::Array(items) if items.iter().any(Value::is_string) => {
            let as_text =
                |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
            let texts: Vec<_> = items.iter().filter(|it| !it.is_null()).map(as_text).collect();
            batch.add_text(&serde_json::to_string(&texts).expect("text serialises"))
        }
        Value::Array(items) => {
            let as_number = |item: &Value| item.as_f64().or(item.as_bool().map(f64::from));
            let start = batch.lists.len() as u32;
            batch.lists.extend(items.iter().map(|it| as_number(it).unwrap_or(f64::NAN) as f32));
            Slot::List(start, batch.lists.len() as u32)
        }
        // Whole numbers are text, which keeps them exact. So are `true` and `false`.
        _ => batch.add_text(&value.to_string()),
    }
}
