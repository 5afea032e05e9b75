//! The picks of a graph with merged lists, on their way between ranks.
//!
//! They go node by node, so that a reply says nothing of the relations in which a node has no edge.
//! A node's words are, for each of its lists, a [`HEAD`] and then the picks.

use graphmill_sample::{Edges, Error, Hop, ListedEdges, MAX_EDGES};

/// The relation, the node's degree in it, and the number of picks.
const HEAD: usize = 3;

/// The words of each of that many `nodes` of one type, as the sources of its list.
pub(crate) fn encode(
    hops: &[Hop<'_>],
    picked: &[ListedEdges],
    node_type: usize,
    nodes: usize,
) -> Result<Edges, Error> {
    let own = hops.iter().zip(picked).filter(|(hop, _)| hop.relation.destination == node_type);
    let mut starts = vec![0; nodes + 1];
    for (_, listed) in own.clone() {
        for (list, &position) in listed.positions.iter().enumerate() {
            starts[position as usize + 1] += HEAD + listed.edges.of(list).len();
        }
    }
    (0..nodes).for_each(|node| starts[node + 1] += starts[node]);
    if starts[nodes] as u64 > MAX_EDGES {
        return Err(Error::TooManyEdges);
    }

    let offsets = starts.iter().map(|&start| start as u32).collect();
    let mut words = vec![0; starts[nodes]];
    for (hop, listed) in own {
        for (list, &position) in listed.positions.iter().enumerate() {
            let picks = listed.edges.of(list);
            let head = [hop.relation_id as u32, listed.degrees()[list], picks.len() as u32];
            let next = &mut starts[position as usize];
            words[*next..][..HEAD].copy_from_slice(&head);
            words[*next + HEAD..][..picks.len()].copy_from_slice(picks);
            *next += HEAD + picks.len();
        }
    }
    Ok(Edges::new(offsets, words))
}

/// Adds the lists in the words of a frontier to `picked`, which has an entry per relation.
pub(crate) fn decode(words: &Edges, picked: &mut [ListedEdges]) {
    for position in 0..words.offsets.len() - 1 {
        let mut unread = words.of(position);
        while let Some((&[relation, degree, count], rest)) = unread.split_first_chunk::<HEAD>() {
            let (picks, later) = rest.split_at(count as usize);
            picked[relation as usize].push(position as u32, degree, picks);
            unread = later;
        }
    }
}
