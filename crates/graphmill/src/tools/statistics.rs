//! What only a pass over all edges and labels can tell of a data set.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmill_base::{Error, Monitor};
use graphmill_dataset::{Dataset, Examples, Marks, Parts, Receivers, Relation};
use rayon::prelude::*;
use serde::Serialize;

use crate::Result;
use crate::data::Data;
use crate::runtime::Context;
use crate::task::{LabelCensus, TargetStatistics, degree_band, single_classes};

/// Progress is reported, and the stop flag read, after this many nodes.
const CHUNK: usize = 1 << 16;

/// The shape of a graph and of its labels. Lists are in the order of those of [`crate::Info`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// Per node type, the nodes with no edge in either direction, in any relation.
    pub isolated: Vec<u64>,
    /// Each relation.
    pub relations: Vec<RelationStatistics>,
    /// Each class's name and nodes; of a multi-label task, each label's name and positives.
    pub class_counts: Vec<(String, u64)>,
    /// Each target of a regression.
    pub targets: Vec<TargetStatistics>,
    /// The nodes of the labelled type that have no label; `None` if no type is labelled.
    pub unlabelled: Option<u64>,
}

/// The edges of one relation. Degrees are in-degrees, over all nodes of the destination type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RelationStatistics {
    /// The nodes of degree 0, 1, 2 to 3, 4 to 7, and so on, as far as the largest.
    pub degree_histogram: Vec<u64>,
    /// The median degree; of two in the middle, the lower.
    pub median_degree: u64,
    /// The mean degree.
    pub mean_degree: f64,
    /// The largest degree.
    pub max_degree: u64,
    /// Edges from a node to itself.
    pub self_loops: u64,
    /// Edges beyond the first from one node to another, or to itself.
    pub repeated_edges: u64,
    /// Of the edges between two different labelled nodes, the share within a class. `None` if there
    /// are no such edges, and unless each node has one class.
    pub homophily: Option<f64>,
    /// What that would be if the ends of those edges were paired at random.
    pub chance_homophily: Option<f64>,
}

/// Reads all edges and labels of `data`, importing it first if it is not a data set. Parts are
/// refused, since they need not all be here.
pub fn statistics(context: &Context, data: &Path) -> Result<Statistics> {
    if Parts::is_at(data) {
        return Err(
            Error::invalid(data, "these are parts; statistics need the whole data set").into()
        );
    }
    let dataset = Data::open(context, data)?.dataset;
    context.monitored(|monitor| {
        // The labels come first, since the edges' pass relies on their being in range.
        let census =
            dataset.task().map(|task| LabelCensus::take(&dataset, task, monitor)).transpose()?;
        let types = dataset.node_types();
        let linked: Vec<_> = types.iter().map(|it| Marks::new(it.count, &[])).collect();
        let receivers = dataset.receivers()?;
        let relations = (dataset.graph().relations.iter().enumerate())
            .map(|(id, relation)| scan(&dataset, (id, relation), &receivers[id], &linked, monitor))
            .collect::<Result<_>>()?;
        let mut isolated = Vec::new();
        for (nodes, linked) in types.iter().zip(linked) {
            isolated.push(u64::from(nodes.count) - linked.into_set().nodes().len() as u64);
        }
        let unlabelled = census.as_ref().map(|it| it.unlabelled);
        let (class_counts, targets) = census.map(|it| (it.classes, it.targets)).unwrap_or_default();
        Ok(Statistics { isolated, relations, class_counts, targets, unlabelled })
    })
}

fn scan(
    dataset: &Dataset,
    (id, relation): (usize, &Relation<'_>),
    receivers: &Receivers,
    linked: &[Marks],
    monitor: Monitor<'_>,
) -> Result<RelationStatistics> {
    let Relation { source, destination, lists, .. } = *relation;
    let [sources, destinations] = [source, destination].map(|it| dataset.node_types()[it].count);
    let task = dataset.task().filter(|task| matches!(task.examples, Examples::Nodes));
    let task = task.filter(|task| [source, destination] == [task.node_type; 2]);
    let (labels, classes) =
        task.and_then(|task| Some((single_classes(task)?, task.classes))).unwrap_or_default();
    let class_of = |node: u32| usize::try_from(*labels.get(node as usize)?).ok();
    let is_sound = |list: &&[u32]| list.is_sorted() && list.last().is_none_or(|&it| it < sources);
    let (stage, done) = (format!("reading {}", dataset.triplet(id)), AtomicU64::new(0));
    let empty = || Tally { ends: vec![[0; 2]; classes], ..Tally::default() };
    // `None` stands for damage. Naming it reads the whole relation, so that is done once, below.
    let add_chunk = |mut tally: Tally, first: u32| -> Result<Tally, Option<Error>> {
        let mut edges = 0;
        for node in (first..receivers.count()).take(CHUNK).map(|place| receivers.node(place)) {
            let list = lists.neighbors(node).filter(is_sound).ok_or(None)?;
            if !list.is_empty() {
                linked[destination].set(node);
            }
            *tally.degrees.entry(list.len() as u64).or_default() += 1;
            tally.repeated += list.windows(2).filter(|it| it[0] == it[1]).count() as u64;
            let own_class = class_of(node);
            for &neighbor in list {
                linked[source].set(neighbor);
                if source == destination && neighbor == node {
                    tally.self_loops += 1;
                } else if let Some((from, to)) = class_of(neighbor).zip(own_class) {
                    tally.alike += u64::from(from == to);
                    tally.ends[from][0] += 1;
                    tally.ends[to][1] += 1;
                }
            }
            edges += list.len() as u64;
        }
        monitor.advance(&stage, done.fetch_add(edges, Relaxed) + edges, lists.edge_count())?;
        Ok(tally)
    };
    let chunks = (0..receivers.count()).into_par_iter().step_by(CHUNK);
    let tally = chunks.try_fold(empty, add_chunk).try_reduce(empty, |a, b| Ok(a.merged(b)));
    let mut tally = tally.map_err(|error| error.unwrap_or_else(|| dataset.damaged_relation(id)))?;
    if let others @ 1.. = destinations - receivers.count() {
        *tally.degrees.entry(0).or_default() += u64::from(others);
    }
    Ok(tally.summary())
}

/// Counts over some of a relation's neighbour lists.
#[derive(Default)]
struct Tally {
    /// Nodes per degree. E edges allow only about sqrt(2E) different degrees.
    degrees: BTreeMap<u64, u64>,
    self_loops: u64,
    repeated: u64,
    /// Of the edges that count for homophily: those within a class, and per class, those that leave
    /// it and those that enter it.
    alike: u64,
    ends: Vec<[u64; 2]>,
}

impl Tally {
    fn merged(mut self, other: Self) -> Self {
        for (degree, nodes) in other.degrees {
            *self.degrees.entry(degree).or_default() += nodes;
        }
        for (ends, [leaving, entering]) in self.ends.iter_mut().zip(other.ends) {
            *ends = [ends[0] + leaving, ends[1] + entering];
        }
        self.self_loops += other.self_loops;
        self.repeated += other.repeated;
        self.alike += other.alike;
        self
    }

    fn summary(&self) -> RelationStatistics {
        let nodes: u64 = self.degrees.values().sum();
        let (mut degree_histogram, mut median_degree) = (Vec::new(), 0);
        let (mut lower_nodes, mut edges) = (0, 0);
        for (&degree, &count) in &self.degrees {
            degree_histogram.resize(degree_band(degree) + 1, 0);
            degree_histogram[degree_band(degree)] += count;
            if 2 * lower_nodes < nodes {
                median_degree = degree;
            }
            (lower_nodes, edges) = (lower_nodes + count, edges + degree * count);
        }
        let pairs = self.ends.iter().map(|it| it[0]).sum::<u64>() as f64;
        let by_chance: f64 = self.ends.iter().map(|it| it[0] as f64 * it[1] as f64).sum();
        RelationStatistics {
            degree_histogram,
            median_degree,
            mean_degree: edges as f64 / nodes.max(1) as f64,
            max_degree: self.degrees.last_key_value().map_or(0, |(&degree, _)| degree),
            self_loops: self.self_loops,
            repeated_edges: self.repeated,
            homophily: (pairs > 0.0).then(|| self.alike as f64 / pairs),
            chance_homophily: (pairs > 0.0).then(|| by_chance / (pairs * pairs)),
        }
    }
}
