//! The views and the blocks of one batch.

use std::collections::hash_map::Entry as Slot;

use foldhash::{HashMap, HashMapExt};
use graphmill_base::{Key, Purpose};
use graphmill_dataset::{RowsOf, Table, Time};
use graphmill_sample::{
    Block, Degrees, Draw, Edges, Error, Fanout, MAX_EDGES, Seeds, Weights, check_seed,
    choose_uniformly,
};
use rayon::prelude::*;

use crate::describe::Arrival;
use crate::{Pairs, Past, Sight};

const VIEWS_PER_TASK: usize = 256;

/// Which edges are taken where an example sees more than its fan-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Picking {
    /// Any, all equally likely.
    Uniform,
    /// The latest. In a relation without times, any.
    Latest,
}

/// The dropout of inputs in one step of training.
#[derive(Clone, Copy, Debug)]
pub struct InputDropout {
    /// The share that is zeroed.
    pub share: f32,
    /// The purpose, the seed and the step.
    pub key: Key,
}

impl InputDropout {
    /// Applies it to a row of `values`, under a `key` that extends its own.
    fn apply(self, key: Key, values: &mut [f32]) {
        let threshold = (f64::from(self.share) * 2_f64.powi(32)) as u32;
        let factor = 1.0 / (1.0 - self.share);
        for (value, column) in values.iter_mut().zip(0..) {
            *value *= if key.column(column) >= threshold { factor } else { 0.0 };
        }
    }
}

/// One node, or one pair, under one sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct View {
    node: u32,
    /// A place among the sights of the batch.
    sight: u32,
    arrival: Option<Arrival>,
}

/// The views of one node type in a batch, in the order that they were first reached.
#[derive(Default)]
struct Views {
    list: Vec<View>,
    /// For each, a number that keys its draws and its dropout, whatever else the batch holds.
    keys: Vec<u32>,
    places: HashMap<View, u32>,
}

/// A batch that has been drawn.
pub struct Sampled {
    /// The first has the distinct rows, and the second leads from those to their views. In that one
    /// and all later ones, a node is a view, and is named by its key.
    pub blocks: Vec<Block>,
    /// Per node type.
    views: Vec<Vec<View>>,
    sights: Vec<Sight>,
}

/// The picks of some consecutive views in one relation.
#[derive(Default)]
struct Picks {
    counts: Vec<u32>,
    degrees: Vec<u32>,
    sources: Vec<View>,
    weights: Vec<f32>,
}

/// Draws batches from the past of their examples.
///
/// Where edges are labelled, their pairs are one more node type. Two more relations lead to it,
/// from the source of a pair and from its destination.
pub struct ViewSampler<'a> {
    /// What it draws from.
    pub past: &'a Past<'a>,
    /// Which edges it takes.
    pub picking: Picking,
    /// No example sees beyond this time, and a later one is taken to be at it.
    pub end: Time,
    /// Per node type, whether its rows differ. If not, the first stands for all.
    pub has_inputs: &'a [bool],
    /// What the seeds of the last node type are the numbers of, if edges are labelled.
    pub pairs: Option<Pairs<'a>>,
}

/// A batch that is being drawn.
struct Drawing<'a> {
    sampler: &'a ViewSampler<'a>,
    views: Vec<Views>,
    sights: Vec<Sight>,
}

impl ViewSampler<'_> {
    fn pair_type(&self) -> usize {
        self.past.nodes.len()
    }

    /// A block per hop, the input layer's first. `fanouts[hop][relation]` starts at the seeds, and
    /// its last two hops are those of the views and of the rows. A seed without a time sees all.
    pub fn sample(
        &self,
        seeds: &Seeds,
        fanouts: &[Vec<Fanout>],
        draw: Draw,
    ) -> Result<Sampled, Error> {
        let views = self.has_inputs.iter().map(|_| Views::default()).collect();
        let mut drawing = Drawing { sampler: self, views, sights: Vec::new() };
        drawing.add_seeds(seeds)?;
        let mut blocks = Vec::with_capacity(fanouts.len());
        for (depth, fanouts) in fanouts[..fanouts.len() - 2].iter().enumerate() {
            blocks.push(drawing.hop(fanouts, draw.key.with(draw.step).with(depth as u64))?);
        }
        blocks.extend(drawing.rows(fanouts[0].len()));
        blocks.reverse();
        let views = drawing.views.into_iter().map(|views| views.list).collect();
        Ok(Sampled { blocks, views, sights: drawing.sights })
    }

    /// The inputs of the views of one type, in rows of `width` values.
    pub fn describe(
        &self,
        sampled: &Sampled,
        node_type: usize,
        width: usize,
        dropout: Option<InputDropout>,
    ) -> Result<Vec<f32>, Error> {
        let views = &sampled.views[node_type];
        let keys = &sampled.blocks[1].nodes[node_type];
        let mut values = vec![0.0; views.len() * width];
        let rows = values.par_chunks_exact_mut(width).zip(views).zip(keys);
        rows.with_min_len(VIEWS_PER_TASK).try_for_each(
            |((row, view), &key)| -> Result<_, Error> {
                let sight = &sampled.sights[view.sight as usize];
                match &self.pairs {
                    Some(pairs) if node_type == self.pair_type() => {
                        self.past.describe_pair(pairs, view.node, sight, row)?;
                    }
                    _ => self.past.describe(node_type, view.node, sight, view.arrival, row)?,
                }
                if let Some(dropout) = dropout {
                    dropout.apply(dropout.key.with(node_type as u64).with(key.into()), row);
                }
                Ok(())
            },
        )?;
        Ok(values)
    }

    /// The inputs of some `nodes` of one type, whose stored features are the `rows` of `table`.
    pub fn scale_rows(
        &self,
        node_type: usize,
        nodes: &[u32],
        (table, rows): (&Table, &[u32]),
        dropout: Option<InputDropout>,
    ) -> Vec<f32> {
        let scales = self.past.history.table(RowsOf::Nodes(node_type));
        let mut values = vec![0.0; rows.len() * table.width()];
        let tasks = values.par_chunks_exact_mut(table.width()).zip(rows).zip(nodes);
        tasks.with_min_len(VIEWS_PER_TASK).for_each(|((out, &row), &node)| {
            table.read_row(row, out);
            scales.apply(out);
            if let Some(dropout) = dropout {
                let key = dropout.key.with(!(node_type as u64));
                dropout.apply(self.past.with_node(key, node_type, node), out);
            }
        });
        values
    }
}

impl Drawing<'_> {
    /// Each seed gets a place of its own, even if it repeats another.
    fn add_seeds(&mut self, seeds: &Seeds) -> Result<(), Error> {
        let sampler = self.sampler;
        let mut times = seeds.times().iter().copied();
        let mut sight_places = HashMap::new();
        for node_type in 0..self.views.len() {
            for &node in seeds.nodes(node_type) {
                let mut sight = match sampler.pairs.zip(sampler.past.edge_examples()) {
                    Some((pairs, examples)) if node_type == sampler.pair_type() => {
                        check_seed(node.into(), pairs.ends.len() as u32)?;
                        for (end, node_type) in
                            pairs.ends[node as usize].into_iter().zip(self.end_types())
                        {
                            check_seed(end.into(), sampler.past.nodes[node_type].count)?;
                        }
                        pairs.sight(node, examples.table)
                    }
                    _ => {
                        check_seed(node.into(), sampler.past.nodes[node_type].count)?;
                        Sight::until(times.next().unwrap_or(Time::MAX))
                    }
                };
                sight.time = sight.time.min(sampler.end);
                let sight = *sight_places.entry(sight).or_insert_with(|| {
                    self.sights.push(sight);
                    self.sights.len() as u32 - 1
                });
                let view = View { node, sight, arrival: None };
                let key = self.key_of(node_type, view);
                let views = &mut self.views[node_type];
                views.places.entry(view).or_insert(views.list.len() as u32);
                views.list.push(view);
                views.keys.push(key);
            }
        }
        Ok(())
    }

    /// The node types of the source and of the destination of the labelled edges.
    fn end_types(&self) -> [usize; 2] {
        let past = self.sampler.past;
        let examples = past.edge_examples().expect("only labelled edges make pairs");
        let relation = &past.relations[examples.relation].relation;
        [relation.source, relation.destination]
    }

    fn key_of(&self, node_type: usize, view: View) -> u32 {
        let past = self.sampler.past;
        let key = Key::new(Purpose::Sample, self.sights[view.sight as usize].time as u64);
        let key = match self.sampler.pairs.filter(|_| node_type == self.sampler.pair_type()) {
            Some(pairs) => {
                let ends = pairs.ends[view.node as usize].into_iter().zip(self.end_types());
                ends.fold(key, |key, (end, node_type)| past.with_node(key, node_type, end))
            }
            None => past.with_node(key, node_type, view.node),
        };
        key.bits() as u32
    }

    /// The place of `view` among those of its type, which it joins if it is new.
    #[inline]
    fn place_of(&mut self, node_type: usize, view: View) -> u32 {
        let views = &mut self.views[node_type];
        let place = views.list.len() as u32;
        match views.places.entry(view) {
            Slot::Occupied(slot) => return *slot.get(),
            Slot::Vacant(slot) => slot.insert(place),
        };
        views.list.push(view);
        let key = self.key_of(node_type, view);
        self.views[node_type].keys.push(key);
        place
    }

    /// Draws afresh for all views so far.
    fn hop(&mut self, fanouts: &[Fanout], key: Key) -> Result<Block, Error> {
        let past = self.sampler.past;
        let destinations: Vec<_> = self.views.iter().map(|views| views.list.len()).collect();
        let mut edges = Vec::with_capacity(fanouts.len());
        let mut picked = 0;
        for (relation, &fanout) in fanouts.iter().enumerate() {
            let stored = past.relations.get(relation).map(|entries| entries.relation);
            let count = destinations[stored.map_or(self.sampler.pair_type(), |it| it.destination)];
            edges.push(match stored {
                _ if fanout == Fanout::AtMost(0) || count == 0 => Edges::none_into(count),
                Some(_) => self.expand(relation, count, fanout, key, MAX_EDGES - picked)?,
                None => self.ends_of_pairs(relation - past.relations.len(), count),
            });
            picked = MAX_EDGES.min(picked + edges[relation].sources.len() as u64);
        }
        let nodes = self.views.iter().map(|views| views.keys.clone()).collect();
        Ok(Block { nodes, destinations, edges, listed: None })
    }

    /// An edge into each of the first `count` pairs, from one of its two ends.
    fn ends_of_pairs(&mut self, end: usize, count: usize) -> Edges {
        let pairs = self.sampler.pairs.expect("only labelled edges make pairs");
        let node_type = self.end_types()[end];
        let mut sources = Vec::with_capacity(count);
        for at in 0..count {
            let pair = self.views[self.sampler.pair_type()].list[at];
            let node = pairs.ends[pair.node as usize][end];
            sources.push(self.place_of(node_type, View { node, ..pair }));
        }
        Edges::new((0..=count as u32).collect(), sources)
    }

    /// The picks of the first `count` views that `relation` points to, which may be `room` at most.
    fn expand(
        &mut self,
        relation: usize,
        count: usize,
        fanout: Fanout,
        key: Key,
        room: u64,
    ) -> Result<Edges, Error> {
        let stored = self.sampler.past.relations[relation].relation;
        // By its name, since a newer graph may list its relations in another order.
        let key = key.with_name(&self.sampler.past.dataset.triplet(relation));
        let Views { list, keys, .. } = &self.views[stored.destination];
        let tasks = list[..count].par_chunks(VIEWS_PER_TASK).zip(keys.par_chunks(VIEWS_PER_TASK));
        let pick = |(views, keys)| self.pick(relation, views, keys, fanout, key);
        let pieces = tasks.map(pick).collect::<Result<Vec<_>, _>>()?;
        if pieces.iter().map(|picks| picks.sources.len() as u64).sum::<u64>() > room {
            return Err(Error::TooManyEdges);
        }

        let mut edges = Edges::none_into(0);
        let mut degrees = Degrees { without_loops: Vec::new(), stored: Vec::with_capacity(count) };
        let mut weights = Weights::default();
        for picks in pieces {
            let sources = picks.sources.into_iter().map(|it| self.place_of(stored.source, it));
            edges.add_lists(&picks.counts, sources);
            degrees.stored.extend(picks.degrees);
            weights.picked.extend(picks.weights);
        }
        let weights = stored.lists.stored_weights().map(|_| weights);
        Ok(Edges { degrees: Some(degrees), weights, ..edges })
    }

    fn pick(
        &self,
        relation: usize,
        views: &[View],
        keys: &[u32],
        fanout: Fanout,
        key: Key,
    ) -> Result<Picks, Error> {
        let ViewSampler { past, picking, .. } = *self.sampler;
        let weights = past.relations[relation].relation.lists.stored_weights();
        let mut picks = Picks::default();
        let mut positions = Vec::new();
        let mut marks = Vec::new();
        for (view, &own_key) in views.iter().zip(keys) {
            let seen = past.seen(relation, view.node, &self.sights[view.sight as usize])?;
            let degree = u32::try_from(seen.count).map_err(|_| Error::TooManyEdges)?;
            let count = fanout.picks(seen.count) as u32;
            positions.clear();
            positions.extend(degree - count..degree);
            if count < degree && (picking == Picking::Uniform || seen.timed.is_none()) {
                choose_uniformly(key.with(own_key.into()), degree, &mut marks, &mut positions);
            }
            for &position in &positions {
                let place = seen.place(position as usize);
                let entry = past.entry(relation, place)?;
                let arrival = entry.row.map(|row| Arrival { relation: relation as u32, row });
                picks.sources.push(View { node: entry.source, sight: view.sight, arrival });
                picks.weights.extend(weights.map(|it| it[place] * (degree as f32 / count as f32)));
            }
            picks.counts.push(count);
            picks.degrees.push(degree);
        }
        Ok(picks)
    }

    /// The block from the distinct rows to their views, and the block of those rows, which has no
    /// edge in any of that many `relations`.
    fn rows(&self, relations: usize) -> [Block; 2] {
        let past = self.sampler.past;
        let mut rows = Vec::new();
        let mut to_views = Vec::new();
        for (node_type, views) in self.views.iter().enumerate() {
            let mut distinct = Vec::new();
            let mut places = HashMap::new();
            let mut edges = Edges::none_into(0);
            for view in &views.list {
                let time = self.sights[view.sight as usize].time;
                if past.nodes.get(node_type).is_none_or(|rows| rows.time(view.node) <= time) {
                    let row = if self.sampler.has_inputs[node_type] { view.node } else { 0 };
                    edges.sources.push(*places.entry(row).or_insert_with(|| {
                        distinct.push(row);
                        distinct.len() as u32 - 1
                    }));
                }
                edges.offsets.push(edges.sources.len() as u32);
            }
            rows.push(distinct);
            to_views.push(edges);
        }
        let none_into = |relation: usize| {
            let stored = past.relations.get(relation).map(|entries| entries.relation.destination);
            Edges::none_into(rows[stored.unwrap_or(self.sampler.pair_type())].len())
        };
        let block = |nodes: Vec<Vec<u32>>, edges| Block {
            destinations: nodes.iter().map(Vec::len).collect(),
            nodes,
            edges,
            listed: None,
        };
        let no_edges = (0..relations).map(none_into).collect();
        [
            block(self.views.iter().map(|views| views.keys.clone()).collect(), to_views),
            block(rows, no_edges),
        ]
    }
}
