//! Carrying learned embeddings over to a newer graph, by the user's ids.

use std::collections::HashMap;
use std::path::Path;

use graphmill_dataset::NodeType;
use graphmill_dataset::durable::Format;
use graphmill_kernels::Device;

use super::IDS_FILE;
use super::tensors::{TensorFile, TensorWriter};
use crate::Result;
use crate::problem::Problem;

const FORMAT: Format = Format { name: "graphmill-embedding-ids", version: 1 };

/// Keeps, as text, the ids of each learned node type whose ids are not just positions.
pub(super) fn write_ids<D: Device>(folder: &Path, problem: &Problem<'_, D>) -> Result {
    let types = problem.dataset.node_types().iter().zip(&problem.spec.schema.node_types);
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

/// A row of `trained` for each of `nodes`, and the number of nodes that training never saw, which
/// get the mean of all rows.
pub(super) fn match_rows(
    folder: &Path,
    trained: &[f32],
    width: usize,
    nodes: &NodeType,
) -> Result<(Vec<f32>, usize)> {
    let (file, count) = (TensorFile::open(&folder.join(IDS_FILE))?, trained.len() / width);
    file.about::<()>(FORMAT)?;
    let [ends, text] = ["ends", "text"].map(|part| format!("{}.{part}", nodes.name));
    let stored = match file.has(&ends) {
        true => Some((file.get::<u64>(&ends, Some(&[count]))?, file.get::<u8>(&text, None)?)),
        false => None,
    };
    let mut by_id = HashMap::new();
    if let Some((ends, text)) = &stored {
        for (row, (&start, &end)) in [0].iter().chain(ends).zip(ends).enumerate() {
            let id = text.get(start as usize..end as usize);
            by_id.insert(id.ok_or_else(|| file.error("the ids are damaged"))?, row);
        }
    }
    let row_of = |id: String| match stored {
        Some(_) => by_id.get(id.as_bytes()).copied(),
        None => id.parse().ok().filter(|&row: &usize| row < count && row.to_string() == id),
    };

    let mut sums = vec![0.0; width];
    for row in trained.chunks_exact(width) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    let mean: Vec<f32> = sums.iter().map(|sum| (sum / count.max(1) as f64) as f32).collect();
    let (mut rows, mut unseen) = (Vec::with_capacity(nodes.count as usize * width), 0);
    for node in 0..nodes.count {
        let row = row_of(nodes.ids.get(node)?.to_string());
        rows.extend_from_slice(row.map_or(&mean, |row| &trained[row * width..][..width]));
        unseen += usize::from(row.is_none());
    }
    Ok((rows, unseen))
}
