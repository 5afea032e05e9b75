//! The pairs of one batch of training, and how they get onto a device.

use graphmill_kernels::{Counted, Device, Gather, Result, Route, Rows, Source, Term, Weighting};
use graphmill_sample::Edges;

use super::shape::DecoderSpec;

/// What the edges of a batch are compared with.
pub enum Negatives {
    /// Each edge has this many of its own, which follow the edges among the answers, edge by edge.
    Listed(usize),
    /// All edges are scored against these rows, which needs a bilinear decoder.
    Shared(Vec<u32>),
}

/// The pairs of one batch. A node is named by its row among the batch's seed nodes, type after type.
pub struct PairList {
    /// How many seed nodes each of the decoder's end types has.
    pub seeds: Vec<usize>,
    /// For each edge, the node of its query.
    pub queries: Vec<u32>,
    /// For each edge, the number of its relation's vector.
    pub relations: Vec<u32>,
    /// For each edge its answer, and then any listed negatives.
    pub answers: Vec<u32>,
    /// What the edges are compared with.
    pub negatives: Negatives,
    /// For each edge, which of its negatives count.
    pub counted: Vec<Counted>,
    /// A row for each of `answers`, if the decoder takes evidence.
    pub evidence: Vec<f32>,
    /// For each of `answers`, a number that keys its dropout, whatever its place in the batch.
    pub keys: Vec<u32>,
}

/// Some rows of a table, and the way back for their gradients.
pub(super) struct Lookup<D: Device> {
    pub count: usize,
    pub index: D::Index,
    edges: D::Edges,
}

/// Edges from a table of `table_rows` rows, summed as they are.
fn plain_edges<D: Device>(device: &D, edges: Edges, table_rows: usize) -> Result<D::Edges> {
    // Only the number of the sources matters to a sum, and not their ids.
    device.load_edges(edges, &vec![0; table_rows], Weighting::Sum, true)
}

impl<D: Device> Lookup<D> {
    fn new(device: &D, rows: Vec<u32>, table_rows: usize) -> Result<Self> {
        let count = rows.len();
        let offsets = (0..=count as u32).collect();
        let edges = Edges::new(offsets, rows.clone());
        let edges = plain_edges(device, edges, table_rows)?;
        Ok(Self { count, index: device.load_index(rows)?, edges })
    }

    pub fn rows_of<'a>(&'a self, table: &'a D::Buffer) -> Rows<'a, D> {
        Rows::new(Source::Buffer(table), Some(&self.index))
    }

    /// A term of the table's gradient, from the `gradient` of these rows.
    pub fn back<'a>(&'a self, gradient: &'a D::Buffer) -> Term<'a, D> {
        let route = Route { edges: &self.edges, attention: None };
        Term::new(Rows::of(gradient), Gather::Destinations(route))
    }
}

/// Where the seed nodes of one type lie among those of all types.
pub(super) struct Placement<D: Device> {
    pub node_type: usize,
    pub count: usize,
    /// From the type's own rows into the rows of all types.
    pub edges: D::Edges,
}

/// [`Negatives`] on a device.
pub(super) enum LoadedNegatives<D: Device> {
    /// Their places among the scores of the listed pairs.
    Listed(Lookup<D>),
    /// Their rows among the seed nodes.
    Shared(Lookup<D>),
}

/// A [`PairList`] on a device.
pub struct PairBatch<D: Device> {
    pub(super) placements: Vec<Placement<D>>,
    pub(super) seeds: usize,
    pub(super) queries: Lookup<D>,
    pub(super) relations: Lookup<D>,
    /// For each listed pair, the row of its query among the queries.
    pub(super) queries_of_pairs: Lookup<D>,
    pub(super) answers: Lookup<D>,
    pub(super) negatives: LoadedNegatives<D>,
    pub(super) per_edge: usize,
    pub(super) counted: D::Index,
    pub(super) evidence: D::Buffer,
    pub(super) keys: D::Index,
}

impl<D: Device> PairBatch<D> {
    /// Loads `pairs` for `decoder`.
    pub fn load(device: &D, decoder: &DecoderSpec, pairs: PairList) -> Result<Self> {
        let seeds = pairs.seeds.iter().sum();
        let mut placements = Vec::new();
        let mut first = 0;
        for (&node_type, &count) in decoder.end_types.iter().zip(&pairs.seeds) {
            let offsets = (0..=seeds).map(|row: usize| row.saturating_sub(first).min(count) as u32);
            let sources = (0..count as u32).collect();
            let edges = Edges::new(offsets.collect(), sources);
            placements.push(Placement {
                node_type,
                count,
                edges: plain_edges(device, edges, count)?,
            });
            first += count;
        }

        let edges = pairs.queries.len();
        let listed = pairs.answers.len();
        let mut queries_of_pairs: Vec<_> = (0..edges as u32).collect();
        let (per_edge, negatives) = match pairs.negatives {
            Negatives::Listed(each) => {
                queries_of_pairs.extend((0..edges * each).map(|place| (place / each) as u32));
                let places = (edges as u32..listed as u32).collect();
                (each, LoadedNegatives::Listed(Lookup::new(device, places, listed)?))
            }
            Negatives::Shared(rows) => {
                (rows.len(), LoadedNegatives::Shared(Lookup::new(device, rows, seeds)?))
            }
        };
        let mut evidence = D::Buffer::default();
        if decoder.evidence > 0 {
            device.upload(&pairs.evidence, decoder.evidence, &mut evidence)?;
        }
        // A decoder without vectors reads no relation.
        let relations = if decoder.relation_vectors > 0 { pairs.relations } else { Vec::new() };
        let counted = pairs.counted.into_iter().flat_map(Counted::to_words);
        Ok(Self {
            placements,
            seeds,
            queries: Lookup::new(device, pairs.queries, seeds)?,
            relations: Lookup::new(device, relations, decoder.relation_vectors)?,
            queries_of_pairs: Lookup::new(device, queries_of_pairs, edges)?,
            answers: Lookup::new(device, pairs.answers, seeds)?,
            negatives,
            per_edge,
            counted: device.load_index(counted.collect())?,
            evidence,
            keys: device.load_index(pairs.keys)?,
        })
    }
}
