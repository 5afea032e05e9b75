//! Sampled edges, prepared for summing in both directions. This runs beside the sampler.

use std::ops::Range;

use graphmill_sample::Degrees;

use super::expect;
use crate::{Coefficients, Result, Weighting};

/// For each output row, the input rows that it sums.
#[derive(Debug)]
pub(super) struct Lists {
    pub offsets: Vec<u32>,
    pub inputs: Vec<u32>,
    /// A coefficient per entry, where the graph fixes one and it is not the plain mean.
    pub weights: Option<Vec<f32>>,
    /// In reversed lists for attention, each entry's place among the edges.
    pub edge_ids: Option<Vec<u32>>,
}

impl Lists {
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The entries of consecutive output rows.
    #[inline(always)]
    pub fn entries(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }
}

/// The edges of one relation in one block.
#[derive(Debug)]
pub struct Edges {
    pub(super) by_destination: Lists,
    /// Walking these sums each source's gradient in a fixed order, with no atomics.
    by_source: Option<Lists>,
    pub(super) sources: usize,
}

impl Edges {
    pub(super) fn new(
        edges: graphmill_sample::Edges,
        nodes: &[u32],
        weighting: Weighting,
        reversible: bool,
    ) -> Result<Self> {
        let by_destination = match Coefficients::of(&edges, nodes, weighting)? {
            Some(Coefficients { offsets, sources, values }) => {
                Lists { offsets, inputs: sources, weights: Some(values), edge_ids: None }
            }
            None => Self::unweighted(edges, nodes, weighting)?,
        };
        let by_source = reversible.then(|| reverse(&by_destination, nodes.len(), weighting));
        Ok(Self { by_destination, by_source, sources: nodes.len() })
    }

    /// The lists of edges that have no weights of their own.
    fn unweighted(
        edges: graphmill_sample::Edges,
        nodes: &[u32],
        weighting: Weighting,
    ) -> Result<Lists> {
        Ok(match weighting {
            Weighting::Mean | Weighting::CrossAttention => as_picked(edges, None),
            Weighting::Sum => {
                let weights = sum_weights(&edges)?;
                as_picked(edges, Some(weights))
            }
            Weighting::Symmetric => {
                let weights = symmetric_weights(&edges, nodes.len())?;
                as_picked(edges, Some(weights))
            }
            Weighting::Attention => with_one_self_loop(&edges, nodes),
            Weighting::Degree => {
                let known = edges.degrees.as_ref().map_or(0, |it| it.without_loops.len());
                expect("load_edges", "degrees", known, nodes.len())?;
                let mut lists = with_one_self_loop(&edges, nodes);
                lists.weights =
                    edges.degrees.as_ref().map(|it| degree_weights(&lists, &edges.offsets, it));
                lists
            }
        })
    }

    /// The rows of attention's scores: one for each source, and one for each destination.
    pub(super) fn scored_rows(&self) -> usize {
        self.sources.max(self.by_destination.rows())
    }

    pub(super) fn by_source(&self) -> Result<&Lists> {
        let (operation, what) = ("the backward pass", "sets of reversible edges");
        self.by_source.as_ref().ok_or(crate::Error::Shape {
            operation,
            what,
            found: 0,
            expected: 1,
        })
    }
}

fn as_picked(edges: graphmill_sample::Edges, weights: Option<Vec<f32>>) -> Lists {
    Lists { offsets: edges.offsets, inputs: edges.sources, weights, edge_ids: None }
}

/// For each edge, the neighbours of its destination over those that were picked.
fn sum_weights(edges: &graphmill_sample::Edges) -> Result<Vec<f32>> {
    let Some(degrees) = &edges.degrees else { return Ok(vec![1.0; edges.sources.len()]) };
    expect("load_edges", "degrees", degrees.stored.len(), edges.offsets.len() - 1)?;
    let mut weights = Vec::with_capacity(edges.sources.len());
    for (destination, &degree) in degrees.stored.iter().enumerate() {
        let picks = edges.of(destination).len();
        weights.extend(std::iter::repeat_n(degree as f32 / picks as f32, picks));
    }
    Ok(weights)
}

/// For each edge, `1 / sqrt(d_i d_j)`, scaled up by the share of the neighbours that was picked.
fn symmetric_weights(edges: &graphmill_sample::Edges, sources: usize) -> Result<Vec<f32>> {
    let of_sources = edges.degrees.as_ref().map_or(&[][..], |it| &it.without_loops);
    let of_destinations = edges.degrees.as_ref().map_or(&[][..], |it| &it.stored);
    expect("load_edges", "degrees", of_sources.len(), sources)?;
    expect("load_edges", "degrees", of_destinations.len(), edges.offsets.len() - 1)?;
    let roots: Vec<f32> = of_sources.iter().map(|&it| 1.0 / (it.max(1) as f32).sqrt()).collect();
    let mut weights = Vec::with_capacity(edges.sources.len());
    for (destination, &degree) in of_destinations.iter().enumerate() {
        let picks = edges.of(destination);
        let factor = (degree as f32).sqrt() / picks.len() as f32;
        weights.extend(picks.iter().map(|&source| factor * roots[source as usize]));
    }
    Ok(weights)
}

/// Drops the self-loops that were picked, and ends each list with one.
fn with_one_self_loop(edges: &graphmill_sample::Edges, nodes: &[u32]) -> Lists {
    let destinations = edges.offsets.len() - 1;
    let mut offsets = Vec::with_capacity(destinations + 1);
    let mut inputs = Vec::with_capacity(edges.sources.len() + destinations);
    offsets.push(0);
    for destination in 0..destinations {
        // By id, not by position: a repeated seed node has several positions.
        let is_other = |&&source: &&u32| {
            source as usize > destination || nodes[source as usize] != nodes[destination]
        };
        inputs.extend(edges.of(destination).iter().filter(is_other));
        inputs.push(destination as u32);
        offsets.push(inputs.len() as u32);
    }
    Lists { offsets, inputs, weights: None, edge_ids: None }
}

/// With d = 1 + in-degree: `1 / d_i` for the self-loop, and `1 / sqrt(d_i d_j)` for the others,
/// scaled up by the share of the neighbours that was picked.
fn degree_weights(lists: &Lists, picked: &[u32], degrees: &Degrees) -> Vec<f32> {
    let roots: Vec<f32> =
        degrees.without_loops.iter().map(|&it| 1.0 / (it as f32 + 1.0).sqrt()).collect();
    let mut weights = Vec::with_capacity(lists.inputs.len());
    for (destination, bounds) in picked.windows(2).enumerate() {
        let factor = roots[destination] * degrees.stored[destination] as f32
            / (bounds[1] - bounds[0]) as f32;
        let entries = lists.entries(destination..destination + 1);
        let others = &lists.inputs[entries.start..entries.end - 1];
        weights.extend(others.iter().map(|&source| factor * roots[source as usize]));
        weights.push(1.0 / (degrees.without_loops[destination] as f32 + 1.0));
    }
    weights
}

fn reverse(lists: &Lists, sources: usize, weighting: Weighting) -> Lists {
    // Counted two places up, so that filling moves each start to where the offsets want it.
    let mut offsets = vec![0_u32; sources + 2];
    lists.inputs.iter().for_each(|&source| offsets[source as usize + 2] += 1);
    (2..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);

    let edges = lists.inputs.len();
    let mut inputs = vec![0; edges];
    let is_learned = matches!(weighting, Weighting::Attention | Weighting::CrossAttention);
    let mut edge_ids = is_learned.then(|| vec![0; edges]);
    let mut weights = edge_ids.is_none().then(|| vec![0.0; edges]);
    for destination in 0..lists.rows() {
        let entries = lists.entries(destination..destination + 1);
        let mean = 1.0 / entries.len() as f32;
        for edge in entries {
            let next = &mut offsets[lists.inputs[edge] as usize + 1];
            let at = std::mem::replace(next, *next + 1) as usize;
            inputs[at] = destination as u32;
            if let Some(edge_ids) = &mut edge_ids {
                edge_ids[at] = edge as u32;
            }
            if let Some(weights) = &mut weights {
                weights[at] = lists.weights.as_ref().map_or(mean, |fixed| fixed[edge]);
            }
        }
    }
    offsets.pop();
    Lists { offsets, inputs, weights, edge_ids }
}
