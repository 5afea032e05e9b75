//! Parquet files, a few rows of each wanted column at a time.

mod cells;
mod columns;
mod footer;
mod vectors;

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Once};

use graphmill_base::{IoContext, require_disk};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

use self::cells::LeafCursor;
use self::columns::{Column, Origin, columns_of};
use self::footer::RangeIndex;
use self::vectors::VectorCursor;
use super::batch::{Batch, Part, Slot};
use super::heading::Heading;
use crate::files::{Packing, Unpacked, open_source};
use crate::{Result, invalid};

const CELLS_PER_BATCH: usize = 1 << 15;
const BATCHES_AT_ONCE: usize = 16;
const FIRST_BATCH_ROWS: usize = 64;
/// A few bytes of a sparse vector can stand for a million items, so few are read at a time.
const MAX_BATCH_ROWS_OF_VECTORS: usize = 16;
/// Once the batches hold this many items of lists, no more are added to them.
const ITEMS_AT_ONCE: usize = 1 << 22;
/// The free disk is checked before each step of unpacking.
const UNPACKING_STEP_BYTES: u64 = 16 << 20;

pub(super) struct ParquetReader {
    part: Arc<Part>,
    file: SerializedFileReader<File>,
    columns: Vec<Column>,
    selected: Vec<Selected>,
    /// The number of columns that the table has.
    width: usize,
    /// One for each of `selected`, within the current group of rows.
    cursors: Vec<Cursor>,
    next_group: usize,
    left_in_group: u64,
    rows_read: u64,
    /// Follows the size of the lists that have been seen.
    batch_rows: usize,
}

/// A wanted column, by its places in the table and in this file.
struct Selected {
    in_table: usize,
    in_file: usize,
}

enum Cursor {
    Leaf(Box<LeafCursor>),
    Vector(VectorCursor),
    Range(RangeIndex),
}

/// Runs the Parquet library, which panics on some damaged files, and makes that an error.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                earlier(info)
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(false);
    let result =
        result.unwrap_or_else(|_| Err(ParquetError::General("the file is damaged".into())));
    result.map_err(|error| invalid(path, error.to_string()))
}

/// The file at `path`, or an unpacked copy of it in `scratch`: Parquet is read from its end.
fn seekable(path: &Path, scratch: &Path) -> Result<File> {
    let Unpacked { mut bytes, packing, .. } = Unpacked::open(path)?;
    if packing == Packing::None {
        return open_source(path);
    }
    let mut copy = tempfile::tempfile_in(scratch).cannot("write to", scratch)?;
    loop {
        require_disk(scratch, UNPACKING_STEP_BYTES, "unpacking a Parquet file")?;
        let copied = io::copy(&mut bytes.by_ref().take(UNPACKING_STEP_BYTES), &mut copy);
        if copied.map_err(|error| packing.read_error(path, error))? == 0 {
            return Ok(copy);
        }
    }
}

impl Cursor {
    fn open(column: &Column, group: &dyn RowGroupReader) -> Result<Self, ParquetError> {
        let open_leaf = |leaf: usize, count| -> Result<_, ParquetError> {
            let reader = group.get_column_reader(leaf)?;
            let leaf = group.metadata().schema_descr().column(leaf);
            Ok(LeafCursor { reader, leaf, count })
        };
        Ok(match column.origin {
            Origin::Leaf(leaf) => Self::Leaf(open_leaf(leaf, None)?.into()),
            Origin::Counted { leaf, count } => Self::Leaf(open_leaf(leaf, Some(count))?.into()),
            Origin::SparkVector(first) => {
                let leaves = first..first + vectors::FIELDS.len();
                let fields = leaves.map(|leaf| open_leaf(leaf, None)).collect::<Result<_, _>>()?;
                Self::Vector(VectorCursor { name: column.name.clone(), fields })
            }
            Origin::Range(ref range) => Self::Range(range.clone()),
        })
    }

    /// Fills `column` of all the rows of `batch`.
    fn read(&mut self, column: usize, batch: &mut Batch) -> Result<(), ParquetError> {
        match self {
            Self::Leaf(cursor) => cursor.read(batch.rows(), column, batch),
            Self::Vector(cursor) => cursor.read(batch.rows(), column, batch),
            Self::Range(range) => {
                for row in 0..batch.rows() {
                    let index = range.at(batch.first_place - 1 + row as u64);
                    let slot = batch.add_text(itoa::Buffer::new().format(index));
                    batch.slots[row * batch.width + column] = slot;
                }
                Ok(())
            }
        }
    }
}

impl ParquetReader {
    pub fn recognises(path: &Path) -> Result<bool> {
        let mut unpacked = Unpacked::open(path)?;
        let start = unpacked.peek(path)?;
        let is_text =
            start.get(4).is_none_or(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
        Ok(start.starts_with(b"PAR1") && !is_text)
    }

    pub fn open(part: Arc<Part>, scratch: &Path) -> Result<Self> {
        let file = seekable(&part.path, scratch)?;
        let file = guarded(&part.path, || SerializedFileReader::new(file))?;
        let metadata = file.metadata().file_metadata();
        if metadata.schema_descr().num_columns() == 0 {
            return Err(invalid(&part.path, "the table has no columns"));
        }
        let columns = guarded(&part.path, || Ok(columns_of(metadata)))?;
        Ok(Self {
            part,
            file,
            columns,
            selected: Vec::new(),
            width: 0,
            cursors: Vec::new(),
            next_group: 0,
            left_in_group: 0,
            rows_read: 0,
            batch_rows: FIRST_BATCH_ROWS,
        })
    }

    pub fn headings(&self) -> Vec<Heading> {
        let heading = |column: &Column| Heading {
            name: column.name.clone(),
            declared: column.declared,
            unreadable: column.unreadable,
            is_stored: !matches!(column.origin, Origin::Range(_)),
        };
        self.columns.iter().filter(|column| !column.is_hidden).map(heading).collect()
    }

    /// Chooses the columns `wanted` of a table with the columns `names`, if this file has them.
    pub fn select(&mut self, names: &[String], wanted: &[usize]) -> bool {
        // In reverse, so that the first of several columns with one name is the one that is kept.
        let by_name: HashMap<_, _> =
            self.columns.iter().enumerate().rev().map(|(at, column)| (&column.name, at)).collect();
        self.width = names.len();
        for &in_table in wanted.iter().filter(|&&column| column < names.len()) {
            let name = &names[in_table];
            let in_file = match self.columns.get(in_table) {
                Some(column) if column.name == *name => Some(in_table),
                _ => by_name.get(name).copied(),
            };
            match in_file.filter(|&at| self.columns[at].unreadable.is_none()) {
                Some(in_file) => self.selected.push(Selected { in_table, in_file }),
                None => return false,
            }
        }
        true
    }

    pub fn progress(&self) -> (u64, u64) {
        let total = (self.file.metadata().file_metadata().num_rows().max(0) as u64).min(1 << 50);
        (self.rows_read.min(total), total)
    }

    /// The next rows; `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        let part = Arc::clone(&self.part);
        let mut batches = Vec::new();
        let mut items = 0;
        while batches.len() < BATCHES_AT_ONCE && items < ITEMS_AT_ONCE {
            let Some(batch) = guarded(&part.path, || self.next_batch())? else { break };
            items += batch.lists.len();
            batches.push(batch);
        }
        Ok(Some(batches).filter(|it| !it.is_empty()))
    }

    fn start_next_group(&mut self) -> Result<(), ParquetError> {
        let group = self.file.get_row_group(self.next_group)?;
        let open = |it: &Selected| Cursor::open(&self.columns[it.in_file], &*group);
        self.cursors = self.selected.iter().map(open).collect::<Result<_, _>>()?;
        self.left_in_group = group.metadata().num_rows().max(0) as u64;
        self.next_group += 1;
        // An index that is not stored would go on for as many rows as a damaged group claims.
        let (_, total) = self.progress();
        let has_range = self.cursors.iter().any(|it| matches!(it, Cursor::Range(_)));
        if has_range && self.rows_read + self.left_in_group > total {
            return Err(ParquetError::General("the file has more rows than its index".into()));
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>, ParquetError> {
        while self.left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(None);
            }
            self.start_next_group()?;
        }
        if self.cursors.iter().any(|it| matches!(it, Cursor::Vector(_))) {
            self.batch_rows = self.batch_rows.min(MAX_BATCH_ROWS_OF_VECTORS);
        }
        let rows = self.left_in_group.min(self.batch_rows as u64) as usize;
        let mut batch = Batch {
            part: Arc::clone(&self.part),
            slots: vec![Slot::EMPTY; rows * self.width],
            width: self.width,
            places: (0..rows as u32).collect(),
            first_place: self.rows_read + 1,
            ..Batch::default()
        };
        for (cursor, selected) in self.cursors.iter_mut().zip(&self.selected) {
            cursor.read(selected.in_table, &mut batch)?;
        }
        self.left_in_group -= rows as u64;
        self.rows_read += rows as u64;
        self.batch_rows = (CELLS_PER_BATCH * rows)
            .div_ceil(batch.slots.len() + (batch.lists.len() + batch.text.len() / 4) / 4);
        Ok(Some(batch))
    }
}
