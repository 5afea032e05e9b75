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
    for (id, relation) in graph.relations.iter().enumerate() {
        if fanouts[id] == Fanout::AtMost(0) {
            continue;
        }
        let (marks, count) = (&marks[relation.source], graph.node_counts[relation.source]);
        let destinations = sets[relation.destination].nodes().par_iter().with_min_len(1024);
        let sound = destinations.try_for_each(|&node| {
            let mut sources = relation.neighbors(node)?.iter();
            sources.try_for_each(|&source| (source < count).then(|| marks.set(source)))
        });
        sound.ok_or(Error::Damaged { relation: id })?;
    }
    Ok(marks.into_iter().map(Marks::into_set).collect())
}
