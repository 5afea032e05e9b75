//! GraphBolt's tasks on links. A set has `seeds`, which are pairs. Its `labels` tell edges from
//! negatives, and its `indexes` say which edge each negative is ranked against.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use graphmill_dataset::{ArrayEntry, End, Pair, Split};

use super::Layout;
use super::graphbolt::{self, Entry, Set, Task};
use crate::builder::Builder;
use crate::links::{self, LinkSplit, Links, StagedGraph, StoredGraph};
use crate::{Result, invalid};

/// A row while the list of them grows, and then its place among the edges or the negatives.
const BYTES_PER_ROW: u64 = 64;

/// One row of a set.
#[derive(Clone, Copy)]
struct Seed {
    pair: Pair,
    is_edge: bool,
    /// What it shares with the rows that it is ranked among.
    index: Option<u32>,
}

struct Reader<'a> {
    root: &'a Path,
    metadata: PathBuf,
    stored: &'a StoredGraph<'a>,
    /// The numbers in that graph of the relations that the sets are of.
    relations: Vec<usize>,
}

pub(super) fn read(folder: &Path, builder: &mut Builder<'_>) -> Result<()> {
    let source = "a GraphBolt task on links";
    links::refuse_for_given_split(&builder.options, source)?;
    builder.options.refuse(&["--split-name"], source)?;
    let (root, metadata, path) = graphbolt::choose(folder)?;
    let task = metadata.task(&root, &builder.options)?.expect("the task is on links");
    builder.notes.extend(metadata.note_on_choice(task, &builder.options));
    let staged = StagedGraph::read(builder, |builder| {
        Layout::GraphBolt.read_as_it_is(folder, builder)?;
        links::settle_staged_direction(builder)
    })?;
    let dataset = staged.writer.preview()?;
    let stored = StoredGraph::new(&dataset, builder.monitor());
    let mut reader = Reader { root: &root, metadata: path, stored: &stored, relations: Vec::new() };
    let mut links = Links::default();
    for split in Split::ALL {
        let mut seeds = reader.seeds(task, split, builder)?;
        // Training draws its own negatives.
        seeds.retain(|seed| seed.is_edge || split != Split::Train);
        links.splits[split as usize] = with_negatives(&seeds, split, builder)?;
    }
    links::store_without_held_out(&stored, &reader.relations, links, builder)
}

impl Reader<'_> {
    /// The place of the relation of `set` among the targets, to which it is added if it is new.
    fn target(&mut self, set: &Set) -> Result<u32> {
        let relations = &self.stored.graph.relations;
        let found = match &set.r#type {
            Some(name) => (0..relations.len()).find(|&at| self.stored.dataset.triplet(at) == *name),
            None => (relations.len() == 1).then_some(0),
        };
        let relation = found.ok_or_else(|| {
            invalid(
                &self.metadata,
                "each set of pairs needs the 'type' of one of the graph's edges",
            )
        })?;
        if !self.relations.contains(&relation) {
            self.relations.push(relation);
        }
        Ok(self.relations.iter().position(|&it| it == relation).expect("it is there") as u32)
    }

    fn seeds(&mut self, task: &Task, split: Split, builder: &Builder<'_>) -> Result<Vec<Seed>> {
        let mut seeds = Vec::new();
        for set in task.sets(split) {
            let relation = self.target(set)?;
            if set.named(&["negative_srcs", "negative_dsts"]).is_some() {
                let problem = "negatives are read as 'labels' and 'indexes' beside the 'seeds', and \
                               not as 'negative_srcs' or 'negative_dsts'";
                return Err(invalid(&self.metadata, problem));
            }
            let pairs = set.named(&graphbolt::PAIR_NAMES);
            let pairs = pairs.ok_or_else(|| invalid(&self.metadata, "a set has no 'seeds'"))?;
            let pairs = pairs.open(self.root)?;
            let rows = pairs.rows().unwrap_or(0).saturating_add(seeds.len() as u64);
            builder.budget().spare(rows.saturating_mul(BYTES_PER_ROW), "holding the pairs")?;
            let counts =
                builder.ends(&links::triplet_of(self.stored, self.relations[relation as usize]));
            let first = seeds.len();
            pairs.read_edges(counts, builder.monitor(), |source, destination| {
                seeds.push(Seed {
                    pair: Pair { relation, source, destination },
                    is_edge: true,
                    index: None,
                });
                Ok(())
            })?;
            let own = &mut seeds[first..];
            if let Some(labels) = set.named(&["labels"]) {
                self.read_column(labels, own, builder, |seed, label| {
                    seed.is_edge = label == 1;
                    let is_flag = (0..=1).contains(&label);
                    is_flag.then_some(()).ok_or("1 or 0, as the label of a link is")
                })?;
            }
            if let Some(indexes) = set.named(&["indexes"]) {
                self.read_column(indexes, own, builder, |seed, index| {
                    seed.index = Some(u32::try_from(index).map_err(|_| "an index from 0 up")?);
                    Ok(())
                })?;
            }
        }
        Ok(seeds)
    }

    /// Gives `set` each of `seeds` with its value in `entry`. An error says what was expected.
    fn read_column(
        &self,
        entry: &Entry,
        seeds: &mut [Seed],
        builder: &Builder<'_>,
        set: impl Fn(&mut Seed, i64) -> Result<(), &'static str>,
    ) -> Result<()> {
        let table = entry.open(self.root)?;
        let path = table.path().to_owned();
        let count = seeds.len();
        let mut seeds = seeds.iter_mut();
        let rows = table.read::<i64>(builder.monitor(), "reading splits", |chunk| {
            chunk.expect_width(1, "one number")?;
            for ((at, &value), seed) in chunk.values.iter().enumerate().zip(&mut seeds) {
                set(seed, value)
                    .map_err(|wanted| chunk.error(at, format!("{value} is not {wanted}")))?;
            }
            Ok(())
        })?;
        if rows != count as u64 {
            return Err(invalid(path, format!("{rows} rows for {count} seeds")));
        }
        Ok(())
    }
}

/// The edges among `seeds`, with negatives of their own if each has as many, and else shared ones.
fn with_negatives(seeds: &[Seed], split: Split, builder: &mut Builder<'_>) -> Result<LinkSplit> {
    let edges: Vec<_> = seeds.iter().filter(|seed| seed.is_edge).copied().collect();
    let negatives = seeds.iter().filter(|seed| !seed.is_edge);
    let mut own =
        LinkSplit { pairs: edges.iter().map(|it| it.pair).collect(), ..LinkSplit::default() };
    if edges.len() == seeds.len() {
        return Ok(own);
    }
    let Some([sources, destinations]) = wrong_ends(&edges, negatives.clone()) else {
        if seeds[0].index.is_some() {
            builder.notes.push(format!(
                "the {split} pairs share their negatives, since 'indexes' does not give each pair \
                 as many that differ from it at one end"
            ));
        }
        own.negatives = Some(negatives.map(|seed| seed.pair).collect());
        return Ok(own);
    };
    let write = |end: End, rows: Vec<Vec<u32>>| -> Result<Option<ArrayEntry>> {
        if rows[0].is_empty() {
            return Ok(None);
        }
        let mut writer = builder.writer.link_wrong_ends(split, end)?;
        rows.iter().try_for_each(|row| writer.append(row))?;
        Ok(Some(writer.finish(Some(rows[0].len()))?))
    };
    own.wrong_sources = write(End::Source, sources)?;
    own.wrong_destinations = write(End::Destination, destinations)?;
    Ok(own)
}

/// By [`End`], a row of wrong nodes for each of `edges`, if the `negatives` make two such matrices.
fn wrong_ends<'a>(
    edges: &[Seed],
    negatives: impl Iterator<Item = &'a Seed>,
) -> Option<[Vec<Vec<u32>>; 2]> {
    let query = |seed: &Seed| Some((seed.pair.relation, seed.index?));
    let mut places = HashMap::new();
    for (place, edge) in edges.iter().enumerate() {
        if places.insert(query(edge)?, place).is_some() {
            return None;
        }
    }
    let mut sources = vec![Vec::new(); edges.len()];
    let mut destinations = vec![Vec::new(); edges.len()];
    for negative in negatives {
        let place = *places.get(&query(negative)?)?;
        let edge = edges[place].pair;
        if negative.pair.source == edge.source {
            destinations[place].push(negative.pair.destination);
        } else if negative.pair.destination == edge.destination {
            sources[place].push(negative.pair.source);
        } else {
            return None;
        }
    }
    let is_matrix = |rows: &[Vec<u32>]| rows.iter().all(|row| row.len() == rows[0].len());
    (is_matrix(&sources) && is_matrix(&destinations)).then_some([sources, destinations])
}
