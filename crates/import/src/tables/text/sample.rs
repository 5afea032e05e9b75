//! The first records of a text file, from which its layout is guessed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::delimiter::Delimiter;
use super::records::{Cut, Splitter, is_comment};
use crate::tables::batch::Batch;

const SAMPLED_RECORDS: usize = 200;
const SAMPLED_CELLS: usize = 1 << 18;

pub(super) struct Record {
    /// The bytes of the text that it takes.
    pub start: usize,
    pub end: usize,
    pub cells: Vec<String>,
    /// How many of the cells are not empty.
    pub filled: usize,
}

pub(super) struct Sample<'a> {
    /// The first records that hold anything.
    pub records: Vec<Record>,
    /// The last comment above them.
    pub comment: Option<&'a str>,
}

/// The commonest number of cells in a record.
pub(super) struct UsualWidth {
    pub cells: usize,
    /// The share of the records that have it.
    pub share: f64,
}

impl<'a> Sample<'a> {
    /// `width` is how many cells a record is expected to have, or 0 if that is not known yet.
    pub fn of(text: &'a str, delimiter: Delimiter, width: usize) -> Self {
        let mut splitter = Splitter::new(delimiter);
        let mut batch = Batch { text: text.into(), ..Batch::default() };
        let mut records = Vec::new();
        let mut comment = None;
        let mut start = 0;
        let mut cells_seen = 0;
        while start < text.len()
            && records.len() < SAMPLED_RECORDS
            && (cells_seen < SAMPLED_CELLS || records.len() < 4)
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
                let cells = vec![line.trim().into()];
                records.push(Record { start, end: start + line.len(), cells, filled: 1 });
                break;
            };
            let cells: Vec<String> =
                batch.slots.iter().map(|&slot| batch.read(slot).text().into()).collect();
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            if filled > 0 {
                cells_seen += cells.len();
                records.push(Record { start, end, cells, filled });
            }
            start = end;
        }
        Self { records, comment }
    }

    /// `None` unless at least half of the records have several cells. Of two widths that are
    /// equally common, it is the one that comes first.
    pub fn usual_width(&self) -> Option<UsualWidth> {
        let mut tallies = BTreeMap::new();
        for (at, record) in self.records.iter().enumerate().filter(|(_, it)| it.cells.len() > 1) {
            let (count, _) = tallies.entry(record.cells.len()).or_insert((0_usize, Reverse(at)));
            *count += 1;
        }
        let with_several: usize = tallies.values().map(|(count, _)| count).sum();
        let (cells, (count, _)) = tallies.into_iter().max_by_key(|(_, tally)| *tally)?;
        let share = count as f64 / self.records.len() as f64;
        (2 * with_several >= self.records.len()).then_some(UsualWidth { cells, share })
    }
}
