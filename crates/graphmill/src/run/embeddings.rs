//! Carrying learned embeddings over to a newer graph, by the user's ids.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use graphmill_base::durable::Format;
use graphmill_dataset::NodeType;
use graphmill_kernels::Device;

use super::files::IDS_FILE;
use super::tensors::{TensorFile, TensorWriter};
use crate::Result;
use crate::data::{BoundData, row_pieces};

const FORMAT: Format = Format { name: "graphmill-embedding-ids", version: 1 };
/// An entry in the map from ids to rows, when that is as empty as it gets.
const BYTES_PER_MAPPED_ID: u64 = 58;

/// Keeps, as text, the ids of each learned node type whose ids are not just positions.
pub(super) fn write_ids<D: Device>(folder: &Path, bound: &BoundData<'_, D>) -> Result {
    let types = bound.dataset.node_types().iter().zip(&bound.spec.schema.node_types);
    let (mut tensors, mut texts) = (TensorWriter::default(), Vec::new());
    for (nodes, _) in
        types.clone().filter(|(nodes, spec)| spec.learned && !nodes.ids.are_positions())
    {
        let (mut ends, mut text) = (Vec::new(), Vec::new());
        for node in 0..nodes.count {
            text.extend(nodes.ids.get(node)?.to_string().bytes());
            ends.push(text.len() as u64);
        }
        tensors.add(format!("{}.ends", nodes.name), &[ends.len()], || Ok(ends));
        texts.push((format!("{}.text", nodes.name), text));
    }
    for (name, text) in texts {
        tensors.add(name, &[text.len()], || Ok(text));
    }
    match types.into_iter().any(|(_, spec)| spec.learned) {
        true => tensors.write(&folder.join(IDS_FILE), FORMAT, &()),
        false => Ok(()),
    }
}

/// An embedding as training left it in a file.
pub(super) struct Trained<'a> {
    pub file: &'a TensorFile,
    pub name: &'a str,
    pub count: usize,
    pub width: usize,
}

impl Trained<'_> {
    fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        self.file.weights(self.name, &[self.count, self.width], rows)
    }

    fn mean_row(&self) -> Result<Vec<f32>> {
        let mut sums = vec![0.0; self.width];
        for rows in row_pieces(self.count, self.width) {
            let piece = self.read(rows.start as usize..rows.end as usize)?;
            for row in piece.chunks_exact(self.width) {
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
            }
        }
        Ok(sums.iter().map(|sum| (sum / self.count.max(1) as f64) as f32).collect())
    }
}

/// A trained embedding in the order of another graph's nodes. Its rows stay in their file until
/// they are read.
pub(super) struct Refitted<'a> {
    trained: Trained<'a>,
    /// Per node, its row in `trained`, unless training never saw it.
    rows: Vec<Option<u32>>,
    /// What such a node gets.
    mean: Vec<f32>,
}

impl<'a> Refitted<'a> {
    /// Matches `nodes` with the ids that the run in `folder` has kept.
    pub fn new<D: Device>(
        folder: &Path,
        trained: Trained<'a>,
        nodes: &NodeType,
        bound: &BoundData<'_, D>,
    ) -> Result<Self> {
        let ids = TensorFile::open(&folder.join(IDS_FILE))?;
        ids.about::<()>(FORMAT)?;
        // This reads the whole tensor, and so also shows that the count of its rows is true.
        let mean = trained.mean_row()?;
        let [ends, text] = ["ends", "text"].map(|part| format!("{}.{part}", nodes.name));
        let count = trained.count;
        let rows = if ids.has(&ends) {
            let bytes = ids.bytes() + count as u64 * BYTES_PER_MAPPED_ID;
            bound.inputs.require_memory(
                bound.context,
                bytes,
                "matching the ids with those of training",
            )?;
            let ends = ids.get::<u64>(&ends, Some(&[count]))?;
            let text = ids.get::<u8>(&text, None)?;
            let by_id = rows_by_id(&ends, &text).ok_or_else(|| ids.error("the ids are damaged"))?;
            find_rows(nodes, |id| by_id.get(id.as_bytes()).copied())?
        } else {
            // The ids of training were positions.
            let is_spelling = |row: u32, id: &str| (row as usize) < count && row.to_string() == id;
            find_rows(nodes, |id| id.parse().ok().filter(|&row| is_spelling(row, id)))?
        };
        Ok(Self { trained, rows, mean })
    }

    /// The number of nodes that training never saw.
    pub fn unseen(&self) -> usize {
        self.rows.iter().filter(|row| row.is_none()).count()
    }

    /// A row for each of `nodes`.
    pub fn read(&self, nodes: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::with_capacity(nodes.len() * self.trained.width);
        // A newer graph mostly keeps its order, so that one read serves many nodes.
        let is_next = |a: &Option<u32>, b: &Option<u32>| a.is_some_and(|row| *b == Some(row + 1));
        for run in self.rows[nodes].chunk_by(is_next) {
            match run[0].map(|row| row as usize) {
                Some(first) => values.extend(self.trained.read(first..first + run.len())?),
                None => values.extend(&self.mean),
            }
        }
        Ok(values)
    }
}

/// The row of each id in `text`, unless its `ends` are wrong.
fn rows_by_id<'a>(ends: &[u64], text: &'a [u8]) -> Option<HashMap<&'a [u8], u32>> {
    let mut rows = HashMap::with_capacity(ends.len());
    let mut start = 0;
    for (row, &end) in (0..).zip(ends) {
        rows.insert(text.get(start..end as usize)?, row);
        start = end as usize;
    }
    Some(rows)
}

fn find_rows(nodes: &NodeType, row_of: impl Fn(&str) -> Option<u32>) -> Result<Vec<Option<u32>>> {
    (0..nodes.count).map(|node| Ok(row_of(&nodes.ids.get(node)?.to_string()))).collect()
}
