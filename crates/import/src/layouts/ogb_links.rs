//! The link property sets of the Open Graph Benchmark. `raw/` is laid out as for nodes and has the
//! training edges alone, so of the split only the validation and test pairs are read.

use std::collections::HashMap;
use std::path::Path;

use graphmill_dataset::{Pair, Split};

use super::ogb_facts::LinkFacts;
use super::ogb_files::{find, require};
use super::ogb_held_out::HeldOut;
use super::ogb_task::choose_split;
use super::{ogb, subfolders};
use crate::builder::{Builder, Triplet};
use crate::files::{Numbers, TorchFile};
use crate::links::{self, Links, Reverse, StagedGraph, StoredGraph, Target};
use crate::{Error, Result, invalid};

/// In a knowledge graph, the number of each edge's relation.
const RELATION_FILE: &str = "edge_reltype";
const ALL_SPLITS_FILE: &str = "split_dict.pt";
const MAX_RELATIONS: i64 = 1 << 16;

/// Whether the folder of OGB's at `root` has a task on links.
pub(super) fn is_at(root: &Path) -> bool {
    let raw = root.join("raw");
    let has_labels = find(&raw, "node-label").is_some()
        || ["node-label", "node-label.npz"].iter().any(|name| raw.join(name).exists());
    let splits = root.join("split");
    let has_pickles = |name: &String| {
        ["valid.pt", ALL_SPLITS_FILE].iter().any(|file| splits.join(name).join(file).exists())
    };
    LinkFacts::of(root).is_some() || (!has_labels && subfolders(&splits).iter().any(has_pickles))
}

/// The training edges, and the relations that they are of.
struct Training {
    triplets: Vec<Triplet>,
    /// By OGB's number of a relation, its place among the triplets. A plain graph has no numbers.
    places: Option<HashMap<i64, u32>>,
    pairs: Vec<Pair>,
}

pub(super) fn read(root: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let source = "a link set of OGB";
    links::refuse_for_given_split(&builder.options, source)?;
    builder.options.refuse(&["--task-name"], source)?;
    let facts = LinkFacts::of(root);
    let is_undirected = builder.options.undirected != Some(false);
    if let Some(LinkFacts { name, metric, adds_inverse_edges, .. }) = facts {
        if *adds_inverse_edges && !is_undirected {
            let problem =
                format!("--directed: {name} is undirected, and OGB stores each edge once");
            return Err(Error::Usage(problem));
        }
        builder.notes.push(format!("this is {name}: OGB scores it by {metric}"));
    }
    let split_folder = choose_split(root, facts.map(|it| it.split), builder)?.ok_or_else(|| {
        invalid(root.join("split"), "there is no split, and OGB's layout needs one")
    })?;

    let Training { triplets, places, pairs } = read_training(root, builder)?;
    builder.options.undirected = Some(is_undirected);
    let reverse = match places {
        _ if !is_undirected => Reverse::Nothing,
        Some(_) => Reverse::Added,
        None => Reverse::Itself,
    };
    let mut links = Links { metric: facts.map(|it| it.metric.into()), ..Links::default() };
    for triplet in triplets {
        let triplet = builder.declare(triplet, root)?;
        links.targets.push(Target { triplet, reverse: reverse.clone() });
    }

    let memory = builder.budget().spare(size_of_val(&pairs[..]) as u64, "reading the split")?;
    links.splits[Split::Train as usize].pairs = pairs;
    let all_splits = split_folder.join(ALL_SPLITS_FILE);
    for split in [Split::Valid, Split::Test] {
        let has_all = all_splits.exists();
        let path =
            if has_all { all_splits.clone() } else { split_folder.join(format!("{split}.pt")) };
        let file = TorchFile::open_large(&path, memory)?;
        let arrays = if has_all { file.get(file.root(), split.name())? } else { file.root() };
        let held_out = HeldOut {
            file: &file,
            arrays,
            targets: &links.targets,
            places: places.as_ref(),
            builder,
        };
        links.splits[split as usize] = held_out.read(split)?;
    }
    links.store(builder)
}

/// Gives `builder` the nodes, and returns the edges.
fn read_training(root: &Path, builder: &mut Builder<'_>) -> Result<Training> {
    let staged = StagedGraph::read(builder, |builder| {
        builder.options.undirected = Some(false);
        ogb::read(root, builder)
    })?;
    let raw = root.join("raw");
    if let Some(numbers) = find(&raw, RELATION_FILE) {
        return read_triples(&raw, &numbers, builder);
    }
    let dataset = staged.writer.preview()?;
    let stored = StoredGraph::new(&dataset, builder.monitor());
    let relations: Vec<_> = (0..stored.graph.relations.len()).collect();
    let is_typed = find(&raw, "num-node-dict").is_some();
    Ok(Training {
        triplets: relations.iter().map(|&relation| links::triplet_of(&stored, relation)).collect(),
        places: is_typed.then(|| places_of_typed(&raw, builder)).transpose()?,
        pairs: links::edges_as_pairs(&stored, &relations, builder)?,
    })
}

fn read_relation_numbers(path: &Path, builder: &Builder<'_>) -> Result<Vec<u32>> {
    let mut numbers = Vec::new();
    Numbers::text(path)?.read::<i64>(builder.monitor(), "reading relations", |chunk| {
        chunk.expect_width(1, "the number of a relation")?;
        for (at, &number) in chunk.values.iter().enumerate() {
            if !(0..MAX_RELATIONS).contains(&number) {
                return Err(chunk.error(at, format!("{number} is not the number of a relation")));
            }
            numbers.push(number as u32);
        }
        let bytes = numbers.len() * (size_of::<u32>() + size_of::<Pair>());
        builder.budget().spare(bytes as u64, "holding the edges").map(drop)
    })?;
    Ok(numbers)
}

/// Each relation of a typed graph has a folder, in which all edges have its number.
fn places_of_typed(raw: &Path, builder: &Builder<'_>) -> Result<HashMap<i64, u32>> {
    let mut places = HashMap::new();
    for (place, (folder, _)) in (0..).zip(ogb::relations(raw)?) {
        let path = require(&folder, RELATION_FILE)?;
        let mut numbers = read_relation_numbers(&path, builder)?;
        numbers.dedup();
        let is_its_own = match numbers[..] {
            [] => true,
            [number] => places.insert(number.into(), place).is_none(),
            _ => false,
        };
        if !is_its_own {
            return Err(invalid(path, "expected one number, which no other relation has"));
        }
    }
    Ok(places)
}

/// A knowledge graph of one node type, whose relations are named by the `numbers` of its edges.
fn read_triples(raw: &Path, numbers: &Path, builder: &Builder<'_>) -> Result<Training> {
    let relations = read_relation_numbers(numbers, builder)?;
    let mut pairs = Vec::with_capacity(relations.len());
    let edges = Numbers::text(&require(raw, "edge")?)?;
    let rows =
        edges.read_edges([builder.count(0); 2], builder.monitor(), |source, destination| {
            let relation = relations.get(pairs.len());
            pairs.extend(relation.map(|&relation| Pair { relation, source, destination }));
            Ok(())
        })?;
    if rows != relations.len() as u64 {
        return Err(invalid(numbers, format!("{} rows for {rows} edges", relations.len())));
    }
    let count = relations.iter().max().map_or(0, |last| last + 1);
    let triplet = |number: u32| Triplet { source: 0, name: number.to_string(), destination: 0 };
    Ok(Training {
        triplets: (0..count).map(triplet).collect(),
        places: Some((0..count).map(|number| (number.into(), number)).collect()),
        pairs,
    })
}
