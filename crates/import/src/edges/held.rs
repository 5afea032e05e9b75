//! A relation whose edges are few and in memory, sorted there without any scratch file.

use graphmill_base::Result;
use graphmill_dataset::CscWriter;

use super::{Rules, Tally};

/// In the order that a relation is written in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    destination: u32,
    source: u32,
    /// Whether it is only the reverse of one that was given.
    is_mirror: bool,
}

/// Appends `edges`, each a source and one of that many `destinations`, to `relation`.
pub(crate) fn write_held(
    edges: impl Iterator<Item = [u32; 2]>,
    rules: Rules,
    destinations: u32,
    relation: &mut CscWriter,
) -> Result<Tally> {
    let mut sorted = Vec::new();
    for [source, destination] in edges {
        sorted.push(Edge { destination, source, is_mirror: false });
        if rules.symmetric && source != destination {
            sorted.push(Edge { destination: source, source: destination, is_mirror: true });
        }
    }
    sorted.sort_unstable();

    let mut tally = Tally::default();
    let mut sources = Vec::new();
    for list in sorted.chunk_by(|a, b| a.destination == b.destination) {
        sources.clear();
        for same in list.chunk_by(|a, b| a.source == b.source) {
            let mirrored = same.iter().filter(|edge| edge.is_mirror).count() as u64;
            let copies = tally.copies(rules, same.len() as u64 - mirrored, mirrored);
            sources.extend(std::iter::repeat_n(same[0].source, copies as usize));
        }
        relation.skip_to(list[0].destination)?;
        relation.extend(&sources)?;
    }
    relation.skip_to(destinations)?;
    Ok(tally)
}
