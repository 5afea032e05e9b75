//! One hop over a graph whose lists are merged. Most of its relations have no edge into most nodes,
//! so each relation is asked only about the nodes that have a list in it.

use graphmill_dataset::Graph;
use rayon::prelude::*;

use crate::{Degrees, Edges, Error, Fanout, Hop, Sampler};

/// The picks of one relation, for only those nodes of a frontier that have neighbours in it.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedEdges {
    /// Their positions in the frontier, ascending.
    pub positions: Vec<u32>,
    /// A list for each of them. Of the degrees, there are only the [`stored`](Degrees::stored) ones.
    pub edges: Edges,
}

impl Default for ListedEdges {
    fn default() -> Self {
        let degrees = Some(Degrees { without_loops: Vec::new(), stored: Vec::new() });
        Self { positions: Vec::new(), edges: Edges { degrees, ..Edges::none_into(0) } }
    }
}

impl ListedEdges {
    /// Adds the `picks` of the node at `position`, which has `degree` neighbours.
    pub fn push(&mut self, position: u32, degree: u32, picks: &[u32]) {
        let Edges { offsets, sources, degrees, .. } = &mut self.edges;
        self.positions.push(position);
        sources.extend_from_slice(picks);
        offsets.push(sources.len() as u32);
        degrees.iter_mut().for_each(|degrees| degrees.stored.push(degree));
    }

    /// The number of neighbours that each list was picked from.
    pub fn degrees(&self) -> &[u32] {
        self.edges.degrees.as_ref().map_or(&[], |degrees| &degrees.stored)
    }
}

/// A node of a frontier that has neighbours in some relation.
#[derive(Clone, Copy)]
struct Listed {
    position: u32,
    degree: u32,
}

/// Per relation, the nodes of `frontiers` that have neighbours to be picked.
fn find_lists(
    graph: &Graph<'_>,
    hops: &[Hop<'_>],
    frontiers: &[Vec<u32>],
) -> Result<Vec<Vec<Listed>>, Error> {
    let mut found = vec![Vec::new(); hops.len()];
    for (node_type, frontier) in frontiers.iter().enumerate().filter(|it| !it.1.is_empty()) {
        let incoming = graph.incoming(node_type, |it| hops[it].fanout != Fanout::AtMost(0));
        for (position, &node) in (0..).zip(frontier) {
            incoming.for_each_list(node, |list| {
                found[list.relation].push(Listed { position, degree: list.sources.len() as u32 });
            })?;
        }
    }
    Ok(found)
}

/// What [`Sampler::expand_listed`] does, unless a sampler has its own way.
pub(crate) fn expand(
    sampler: &(impl Sampler + ?Sized),
    graph: &Graph<'_>,
    hops: &[Hop<'_>],
    frontiers: &[Vec<u32>],
) -> Result<Vec<ListedEdges>, Error> {
    // Most relations are too little work for a task of their own.
    const RELATIONS_PER_TASK: usize = 64;
    let expand_one = |(hop, listed): (&Hop<'_>, Vec<Listed>)| {
        if listed.is_empty() {
            return Ok(ListedEdges::default());
        }
        let frontier = &frontiers[hop.relation.destination];
        let nodes: Vec<_> = listed.iter().map(|it| frontier[it.position as usize]).collect();
        let stored = listed.iter().map(|it| it.degree).collect();
        let degrees = Some(Degrees { without_loops: Vec::new(), stored });
        let edges = Edges { degrees, ..sampler.expand(hop, &nodes)? };
        Ok(ListedEdges { positions: listed.iter().map(|it| it.position).collect(), edges })
    };
    let found = find_lists(graph, hops, frontiers)?;
    if found.iter().all(Vec::is_empty) {
        return Ok(vec![ListedEdges::default(); hops.len()]);
    }
    hops.par_iter().zip(found).with_min_len(RELATIONS_PER_TASK).map(expand_one).collect()
}
