//! Some rows of a table of features.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use graphmill_base::{IoContext, Pool};
use graphmill_dataset::{Labels, Split, Table, Task};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Result};

const MAX_ROWS: usize = 2048;
/// Wide rows are fewer, so that a sample stays within this.
const MAX_VALUES: usize = 1 << 21;
/// Rare classes are looked for among this many nodes of each split.
const MAX_CANDIDATES: usize = 1 << 18;
/// With very many classes, a sample has this many rows of some, and not one row of each.
const MIN_PER_CLASS: usize = 8;

fn most_rows(table: &Table) -> usize {
    (MAX_VALUES / table.width()).clamp(1, MAX_ROWS)
}

/// Scatters the nodes, since tables are often sorted or repeat a pattern.
fn lot(number: usize) -> u64 {
    xxh3_64(&(number as u64).to_le_bytes())
}

/// One of each of at most `most` equal stretches of `0..count`.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let step = count.div_ceil(most).max(1);
    (0..count).step_by(step).map(move |start| {
        let length = step.min(count - start);
        start + (lot(start) % length as u64) as usize
    })
}

/// Nodes from all over a type that has `count`.
pub(super) fn any_nodes(count: u32, table: &Table) -> Vec<u32> {
    spread(count as usize, most_rows(table)).map(|node| node as u32).collect()
}

/// Labelled nodes, as many of each class as there are to be had, so that a rare class counts.
pub(super) fn labelled_nodes(task: &Task, table: &Table) -> Result<Vec<u32>> {
    let labels = task.labels();
    let mut nodes = Vec::new();
    for split in Split::ALL {
        let split = task.split(split)?;
        nodes.extend(spread(split.len(), MAX_CANDIDATES).map(|at| split[at]));
    }
    nodes.retain(|&node| labels.is_known(node));
    nodes.sort_by_cached_key(|&node| lot(node as usize));
    nodes.dedup();
    if let Labels::Classes(classes) = labels {
        let quota = (most_rows(table) / task.classes).max(MIN_PER_CLASS);
        let mut taken = vec![0; task.classes];
        nodes.sort_by_key(|&node| classes[node as usize]);
        nodes.retain(|&node| {
            let taken = &mut taken[classes[node as usize] as usize];
            *taken += 1;
            *taken <= quota
        });
    }
    nodes.truncate(most_rows(table));
    Ok(nodes)
}

pub(super) struct Sample {
    rows: Table,
}

impl Sample {
    /// Reads the rows of `nodes` from the file. Through the mapping, each would bring many pages
    /// into the memory of the process.
    pub fn read(table: &Table, nodes: &[u32]) -> Result<Self> {
        let (kept, first_byte) = table.open_file().expect("a data set's table has a file")?;
        let file = kept.reopen()?;
        let row_bytes = table.row_bytes();
        let mut rows = Pool::default()
            .take(nodes.len(), row_bytes)
            .map_err(|_| Error::Memory("there is no memory for a sample of the features".into()))?;
        for (&node, row) in nodes.iter().zip(rows.chunks_mut(row_bytes)) {
            let start = first_byte + u64::from(node) * row_bytes as u64;
            file.read_exact_at(row, start).cannot("read", kept.path())?;
        }
        Ok(Self { rows: Table::from_buffer(rows, table.dtype(), table.width()) })
    }

    /// One feature of every row.
    pub fn values(&self, feature: usize) -> Vec<f32> {
        let all = self.rows.values();
        let mut values = vec![0.0; self.rows.rows()];
        for (row, value) in values.chunks_mut(1).enumerate() {
            all.read(row * self.rows.width() + feature, value);
        }
        values
    }

    /// For each row, what stands for its `features`: the value of one, or a hash of several.
    pub fn keys(&self, features: Range<usize>) -> Vec<f64> {
        if features.len() == 1 {
            return self.values(features.start).into_iter().map(f64::from).collect();
        }
        let mut values = vec![0.0; features.len()];
        let hash = |row: usize| {
            self.rows.values().read(row * self.rows.width() + features.start, &mut values);
            xxh3_64(bytemuck::cast_slice(&values)) as f64
        };
        (0..self.rows.rows()).map(hash).collect()
    }
}
