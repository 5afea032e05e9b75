//! A second table about the same nodes, whose rows are found by their ids.
//!
//! It may be in any order and larger than memory, so its cells are copied to a scratch file, from
//! which each row can be read by itself.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use graphmill_base::IoContext;

use super::batch::{Batch, Cell, Part, Slot};
use super::exact_ids::ExactIds;
use super::heading::Declared;
use super::ids::IdTable;
use super::line::Line;
use super::names;
use super::request::Request;
use super::schema::ColumnName;
use super::table::Table;
use crate::builder::Builder;
use crate::{Error, Result, UnknownNodes, invalid, shown};

/// About this much of it is in memory at a time.
const BYTES_AT_ONCE: u64 = 8 << 20;

// A cell is stored as one of these, the number of its bytes, and those bytes.
const TEXT: u8 = 0;
const NUMBER: u8 = 1;
const LIST: u8 = 2;

/// A row of the table.
struct Entry {
    /// Where its cells end in the scratch file.
    end: u64,
    /// Where it came from, for messages.
    part: Arc<Part>,
    place: u64,
}

pub(super) struct Joined {
    pub table: Table,
    /// All its columns but that of the ids.
    pub columns: Vec<usize>,
    id: usize,
    /// Numbers the entries.
    ids: IdTable,
    entries: Vec<Entry>,
    cells: File,
    scratch: PathBuf,
    /// The entries that become nodes, though the table of nodes lacks them.
    pub added: Vec<u32>,
    /// How many rows were left out for having an earlier row's id.
    repeated: u64,
}

fn store(cell: Cell<'_>, out: &mut Vec<u8>) {
    let (kind, bytes) = match &cell {
        Cell::Text(text) => (TEXT, text.as_bytes()),
        Cell::Number(number) => (NUMBER, bytemuck::bytes_of(number)),
        Cell::List(items) => (LIST, bytemuck::cast_slice(items)),
    };
    out.push(kind);
    out.extend((bytes.len() as u32).to_ne_bytes());
    out.extend(bytes);
}

/// Moves the first cell of `stored` into `batch`. `None` if it is not what [`store`] writes.
fn load(stored: &mut &[u8], batch: &mut Batch) -> Option<Slot> {
    let kind = *stored.split_off_first()?;
    let length = u32::from_ne_bytes(stored.split_off(..4)?.try_into().ok()?);
    let bytes = stored.split_off(..length as usize)?;
    Some(match kind {
        TEXT => batch.add_text(str::from_utf8(bytes).ok()?),
        NUMBER => Slot::Number(f64::from_ne_bytes(bytes.try_into().ok()?)),
        _ => {
            let start = batch.lists.len() as u32;
            batch.lists.extend(bytes.as_chunks().0.iter().map(|&it| f32::from_ne_bytes(it)));
            Slot::List(start, batch.lists.len() as u32)
        }
    })
}

/// The column that is given, or is called as the ids of the nodes are, or as ids usually are, or
/// else the first.
fn id_column(table: &Table, id_name: Option<&str>, request: &Request<'_>) -> Result<usize> {
    let flag = request.schema.flag("node-features-id");
    if let Some(ColumnName(given)) = &request.spec.node_features_id {
        return table.column(given, &flag);
    }
    let mut columns = 0..table.names.len();
    let is_usual = |&column: &usize| names::is_id(&table.names[column], request.spec.type_name());
    let named =
        id_name.and_then(|name| table.named(name)).or_else(|| columns.clone().find(is_usual));
    let index = || columns.find(|&column| table.declared(column) == Some(Declared::Index));
    let column = named.or_else(index).unwrap_or(0);
    // Row numbers would match ids that count from 0, in the wrong order.
    if named.is_none() && names::is_row_number(&table.names[column]) {
        return Err(Error::Usage(format!(
            "{}: {} may hold just the numbers of the rows; say which column has the ids with {flag}",
            table.path.display(),
            table.title(column)
        )));
    }
    table.readable(column)
}

impl Joined {
    /// Reads `table`. `id_name` is what the header of the table of nodes calls the ids.
    pub fn read(
        table: Table,
        id_name: Option<&str>,
        request: &Request<'_>,
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let id = id_column(&table, id_name, request)?;
        let columns: Vec<_> = (0..table.names.len()).filter(|&column| column != id).collect();
        let stored: Vec<_> = columns.iter().copied().chain([id]).collect();
        let wanted: Vec<_> =
            stored.iter().copied().filter(|&it| table.readable(it).is_ok()).collect();
        let scratch = builder.writer.scratch_folder().to_owned();
        let cells = tempfile::tempfile_in(&scratch).cannot("write to", &scratch)?;
        let mut writer = BufWriter::new(&cells);
        let exact = ExactIds::of(&table, id);
        let mut ids = IdTable::default();
        let mut entries: Vec<Entry> = Vec::new();
        let mut repeated = 0;
        let budget = builder.budget();
        let mut bytes = Vec::new();
        table.read(&wanted, builder.monitor(), "reading features", |batches| {
            for line in Line::all(batches) {
                let text = exact.text(line)?;
                if ids.node(&text).is_some() && request.options.keep_first {
                    repeated += 1;
                    continue;
                }
                if text.is_empty() || ids.node(&text).is_some() {
                    let problem = if text.is_empty() { "is empty" } else { "comes twice" };
                    let advice = how_it_is_joined(&table, id, request);
                    let flag = request.schema.flag("keep-first");
                    return Err(line.error(format!(
                        "the id {} {problem}; {advice}. {flag} takes the first of several rows",
                        shown(&text)
                    )));
                }
                ids.add_node(&text).map_err(|problem| line.error(problem))?;
                bytes.clear();
                stored.iter().for_each(|&column| store(line.cell(column), &mut bytes));
                writer.write_all(&bytes).cannot("write to", &scratch)?;
                entries.push(Entry {
                    end: entries.last().map_or(0, |entry| entry.end) + bytes.len() as u64,
                    part: Arc::clone(&line.batch.part),
                    place: line.batch.first_place + u64::from(line.batch.places[line.row]),
                });
            }
            budget.spare(held_by(&ids, &entries), "holding the ids").map(drop)
        })?;
        writer.flush().cannot("write to", &scratch)?;
        drop(writer);
        if entries.is_empty() {
            return Err(invalid(&table.path, "the table has no rows"));
        }
        Ok(Self { table, columns, id, ids, entries, cells, scratch, added: Vec::new(), repeated })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> u64 {
        held_by(&self.ids, &self.entries)
    }

    /// Deals with the ids that are not among `nodes`, as with those of edges. Returns a note.
    pub fn settle_ids(&mut self, nodes: &mut IdTable, request: &Request<'_>) -> Result<String> {
        let mut is_used = vec![false; self.entries.len()];
        let mut unmatched = 0;
        for id in nodes.iter() {
            match self.ids.node_however_written(id) {
                Some(entry) => is_used[entry as usize] = true,
                None => unmatched += 1,
            }
        }
        let strangers: Vec<_> = (0..self.ids.len()).filter(|&it| !is_used[it as usize]).collect();
        let mut note = format!(
            "{}: {} rows, {}, joined by the ids in {}",
            self.table.path.display(),
            self.ids.len(),
            self.table.description,
            self.table.title(self.id)
        );
        let mut add_line = |count: u64, what: &str| {
            note.extend((count > 0).then(|| format!("\n  {count} {what}")));
        };
        add_line(self.repeated, "rows with an earlier row's id are left out");
        add_line(unmatched, "nodes have no row here, so their cells are empty");
        let Some(&first) = strangers.first() else { return Ok(note) };
        match request.options.unknown_nodes {
            Some(UnknownNodes::Skip) if unmatched < u64::from(nodes.len()) => {
                add_line(strangers.len() as u64, "rows are of no node, and are left out");
            }
            Some(UnknownNodes::Add) => {
                add_line(strangers.len() as u64, "rows are added as nodes");
                for &entry in &strangers {
                    let added = nodes.add_node(self.ids.id(entry));
                    added.map_err(|problem| invalid(&self.table.path, problem))?;
                }
                self.added = strangers;
            }
            _ => {
                let problem = format!(
                    "the id {} is not in the table of nodes; {}. {} can skip or add such ids",
                    shown(self.ids.id(first)),
                    how_it_is_joined(&self.table, self.id, request),
                    request.schema.flag("unknown-nodes")
                );
                return Err(self.row(first)?.error(0, problem));
            }
        }
        Ok(note)
    }

    /// How many rows to load at a time.
    pub fn rows_at_once(&self) -> usize {
        let stored = self.entries.last().map_or(0, |it| it.end / self.entries.len() as u64);
        let loaded = size_of::<Batch>() + self.columns.len() * size_of::<Slot>();
        BYTES_AT_ONCE.div_ceil(stored + loaded as u64) as usize
    }

    /// The row with this id, if there is one.
    pub fn row_of(&self, id: &str) -> Result<Option<Batch>> {
        self.ids.node_however_written(id).map(|entry| self.row(entry)).transpose()
    }

    /// A batch of one row, with the cells of [`columns`](Self::columns) and then the id.
    pub fn row(&self, entry: u32) -> Result<Batch> {
        let start = entry.checked_sub(1).map_or(0, |before| self.entries[before as usize].end);
        let Entry { end, part, place } = &self.entries[entry as usize];
        let mut bytes = vec![0; (end - start) as usize];
        self.cells.read_exact_at(&mut bytes, start).cannot("read", &self.scratch)?;
        let mut batch = Batch {
            part: Arc::clone(part),
            width: self.columns.len() + 1,
            places: vec![0],
            first_place: *place,
            ..Batch::default()
        };
        let mut stored = &bytes[..];
        let slots: Option<_> = (0..batch.width).map(|_| load(&mut stored, &mut batch)).collect();
        batch.slots = slots.ok_or_else(|| invalid(&self.scratch, "a scratch file is damaged"))?;
        Ok(batch)
    }

    /// The id of a batch that [`row`](Self::row) gave.
    pub fn id_in(row: &Batch) -> Cell<'_> {
        row.cell(0, row.width - 1)
    }
}

fn held_by(ids: &IdTable, entries: &Vec<Entry>) -> u64 {
    ids.bytes() + (entries.capacity() * size_of::<Entry>()) as u64
}

fn how_it_is_joined(table: &Table, id: usize, request: &Request<'_>) -> String {
    format!(
        "the table is joined by the ids in {}, and {} names another. Features without ids go in a \
         .npy file",
        table.title(id),
        request.schema.flag("node-features-id")
    )
}
