//! From the table of edges that are to be predicted to a task on links.

use std::collections::HashMap;
use std::path::Path;

use graphmill_dataset::{Dataset, End, Pair, Split};
use xxhash_rust::xxh3::xxh3_64;

use super::edges::EdgeRows;
use super::ids::IdTable;
use super::negatives;
use super::nodes::Nodes;
use super::target_rows::{Order, TargetRows};
use crate::Result;
use crate::builder::{Builder, Triplet};
use crate::links::{self, LinkSplit, Links, Lots, Mentions, PairSplits, Reverse, Target};

/// Reads the table of `rows`, and splits its pairs. `asks_symmetry` says whether the user has asked
/// for an undirected graph, where that would otherwise only be the default.
pub(super) fn read(
    mut rows: EdgeRows<'_>,
    asks_symmetry: bool,
    nodes: &mut [Nodes<'_>],
    builder: &mut Builder<'_>,
) -> Result<Links> {
    let [source, destination] = rows.types;
    // Triples such as (a, parent of, b) mean something else the other way round.
    let may_be_symmetric = rows.spec.relation.is_none() || asks_symmetry;
    let reverse = match builder.is_undirected() {
        false => Reverse::Nothing,
        true if source == destination && may_be_symmetric => Reverse::Itself,
        true => Reverse::Added,
    };
    let is_symmetric = reverse == Reverse::Itself;
    let TargetRows { mut mentions, order, outside, mut names, has_own_relations } =
        TargetRows::read(&mut rows, nodes, builder)?;
    rows.report(builder);
    if is_symmetric {
        mentions.iter_mut().for_each(|row| row.pair = links::in_one_direction(row.pair));
    }
    let row_count = mentions.len();
    let mentions = Mentions::of(mentions);
    note_unused_rows(outside, row_count - mentions.len(), is_symmetric, builder);

    let ids = rows.types.map(|node_type| &nodes[node_type].ids);
    let table = PairTable { ids, types: rows.types, names: &names, is_symmetric };
    let mut splits = table.split(mentions, order, builder)?;
    if has_own_relations {
        drop_relations_of_test_alone(&mut names, &mut splits, builder);
    }

    let target = |name: &String| Target {
        triplet: Triplet { source, name: name.clone(), destination },
        reverse: reverse.clone(),
    };
    let mut links = Links {
        targets: names.iter().map(target).collect(),
        columns: Some(rows.end_names()),
        metric: None,
        splits: splits.map(|pairs| LinkSplit { pairs, ..LinkSplit::default() }),
    };
    negatives::read(&rows, &mut links, nodes, builder)?;
    Ok(links)
}

/// Writes `links`, once the builder has the node types.
pub(super) fn store(links: Links, origin: &Path, builder: &mut Builder<'_>) -> Result<()> {
    for target in &links.targets {
        builder.declare(target.triplet.clone(), origin)?;
    }
    links.store(builder)
}

fn note_unused_rows(outside: u64, repeats: usize, is_symmetric: bool, builder: &mut Builder<'_>) {
    if outside > 0 {
        builder.notes.push(format!("{outside} rows are in no split, and are left out"));
    }
    if repeats > 0 {
        let verb = if is_symmetric { "repeat or reverse" } else { "repeat" };
        builder.notes.push(format!("{repeats} rows {verb} another row's pair, which counts once"));
    }
}

/// What the numbers in a table's pairs stand for.
struct PairTable<'a> {
    /// Of the sources and of the destinations, as are the node types.
    ids: [&'a IdTable; 2],
    types: [usize; 2],
    names: &'a [String],
    is_symmetric: bool,
}

impl PairTable<'_> {
    fn split(
        &self,
        mentions: Mentions,
        order: Order,
        builder: &mut Builder<'_>,
    ) -> Result<PairSplits> {
        let lots: Vec<_> = self
            .names
            .iter()
            .map(|it| Lots::new(&builder.options, it, self.is_symmetric))
            .collect();
        let hash = |end: End, node: u32| xxh3_64(self.ids[end as usize].id(node).as_bytes());
        let lot = |pair: Pair| {
            let source = hash(End::Source, pair.source);
            lots[pair.relation as usize].of(source, hash(End::Destination, pair.destination))
        };
        let asks_draw = builder.options.makes_split() || builder.options.seed.is_some();
        let earlier = builder.job.like.filter(|it| it.links().is_some() && !asks_draw);
        match (order, earlier) {
            (Order::Timed(..), _) => mentions.split_in_time(builder),
            (Order::Drawn, None) => Ok(links::draw(&mentions.into_pairs(), lot, builder)),
            (Order::Drawn, Some(earlier)) => {
                let note = "pairs of the earlier data set keep their split, and new ones are for \
                            training (--split-ratio 1,0,0 holds none out)";
                builder.notes.push(note.into());
                self.split_as_earlier(mentions.into_pairs(), earlier)
            }
            (Order::Named(_), _) => {
                let mut splits = mentions.split_as_named(builder);
                if splits[Split::Valid as usize].is_empty() {
                    let counts = self.ids.map(IdTable::len);
                    let is_one_type = self.types[0] == self.types[1];
                    links::carve_validation(&mut splits, counts, is_one_type, lot, builder);
                } else {
                    builder
                        .options
                        .refuse(&["--seed"], "a stored split; --split-ratio draws one")?;
                }
                Ok(splits)
            }
        }
    }

    /// Holds out what `earlier` held out, lest its models be tested on what they were trained on.
    fn split_as_earlier(&self, pairs: Vec<Pair>, earlier: &Dataset) -> Result<PairSplits> {
        let mut held_out = HashMap::new();
        let graph = earlier.graph();
        let numbers: HashMap<_, _> = self.names.iter().map(String::as_str).zip(0..).collect();
        let task = earlier.links().expect("the earlier task is on links");
        for split in [Split::Valid, Split::Test] {
            for old in task.pairs(split).iter() {
                let old = old?;
                let target = &task.relations[old.relation as usize];
                let find = |end: End, node_type: usize, node: u32| -> Result<_> {
                    let id = earlier.node_types()[node_type].ids.get(node)?;
                    Ok(self.ids[end as usize].node(&id.to_string()))
                };
                let source = find(End::Source, target.source, old.source)?;
                let destination = find(End::Destination, target.destination, old.destination)?;
                let relation = numbers.get(graph.relations[target.relation].name).copied();
                if let (Some(relation), Some(source), Some(destination)) =
                    (relation, source, destination)
                {
                    let pair = Pair { relation, source, destination };
                    let pair = if self.is_symmetric { links::in_one_direction(pair) } else { pair };
                    held_out.insert(pair, split);
                }
            }
        }
        let mut splits = PairSplits::default();
        for pair in pairs {
            splits[*held_out.get(&pair).unwrap_or(&Split::Train) as usize].push(pair);
        }
        Ok(splits)
    }
}

/// Nothing can be learned about a relation that only test rows have, and keeping it would let
/// those rows change the shape of the model.
fn drop_relations_of_test_alone(
    names: &mut Vec<String>,
    splits: &mut PairSplits,
    builder: &mut Builder<'_>,
) {
    let mut is_kept = vec![false; names.len()];
    for pair in splits[..Split::Test as usize].iter().flatten() {
        is_kept[pair.relation as usize] = true;
    }
    let mut new_numbers = Vec::new();
    let mut dropped = Vec::new();
    for (name, &is_kept) in std::mem::take(names).into_iter().zip(&is_kept) {
        new_numbers.push(names.len() as u32);
        if is_kept { names.push(name) } else { dropped.push(name) }
    }
    let test = &mut splits[Split::Test as usize];
    let before = test.len();
    test.retain(|pair| is_kept[pair.relation as usize]);
    if test.len() < before {
        builder.notes.push(format!(
            "{} test pairs are left out, since no other split has their relation: {}",
            before - test.len(),
            links::abridged(&dropped)
        ));
    }
    for pair in splits.iter_mut().flatten() {
        pair.relation = new_numbers[pair.relation as usize];
    }
}
