//! Cutting a layer's nodes into chunks, and the chunks into sweeps over what lies on disk.

use std::ops::Range;

use graphmill_dataset::{Graph, Incoming, NodeSet};
use graphmill_sample::Fanout;

use super::row_order::RowOrder;

/// A chunk ends at this many edges, or when its destinations or its sources could hold this many values.
const CHUNK_EDGES: usize = 1 << 20;
pub(super) const CHUNK_VALUES: usize = 4 << 20;
const CHUNK_SOURCE_VALUES: usize = 64 << 20;

/// Consecutive nodes of one type among those that a layer computes.
pub(super) struct Chunk<'a> {
    pub node_type: usize,
    pub nodes: &'a [u32],
}

/// The relations into `node_type` that `fanouts` takes.
fn taken<'a>(graph: &Graph<'a>, fanouts: &[Fanout], node_type: usize) -> Incoming<'a> {
    graph.incoming(node_type, |relation| fanouts[relation] != Fanout::AtMost(0))
}

/// Chunks follow from the order of the nodes and the widths, and not from memory, since a GPU's
/// sums depend on them. The CPU's do not.
pub(super) fn chunks<'a>(
    sets: &'a [RowOrder<'_>],
    graph: &Graph<'_>,
    fanouts: &[Fanout],
    [own_width, source_width]: [usize; 2],
) -> Vec<Chunk<'a>> {
    let (most_edges, mut chunks) =
        (CHUNK_EDGES.min(CHUNK_SOURCE_VALUES / source_width.max(1)), Vec::new());
    for (node_type, set) in sets.iter().enumerate() {
        let (nodes, mut first, mut edges) = (set.nodes(), 0, 0);
        let incoming = taken(graph, fanouts, node_type);
        for (end, &node) in (1..).zip(nodes) {
            edges += incoming.degree(node);
            if edges >= most_edges
                || (end - first) * own_width >= CHUNK_VALUES
                || end == nodes.len()
            {
                chunks.push(Chunk { node_type, nodes: &nodes[first..end] });
                (first, edges) = (end, 0);
            }
        }
    }
    chunks
}

/// As many chunks from `first` on as have sources that fit in `memory`, but at least one; and those
/// sources. `row_bytes` is what a source of each type takes. The lists have been checked.
pub(super) fn next_sweep(
    chunks: &[Chunk<'_>],
    first: usize,
    (graph, fanouts): (&Graph<'_>, &[Fanout]),
    row_bytes: &[usize],
    memory: u64,
) -> (Range<usize>, Vec<NodeSet>) {
    let mut marks: Vec<_> =
        graph.node_counts.iter().map(|count| vec![0_u64; count.div_ceil(64) as usize]).collect();
    let (mut sources, mut bytes, mut end) = (vec![Vec::new(); marks.len()], 0, first);
    for chunk in &chunks[first..] {
        let before: Vec<_> = sources.iter().map(Vec::len).collect();
        let mut add = |node_type: usize, list: &[u32]| {
            for &node in list {
                let (word, bit) = (&mut marks[node_type][node as usize / 64], 1 << (node % 64));
                if *word & bit == 0 {
                    *word |= bit;
                    sources[node_type].push(node);
                    // Beside its row, a source is in this list, in its set and in the index.
                    bytes += (row_bytes[node_type] + 4 * size_of::<u32>()) as u64;
                }
            }
        };
        let incoming = taken(graph, fanouts, chunk.node_type);
        for &node in chunk.nodes {
            incoming.for_each_sound_list(node, |list| add(list.source_type, list.sources));
        }
        add(chunk.node_type, chunk.nodes);
        if bytes > memory && end > first {
            sources.iter_mut().zip(before).for_each(|(list, length)| list.truncate(length));
            break;
        }
        end += 1;
    }
    (
        first..end,
        graph
            .node_counts
            .iter()
            .zip(sources)
            .map(|(&count, nodes)| NodeSet::new(count, &nodes))
            .collect(),
    )
}
