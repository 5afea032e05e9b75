//! Averaging neighbours' features, a bounded number of nodes and edges at a time.

use std::ops::Range;

use graphmill_base::{Monitor, Result};
use graphmill_cluster::Owners;
use graphmill_dataset::npy::{Dtype, Element};
use graphmill_dataset::{ArrayEntry, ArrayWriter, CscBuf, Dataset, Graph};
use rayon::prelude::*;

use crate::Place;
use crate::derivation::{Derivation, Group, Scaled};

const VALUES_PER_ROUND: usize = 4 << 20;
/// The rows that are read from disk at once.
const GATHERED_BYTES: usize = 64 << 20;
/// The edges that are turned round in one pass over a relation.
const REVERSED_EDGES: u64 = 8 << 20;

pub(crate) struct Means<'a> {
    dataset: &'a Dataset,
    node_type: usize,
    groups: Vec<(&'a Group, &'a Scaled)>,
    width: usize,
    place: Place<'a>,
}

/// The neighbour lists of the nodes of one pass.
struct PassNeighbors<'a> {
    graph: Graph<'a>,
    first_node: u32,
    /// Per relation that leads away from those nodes, its edges turned round.
    reversed: Vec<Option<CscBuf>>,
}

/// The neighbours of the nodes of one round, in one group of relations.
struct RoundLists<'a> {
    /// Node after node.
    lists: Vec<&'a [u32]>,
    /// For each node, and for the end, the number of neighbours before it.
    starts: Vec<usize>,
}

impl PassNeighbors<'_> {
    /// The neighbours of `node`, which are of `neighbor_type`; or `None` if their list is damaged.
    fn of(&self, node: u32, relation: usize, neighbor_type: usize) -> Option<&[u32]> {
        let list = match &self.reversed[relation] {
            Some(lists) => lists.view().neighbors(node - self.first_node),
            None => self.graph.relations[relation].lists.neighbors(node),
        }?;
        let count = self.graph.node_counts[neighbor_type];
        list.iter().all(|&neighbor| neighbor < count).then_some(list)
    }
}

impl<'a> Means<'a> {
    pub fn new(
        plan: &'a Derivation,
        dataset: &'a Dataset,
        tables: &'a [Option<Scaled>],
        place: Place<'a>,
    ) -> Self {
        let with_table = |group: &'a Group| {
            (group, tables[group.node_type].as_ref().expect("derivations run in order"))
        };
        let groups: Vec<_> = plan.groups.iter().map(with_table).collect();
        Self { dataset, node_type: plan.node_type, groups, width: plan.width(tables), place }
    }

    /// The neighbours' type where they agree and are not rescaled, so that the means fit in it.
    pub fn dtype(&self) -> Dtype {
        let first = self.groups[0].1.table.dtype();
        let fits = |it: &Scaled| it.table.dtype() == first && it.scaling.is_none();
        if self.groups.iter().all(|group| fits(group.1)) { first } else { Dtype::F32 }
    }

    /// The nodes that this rank holds. Below, a node is known by its position among them.
    pub fn count(&self) -> u32 {
        let held = self.dataset.part().map(|it| it.held(self.node_type).nodes().len() as u32);
        held.unwrap_or(self.dataset.node_types()[self.node_type].count)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.count()) * (self.width * self.dtype().size()) as u64
    }

    fn reversed_relations(&self) -> impl Iterator<Item = usize> {
        self.groups
            .iter()
            .filter(|it| it.0.is_reversed)
            .flat_map(|it| it.0.relations.iter().copied())
    }

    /// Ranges of nodes that each have few enough edges to turn round.
    fn passes(&self) -> Result<Vec<Range<u32>>> {
        // All ranks take equally many, of equal length, since none knows its nodes' degrees.
        if let Some(owners) = self.place.parts {
            let edges: u64 = self.reversed_relations().map(|id| self.dataset.edge_count(id)).sum();
            let passes = edges.div_ceil(REVERSED_EDGES * owners.ranks.size() as u64).max(1);
            let start = |pass: u64| (u64::from(self.count()) * pass / passes) as u32;
            return Ok((0..passes).map(|pass| start(pass)..start(pass + 1)).collect());
        }
        let mut degrees = Vec::new();
        for id in self.reversed_relations() {
            degrees.resize(self.count() as usize, 0_u32);
            let lists = self.dataset.relation(id).lists;
            let damaged = || self.dataset.damaged_relation(id);
            for destination in 0..lists.rows() {
                for &source in lists.neighbors(destination).ok_or_else(damaged)? {
                    let degree = degrees.get_mut(source as usize).ok_or_else(damaged)?;
                    *degree = degree.saturating_add(1);
                }
            }
        }
        let (mut passes, mut first, mut edges) = (Vec::new(), 0, 0);
        for (node, degree) in (0..).zip(degrees) {
            if edges >= REVERSED_EDGES {
                passes.push(std::mem::replace(&mut first, node)..node);
                edges = 0;
            }
            edges += u64::from(degree) + 1;
        }
        passes.push(first..self.count());
        Ok(passes)
    }

    /// For each of `nodes`, the destinations of its edges in a relation.
    fn reversed(&self, id: usize, nodes: &Range<u32>) -> Result<CscBuf> {
        if let Some(owners) = self.place.parts {
            return self.reversed_across(owners, id, nodes);
        }
        let lists = self.dataset.relation(id).lists;
        let mut edges = Vec::new();
        for destination in 0..lists.rows() {
            let sources =
                lists.neighbors(destination).ok_or_else(|| self.dataset.damaged_relation(id))?;
            edges.extend(
                sources
                    .iter()
                    .filter(|it| nodes.contains(it))
                    .map(|it| (destination, it - nodes.start)),
            );
        }
        Ok(CscBuf::from_edges(nodes.len() as u32, edges))
    }

    /// The same on a part, where those edges lie with the owners of their destinations.
    fn reversed_across(&self, owners: Owners<'_>, id: usize, nodes: &Range<u32>) -> Result<CscBuf> {
        let (graph, owner) = (self.dataset.graph(), owners.of(self.node_type));
        let held = owners.held(self.node_type, graph.node_counts[self.node_type]);
        let ids =
            [nodes.start, nodes.end].map(|it| held.get(it as usize).map_or(u32::MAX, |&id| id));
        let wanted: Vec<_> = owners.ranks.all_gather(&ids).iter().map(|it| it[0]..it[1]).collect();
        let (relation, mut edges) = (graph.relations[id], vec![Vec::new(); owners.ranks.size()]);
        let is_sound =
            |list: &&[u32]| list.iter().all(|&it| it < graph.node_counts[relation.source]);
        for node in owners.held(relation.destination, graph.node_counts[relation.destination]) {
            let sources = relation.neighbors(node).filter(is_sound);
            for &source in sources.ok_or_else(|| self.dataset.damaged_relation(id))? {
                if wanted[owner(source)].contains(&source) {
                    edges[owner(source)].push([source, node]);
                }
            }
        }
        let edges = owners.ranks.all_to_all::<[u32; 2]>(&edges).concat();
        let rows = owners.rows(self.node_type, &edges.iter().map(|it| it[0]).collect::<Vec<_>>());
        let turned = edges.iter().zip(rows).map(|(edge, row)| (edge[1], row - nodes.start));
        Ok(CscBuf::from_edges(nodes.len() as u32, turned))
    }

    /// Writes the means of all nodes to `out`, a round of nodes at a time.
    pub fn write<T: Element>(
        &self,
        mut out: ArrayWriter<T>,
        convert: fn(f32) -> T,
        monitor: Monitor<'_>,
    ) -> Result<ArrayEntry> {
        let name = &self.dataset.node_types()[self.node_type].name;
        let stage = format!("averaging features for '{name}'");
        for pass in self.passes()? {
            let neighbors = self.neighbors_in(&pass)?;
            for nodes in self.rounds(&pass) {
                monitor.advance(&stage, nodes.start.into(), self.count().into())?;
                let means = self.means_of(nodes, &neighbors, monitor)?;
                let rows: Vec<T> = means.par_iter().map(|&mean| convert(mean as f32)).collect();
                out.append(&rows)?;
            }
        }
        monitor.advance(&stage, self.count().into(), self.count().into())?;
        out.finish(Some(self.width))
    }

    fn neighbors_in(&self, pass: &Range<u32>) -> Result<PassNeighbors<'a>> {
        let graph = self.dataset.graph();
        let mut reversed: Vec<_> = graph.relations.iter().map(|_| None).collect();
        for relation in self.reversed_relations() {
            reversed[relation] = Some(self.reversed(relation, pass)?);
        }
        Ok(PassNeighbors { graph, first_node: pass.start, reversed })
    }

    /// Cuts a pass into rounds. All ranks take equally many, so the last ones may be empty.
    fn rounds(&self, pass: &Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let size = VALUES_PER_ROUND / self.width;
        let start_of = move |round: usize| pass.start + (round * size).min(pass.len()) as u32;
        let count = self.place.most(pass.len().div_ceil(size));
        (0..count).map(move |round| start_of(round)..start_of(round + 1))
    }

    /// A row for each of `nodes`, in which the means of the groups stand side by side.
    fn means_of(
        &self,
        nodes: Range<u32>,
        neighbors: &PassNeighbors<'_>,
        monitor: Monitor<'_>,
    ) -> Result<Vec<f64>> {
        let mut means = vec![0.0; nodes.len() * self.width];
        let mut column = 0;
        for &(group, features) in &self.groups {
            let mut lists = RoundLists { lists: Vec::new(), starts: vec![0] };
            let mut edges = 0;
            for node in nodes.clone() {
                for &relation in &group.relations {
                    let list = neighbors.of(node, relation, group.node_type);
                    let list = list.ok_or_else(|| self.dataset.damaged_relation(relation))?;
                    // Among many relations, nearly all lists are empty.
                    if !list.is_empty() {
                        lists.lists.push(list);
                        edges += list.len();
                    }
                }
                lists.starts.push(edges);
            }
            self.average(&lists, (group.node_type, features), &mut means, column, monitor)?;
            column += features.table.width();
        }
        Ok(means)
    }

    /// Writes, from `column` on in each row of `means`, the mean over that node's `lists`.
    /// Rows are added in the lists' order however many are read at once.
    fn average(
        &self,
        RoundLists { lists, starts }: &RoundLists<'_>,
        (node_type, features): (usize, &Scaled),
        means: &mut [f64],
        column: usize,
        monitor: Monitor<'_>,
    ) -> Result<()> {
        let (Scaled { table, scaling }, nodes) = (features, means.len() / self.width);
        let width = table.width();
        let (mut unread, step) = (
            lists.iter().copied().flatten().copied(),
            GATHERED_BYTES.div_ceil(table.row_bytes() + 16),
        );
        for first in (0..self.place.most(starts[nodes])).step_by(step) {
            monitor.check()?;
            let ids: Vec<_> = unread.by_ref().take(step).collect();
            let gather = || self.place.gather(node_type, table, &ids);
            let gathered = (!self.place.is_at_hand()).then(gather).transpose()?;
            means.par_chunks_mut(self.width).zip(starts.par_windows(2)).for_each_init(
                || vec![0.0; width],
                |row, (sums, bounds)| {
                    let [start, end] =
                        [0, 1].map(|it| bounds[it].saturating_sub(first).min(ids.len()));
                    for (at, &id) in (start..).zip(&ids[start..end]) {
                        match &gathered {
                            Some(rows) => rows.read_row(at as u32, row),
                            None => table.read_row(id, row),
                        }
                        scaling.iter().for_each(|scaling| scaling.apply(row));
                        sums[column..]
                            .iter_mut()
                            .zip(&*row)
                            .for_each(|(sum, &value)| *sum += f64::from(value));
                    }
                },
            );
        }
        for (sums, bounds) in means.chunks_mut(self.width).zip(starts.windows(2)) {
            sums[column..][..width]
                .iter_mut()
                .for_each(|sum| *sum /= (bounds[1] - bounds[0]).max(1) as f64);
        }
        Ok(())
    }
}
