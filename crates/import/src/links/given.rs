//! For sources that list their held-out pairs themselves, beside a graph.

use std::collections::HashSet;

use graphmill_dataset::{Pair, Split, TargetRelation};

use super::reverses::{StoredGraph, distinct};
use super::store::{Links, Reverse, Target};
use super::stored::{Plan, Role, copy, note_left_out, triplet_of};
use crate::builder::Builder;
use crate::options::DATA_FLAGS;
use crate::{Error, ImportOptions, Result, TaskType};

/// Refuses the options that cannot take effect on the task on links that `source` has.
pub(crate) fn refuse_for_given_split(options: &ImportOptions, source: &str) -> Result<()> {
    if let Some(task) = options.task.filter(|&task| task != TaskType::Link) {
        return Err(Error::Usage(format!("--task {task}: the task of {source} is on links")));
    }
    options.refuse(&DATA_FLAGS, "a task on the links of a source that is not tables")?;
    let flags = ["--label", "--target", "--split-ratio", "--split-by", "--seed"];
    options.refuse(&flags, &format!("{source}, which lists its held-out pairs itself"))
}

/// Each edge of `relations` once. A pair's relation is its place among those.
pub(crate) fn edges_as_pairs(
    stored: &StoredGraph<'_>,
    relations: &[usize],
    builder: &Builder<'_>,
) -> Result<Vec<Pair>> {
    let edges: u64 = relations.iter().map(|&relation| stored.dataset.edge_count(relation)).sum();
    builder.budget().spare(edges * size_of::<Pair>() as u64, "holding the edges")?;
    let mut pairs = Vec::with_capacity(edges as usize);
    for (relation, &number) in (0..).zip(relations) {
        stored.for_each_list(number, "listing pairs", |destination, sources| {
            pairs.extend(distinct(sources).map(|source| Pair { relation, source, destination }));
            Ok(())
        })?;
    }
    Ok(pairs)
}

/// Stores `links`, which has its splits but no targets yet, as a task on `relations` of a graph that
/// may still have the held-out pairs. All its other edges of those relations are for training.
pub(crate) fn store_without_held_out(
    stored: &StoredGraph<'_>,
    relations: &[usize],
    mut links: Links,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let plan = Plan::new(stored, relations)?;
    let target = |target: &TargetRelation| Target {
        triplet: triplet_of(stored, target.relation),
        reverse: match target.reverse {
            None => Reverse::Nothing,
            Some(_) if target.is_symmetric() => Reverse::Itself,
            Some(other) => Reverse::Declared(triplet_of(stored, other)),
        },
    };
    links.targets = plan.targets.iter().map(target).collect();
    drop_repeated_held_out(&mut links, builder);

    let mut train = edges_as_pairs(stored, relations, builder)?;
    train.append(&mut links.splits[Split::Train as usize].pairs);
    let held_out = links.splits.iter().flat_map(|split| &split.pairs);
    let mut held_out: Vec<_> = held_out.map(|&pair| links.as_stored(pair)).collect();
    held_out.sort_unstable();
    let before = train.len();
    train.retain(|&pair| held_out.binary_search(&links.as_stored(pair)).is_err());
    if train.len() < before {
        let removed = before - train.len();
        builder.notes.push(format!("{removed} edges are held-out pairs, and leave the graph"));
    }
    links.splits[Split::Train as usize].pairs = train;
    links.store(builder)?;

    for (relation, role) in plan.roles.into_iter().enumerate() {
        match role {
            Role::Messages => drop(copy(stored, relation, builder)?),
            Role::LeftOut => note_left_out(stored, relation, builder),
            Role::Target(_) | Role::ReverseOf(_) => {}
        }
    }
    Ok(())
}

/// Keeps the first mention of each held-out pair. One with negatives of its own is a question of
/// its own, and stays.
fn drop_repeated_held_out(links: &mut Links, builder: &mut Builder<'_>) {
    let mut seen = HashSet::new();
    let mut repeats = 0;
    for split in [Split::Valid, Split::Test] {
        let own = &mut links.splits[split as usize];
        let must_stay = own.wrong_sources.is_some() || own.wrong_destinations.is_some();
        let mut pairs = std::mem::take(&mut own.pairs);
        let before = pairs.len();
        pairs.retain(|&pair| seen.insert(links.as_stored(pair)) || must_stay);
        repeats += before - pairs.len();
        links.splits[split as usize].pairs = pairs;
    }
    if repeats > 0 {
        builder.notes.push(format!("{repeats} held-out pairs repeat another, and count once"));
    }
}
