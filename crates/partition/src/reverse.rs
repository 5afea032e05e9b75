//! The out-edges of a directed graph. A data set lists in-edges only, but the cut counts both.

use std::collections::HashMap;
use std::path::Path;

use graphmill_base::{Key, Monitor, Purpose, Result, require_disk};
use graphmill_dataset::{CscWriter, Dataset, DatasetWriter, FEW_RELATIONS, Receivers, Relation};
use rayon::prelude::*;

use crate::links::{MIN_NODES_PER_TASK, Pass};

/// Checks every edge, and returns the relations whose edges are not all stored in reverse too.
pub(crate) fn one_way_relations(dataset: &Dataset, monitor: Monitor<'_>) -> Result<Vec<usize>> {
    let graph = dataset.graph();
    let pair = |it: &Relation<'_>| (it.source.min(it.destination), it.source.max(it.destination));
    // Per pair of types, a sum in which an edge and its reverse cancel: each edge adds the
    // determinant of two hashes of its two ends.
    let mut sums = HashMap::<_, u64>::new();
    let key = |node_type: usize| Key::new(Purpose::Split, node_type as u64);
    let receivers = dataset.receivers()?;
    for (number, relation) in graph.relations.iter().enumerate() {
        let (source_key, destination_key) = (key(relation.source), key(relation.destination));
        let sources = graph.node_counts[relation.source];
        let of_list = |place: u32| {
            let node = receivers[number].node(place);
            let list = relation.neighbors(node)?;
            let hashes = list.iter().map(|&source| source_key.with(source.into()).bits());
            let (from, from_turned) = hashes.fold((0_u64, 0_u64), |sums, hash| {
                (sums.0.wrapping_add(hash), sums.1.wrapping_add(hash.rotate_left(32)))
            });
            let to = destination_key.with(node.into()).bits();
            let sum =
                from.wrapping_mul(to.rotate_left(32)).wrapping_sub(from_turned.wrapping_mul(to));
            list.iter().all(|&source| source < sources).then_some(sum)
        };
        let total = sums.entry(pair(relation)).or_default();
        let pass = Pass { stage: "reading edges", monitor };
        pass.blocks(receivers[number].count(), |block| {
            let terms = block.into_par_iter().with_min_len(MIN_NODES_PER_TASK).map(of_list);
            let sum = terms.try_reduce(|| 0, |a, b| Some(a.wrapping_add(b)));
            *total = total.wrapping_add(sum.ok_or_else(|| dataset.damaged_relation(number))?);
            Ok(())
        })?;
    }
    Ok((0..graph.relations.len()).filter(|&it| sums[&pair(&graph.relations[it])] != 0).collect())
}

/// Writes the reverse of `relations`, whose edges have been checked, as a data set in `folder`.
pub(crate) fn write_reversed(
    dataset: &Dataset,
    relations: &[usize],
    folder: &Path,
    buffer_bytes: u64,
    monitor: Monitor<'_>,
) -> Result<Dataset> {
    let graph = dataset.graph();
    let nodes = |node_type: usize| graph.node_counts[node_type];
    require_disk(folder, bytes_of_reversed(dataset, relations), "reversing the edges")?;
    let receivers = dataset.receivers()?;
    let mut writer = DatasetWriter::create(&folder.join("reversed"), dataset.name())?;
    for node_type in dataset.node_types() {
        writer.add_node_type(&node_type.name, node_type.count);
    }
    for &number in relations {
        let relation = &graph.relations[number];
        let mut lists =
            writer.relation(relation.destination, &number.to_string(), relation.source)?;
        let ends = Ends { sources: nodes(relation.source), receivers: &receivers[number] };
        reverse(relation, ends, (buffer_bytes / 4).max(1), &mut lists, monitor)?;
        writer.add_relation(lists)?;
    }
    writer.finish(true)
}

/// About the most disk that the reverse of `relations` takes while it is written.
fn bytes_of_reversed(dataset: &Dataset, relations: &[usize]) -> u64 {
    let sources = |&relation: &usize| dataset.node_types()[dataset.relation(relation).source].count;
    // Only the first relations get offsets of their own. Any more are all spilled, and then merged.
    let offsets: u64 = relations.iter().take(FEW_RELATIONS + 1).map(sources).map(u64::from).sum();
    let edges: u64 = relations.iter().map(|&relation| dataset.edge_count(relation)).sum();
    8 * offsets + edges * if relations.len() > FEW_RELATIONS { 16 } else { 4 }
}

/// The nodes at the two ends of a relation.
struct Ends<'a> {
    /// Their number.
    sources: u32,
    receivers: &'a Receivers,
}

/// Each pass over the edges fills the next `window` entries of the reversed lists.
fn reverse(
    relation: &Relation<'_>,
    Ends { sources, receivers }: Ends<'_>,
    window: u64,
    lists: &mut CscWriter,
    monitor: Monitor<'_>,
) -> Result<()> {
    let pass = Pass { stage: "reversing edges", monitor };
    let neighbors = |node| relation.neighbors(node).unwrap_or_default();
    let mut degrees = vec![0_u64; sources as usize];
    pass.each(receivers.count(), |place| {
        neighbors(receivers.node(place)).iter().for_each(|&it| degrees[it as usize] += 1)
    })?;
    let (mut first, mut buffer) = (0, Vec::new());
    while first < degrees.len() {
        // The degrees of this pass's sources become their places in the buffer.
        let (mut last, mut length) = (first, 0);
        while last < degrees.len() && (length == 0 || length + degrees[last] <= window) {
            length += std::mem::replace(&mut degrees[last], length);
            last += 1;
        }
        buffer.resize(length as usize, 0);
        let places = &mut degrees[first..last];
        pass.each(receivers.count(), |receiver| {
            let node = receivers.node(receiver);
            for &source in neighbors(node) {
                if let Some(place) = places.get_mut((source as usize).wrapping_sub(first)) {
                    buffer[*place as usize] = node;
                    *place += 1;
                }
            }
        })?;
        let mut start = 0;
        for (source, &end) in (first as u32..).zip(&*places) {
            if start < end as usize {
                lists.skip_to(source)?;
                lists.extend(&buffer[start..end as usize])?;
                start = end as usize;
            }
        }
        first = last;
    }
    lists.skip_to(sources)
}
