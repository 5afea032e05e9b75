//! One relation's lists in the order of time, with running sums of some columns. They are computed
//! once, and opened from then on.
//!
//! The mean over any stretch of a list is then the difference of two sums. A sum holds only earlier
//! entries, so nothing that comes later changes a bit of it.

use std::ops::Range;
use std::path::Path;

use graphmill_base::durable::{self, Format, StagedFolder};
use graphmill_base::{Monitor, Result, require_disk};
use graphmill_dataset::{
    ALWAYS, ArrayEntry, ArrayWriter, Dataset, MappedArray, Relation, RowsOf, Time,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::rows::Rows;
use crate::scales::ScaledColumn;

const FORMAT: Format = Format { name: "graphmill-timeline", version: 1 };
const MANIFEST_FILE: &str = "timeline.json";
/// About this many values are computed between two writes, and that many in one task.
const VALUES_PER_ROUND: usize = 1 << 21;
const VALUES_PER_TASK: usize = 1 << 15;

/// One relation, with the rows that its edges and their sources stand for.
pub(crate) struct Entries<'a> {
    pub relation: Relation<'a>,
    pub sources: Rows<'a>,
    /// The table of the edges, and the row in it of each.
    pub edges: Option<(Rows<'a>, &'a [u32])>,
}

/// One edge of a list.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub source: u32,
    /// Its row in the table of the edges, if there is one.
    pub row: Option<u32>,
}

/// The columns that one relation sums: those of its edges, and then those of their sources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summed {
    pub of_edges: Vec<ScaledColumn>,
    pub of_sources: Vec<ScaledColumn>,
}

impl Summed {
    pub fn columns(&self) -> impl Iterator<Item = &ScaledColumn> {
        self.of_edges.iter().chain(&self.of_sources)
    }

    pub fn width(&self) -> usize {
        self.of_edges.len() + self.of_sources.len()
    }
}

impl<'a> Entries<'a> {
    pub fn of(dataset: &'a Dataset, number: usize) -> Self {
        let relation = dataset.relation(number);
        let edges = dataset.edge_rows(number);
        Self {
            relation,
            sources: Rows::of(dataset, RowsOf::Nodes(relation.source)),
            edges: edges.map(|it| (Rows::of(dataset, RowsOf::Edges(it.table)), it.rows)),
        }
    }

    /// Whether an edge or a source can be too late to be seen.
    pub fn is_timed(&self) -> bool {
        self.sources.times.is_some() || self.edges.is_some_and(|(table, _)| table.times.is_some())
    }

    /// The edge at one `place` of the stored lists, or `None` if they are damaged.
    #[inline]
    pub fn at(&self, place: usize) -> Option<Entry> {
        let source = *self.relation.lists.stored_sources().get(place)?;
        let row = match self.edges {
            Some((table, rows)) => Some(Some(rows[place]).filter(|&row| row < table.count)?),
            None => None,
        };
        (source < self.sources.count).then_some(Entry { source, row })
    }

    /// When both the edge and its source are there.
    #[inline]
    pub fn time(&self, entry: Entry) -> Time {
        let of_edge = self.edges.zip(entry.row).map_or(ALWAYS, |((table, _), row)| table.time(row));
        of_edge.max(self.sources.time(entry.source))
    }

    /// Adds `sign` times the `summed` values of `entry` to `sums`. Each is taken as its distance
    /// from the middle of its column, so one that is missing adds nothing.
    pub fn add_to(&self, sums: &mut [f64], summed: &Summed, entry: Entry, sign: f64) {
        let add = |sums: &mut [f64], columns: &[ScaledColumn], table: Rows<'_>, row: u32| {
            for (sum, column) in sums.iter_mut().zip(columns) {
                let distance =
                    f64::from(table.value(row, column.column)) - f64::from(column.scale.shift);
                *sum += if distance.is_finite() { sign * distance } else { 0.0 };
            }
        };
        let (of_edges, of_sources) = sums.split_at_mut(summed.of_edges.len());
        if let Some(((table, _), row)) = self.edges.zip(entry.row) {
            add(of_edges, &summed.of_edges, table, row);
        }
        add(of_sources, &summed.of_sources, self.sources, entry.source);
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    offsets: ArrayEntry,
    times: ArrayEntry,
    places: ArrayEntry,
    sums: ArrayEntry,
}

/// Where a relation has no times, its lists keep their stored order, and only `sums` is filled:
/// with one row for each list.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// Where each list starts in the other three.
    offsets: MappedArray<u64>,
    times: MappedArray<Time>,
    /// For each entry, its place within the stored list.
    places: MappedArray<u32>,
    /// For each entry, the sums over its list up to and including it.
    sums: MappedArray<f64>,
    width: usize,
}

/// One list of a [`Timeline`].
#[derive(Clone, Copy, Default)]
pub(crate) struct TimedList<'a> {
    pub times: &'a [Time],
    pub places: &'a [u32],
    pub sums: &'a [f64],
}

/// The parts of a [`Timeline`] for some consecutive lists.
#[derive(Default)]
struct Piece {
    lengths: Vec<u64>,
    times: Vec<Time>,
    places: Vec<u32>,
    sums: Vec<f64>,
}

impl Timeline {
    /// The list of `node` in a relation with times, or `None` if the offsets are damaged.
    #[inline]
    pub fn list(&self, node: u32) -> Option<TimedList<'_>> {
        let bounds = self.offsets.values().get(node as usize..node as usize + 2)?;
        let span = usize::try_from(bounds[0]).ok()?..usize::try_from(bounds[1]).ok()?;
        Some(TimedList {
            times: self.times.values().get(span.clone())?,
            places: &self.places.values()[span.clone()],
            sums: &self.sums.values()[span.start * self.width..span.end * self.width],
        })
    }

    /// The sums over the whole list of `node`, in a relation without times.
    pub fn totals(&self, node: u32) -> &[f64] {
        &self.sums.values()[node as usize * self.width..][..self.width]
    }

    /// Opens the one in `folder`, after computing it from relation `number` if it is not there.
    pub fn open_or_compute(
        dataset: &Dataset,
        number: usize,
        summed: &Summed,
        folder: &Path,
        monitor: Monitor<'_>,
    ) -> Result<Self> {
        let maker = Maker { dataset, number, entries: Entries::of(dataset, number), summed };
        let open = || durable::open_whole(folder, || maker.open(folder));
        if let Ok(timeline) = open() {
            return Ok(timeline);
        }
        let is_damaged = folder.exists();
        let staged = StagedFolder::create(folder)?;
        let manifest = FORMAT.to_json(&maker.write(staged.staging_path(), monitor)?);
        durable::write(&staged.staging_path().join(MANIFEST_FILE), manifest.as_bytes())?;
        staged.commit(is_damaged)?;
        open()
    }
}

struct Maker<'a> {
    dataset: &'a Dataset,
    number: usize,
    entries: Entries<'a>,
    summed: &'a Summed,
}

/// How many elements the arrays of a [`Timeline`] have.
struct Lengths {
    offsets: u64,
    entries: u64,
    sums: u64,
}

impl Maker<'_> {
    fn lengths(&self) -> Lengths {
        let lists = u64::from(self.entries.relation.lists.rows());
        let edges = self.dataset.edge_count(self.number);
        let width = self.summed.width() as u64;
        match self.entries.is_timed() {
            true => Lengths { offsets: lists + 1, entries: edges, sums: edges * width },
            false => Lengths { offsets: 1, entries: 0, sums: lists * width },
        }
    }

    fn open(&self, folder: &Path) -> Result<Timeline> {
        let manifest: Manifest = FORMAT.read_json(&folder.join(MANIFEST_FILE))?;
        let lengths = self.lengths();
        Ok(Timeline {
            offsets: MappedArray::open(folder, &manifest.offsets, lengths.offsets)?,
            times: MappedArray::open(folder, &manifest.times, lengths.entries)?,
            places: MappedArray::open(folder, &manifest.places, lengths.entries)?,
            sums: MappedArray::open(folder, &manifest.sums, lengths.sums)?,
            width: self.summed.width(),
        })
    }

    fn write(&self, folder: &Path, monitor: Monitor<'_>) -> Result<Manifest> {
        let lengths = self.lengths();
        let bytes = 8 * lengths.offsets + 12 * lengths.entries + 8 * lengths.sums;
        require_disk(folder, bytes, "putting the edges in the order of time")?;
        let mut offsets = ArrayWriter::create(folder.join("offsets.npy"))?;
        let mut times = ArrayWriter::create(folder.join("times.npy"))?;
        let mut places = ArrayWriter::create(folder.join("places.npy"))?;
        let mut sums = ArrayWriter::create(folder.join("sums.npy"))?;
        let mut end = 0_u64;
        offsets.append(&[end])?;

        let damaged = || self.dataset.damaged_relation(self.number);
        let stage = format!("summing {}", self.dataset.triplet(self.number));
        let tasks = self.tasks().ok_or_else(damaged)?;
        for round in tasks.chunks(VALUES_PER_ROUND / VALUES_PER_TASK) {
            monitor.advance(
                &stage,
                round[0].start.into(),
                self.entries.relation.lists.rows().into(),
            )?;
            let pieces: Option<Vec<_>> =
                round.par_iter().map(|it| self.piece(it.clone())).collect();
            for mut piece in pieces.ok_or_else(damaged)? {
                for length in &mut piece.lengths {
                    end += *length;
                    *length = end;
                }
                offsets.append(&piece.lengths)?;
                times.append(&piece.times)?;
                places.append(&piece.places)?;
                sums.append(&piece.sums)?;
            }
        }
        Ok(Manifest {
            offsets: offsets.finish(None)?,
            times: times.finish(None)?,
            places: places.finish(None)?,
            sums: sums.finish(None)?,
        })
    }

    /// Ranges of destinations that each make about one task's work.
    fn tasks(&self) -> Option<Vec<Range<u32>>> {
        let lists = self.entries.relation.lists;
        let mut tasks = Vec::new();
        let mut first = 0;
        let mut values = 0;
        for node in 0..lists.rows() {
            values += (lists.span(node)?.len() + 1) * (self.summed.width() + 2);
            if values >= VALUES_PER_TASK || node + 1 == lists.rows() {
                tasks.push(first..node + 1);
                first = node + 1;
                values = 0;
            }
        }
        Some(tasks)
    }

    /// `None` if a list is damaged.
    fn piece(&self, nodes: Range<u32>) -> Option<Piece> {
        /// In the order of a list. Edges of one time keep the order of their rows.
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        struct Dated {
            time: Time,
            row: Option<u32>,
            place: u32,
        }
        let entries = &self.entries;
        let is_timed = entries.is_timed();
        let mut piece = Piece::default();
        let mut list = Vec::new();
        let mut running = vec![0.0; self.summed.width()];
        for node in nodes {
            let span = entries.relation.lists.span(node)?;
            list.clear();
            for place in 0..u32::try_from(span.len()).ok()? {
                let entry = entries.at(span.start + place as usize)?;
                list.push(Dated { time: entries.time(entry), row: entry.row, place });
            }
            list.sort_unstable();
            running.fill(0.0);
            for &Dated { time, place, .. } in &list {
                entries.add_to(
                    &mut running,
                    self.summed,
                    entries.at(span.start + place as usize)?,
                    1.0,
                );
                if is_timed {
                    piece.times.push(time);
                    piece.places.push(place);
                    piece.sums.extend(&running);
                }
            }
            match is_timed {
                true => piece.lengths.push(list.len() as u64),
                false => piece.sums.extend(&running),
            }
        }
        Some(piece)
    }
}
