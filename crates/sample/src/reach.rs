//! The nodes that an answer of exact inference depends on.

use graphmill_dataset::{Graph, Marks, NodeSet};
use rayon::prelude::*;

use crate::{Error, Fanout};

/// `sets`, one per node type, and all their in-neighbours over the relations whose fan-out is not zero.
pub fn with_neighbors(
    sets: &[NodeSet],
    graph: &Graph<'_>,
    fanouts: &[Fanout],
) -> Result<Vec<NodeSet>, Error> {
    let typed = sets.iter().zip(&graph.node_counts);
    let marks: Vec<_> = typed.map(|(set, &count)| Marks::new(count, set.nodes())).collect();
    for (node_type, set) in sets.iter().enumerate() {
        let incoming = graph.incoming(node_type, |it| fanouts[it] != Fanout::AtMost(0));
        set.nodes().par_iter().with_min_len(1024).try_for_each(|&node| {
            let mut result = Ok(());
            incoming.for_each_list(node, |list| {
                let marks = &marks[list.source_type];
                let count = graph.node_counts[list.source_type];
                let mark = |&source: &u32| (source < count).then(|| marks.set(source));
                if list.sources.iter().try_for_each(mark).is_none() {
                    result = Err(Error::Damaged { relation: list.relation });
                }
            })?;
            result
        })?;
    }
    Ok(marks.into_iter().map(Marks::into_set).collect())
}
