//! Tasks on links: splitting pairs, and storing a graph that holds only those for training.
//!
//! A reader that knows the split of each pair fills in [`Links`]. Any other source is read as a
//! plain graph by [`of_graph`], whose edges are then split as they stream past.

mod given;
mod leaks;
mod lots;
mod reverses;
mod splitting;
mod staging;
mod store;
mod stored;

pub(crate) use self::given::{edges_as_pairs, refuse_for_given_split, store_without_held_out};
pub(crate) use self::leaks::leak_warning;
pub(crate) use self::lots::Lots;
pub(crate) use self::reverses::StoredGraph;
pub(crate) use self::splitting::{Mention, Mentions, PairSplits, carve_validation, draw};
pub(crate) use self::staging::{StagedGraph, of_dataset, of_graph, settle_staged_direction};
pub(crate) use self::store::{LinkSplit, Links, Reverse, Target, in_one_direction};
pub(crate) use self::stored::triplet_of;

/// Names for a message: all of a few, or the first of many and a count of the rest.
pub(crate) fn abridged(names: &[String]) -> String {
    const SHOWN: usize = 8;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
