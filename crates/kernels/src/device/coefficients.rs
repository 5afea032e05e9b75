//! The coefficients of edges that have weights of their own. The host works them out for any device.

use graphmill_sample::{Edges, Weights};

use crate::{Error, Result, Weighting};

/// For each destination, the sources that it sums and the coefficient of each.
pub struct Coefficients {
    /// Destination `i` sums the entries from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: Vec<u32>,
    /// The source of each entry.
    pub sources: Vec<u32>,
    /// The coefficient of each.
    pub values: Vec<f32>,
}

impl Coefficients {
    /// Those of `edges`, whose sources are positions in `nodes`. They are `None` unless the edges
    /// have weights and `weighting` reads them, which attention and LightGCN's do not.
    pub fn of(edges: &Edges, nodes: &[u32], weighting: Weighting) -> Result<Option<Self>> {
        let Some(weights) = &edges.weights else { return Ok(None) };
        let as_picked = |values| Self {
            offsets: edges.offsets.clone(),
            sources: edges.sources.clone(),
            values,
        };
        Ok(match weighting {
            Weighting::Sum => Some(as_picked(weights.picked.clone())),
            Weighting::Mean => Some(as_picked(shares(edges, weights))),
            Weighting::Degree => Some(Self::by_degree(edges, weights, nodes)?),
            Weighting::Symmetric | Weighting::Attention | Weighting::CrossAttention => None,
        })
    }

    /// With d = 1 + the weights of a node's edges: `w / sqrt(d_i d_j)`, and `1 / d_i` for the one
    /// self-loop that ends each list.
    fn by_degree(edges: &Edges, weights: &Weights, nodes: &[u32]) -> Result<Self> {
        if weights.totals.len() != nodes.len() {
            let (found, expected) = (weights.totals.len(), nodes.len());
            return Err(Error::Shape { operation: "load_edges", what: "degrees", found, expected });
        }
        let roots: Vec<_> = weights.totals.iter().map(|total| 1.0 / (total + 1.0).sqrt()).collect();
        let mut lists = Self { offsets: vec![0], sources: Vec::new(), values: Vec::new() };
        for destination in 0..edges.offsets.len() - 1 {
            let picked = &weights.picked[edges.span(destination)];
            for (&source, weight) in edges.of(destination).iter().zip(picked) {
                // By id, not by position: a repeated seed node has several positions.
                if nodes[source as usize] != nodes[destination] {
                    lists.sources.push(source);
                    lists.values.push(weight * roots[destination] * roots[source as usize]);
                }
            }
            lists.sources.push(destination as u32);
            lists.values.push(1.0 / (weights.totals[destination] + 1.0));
            lists.offsets.push(lists.sources.len() as u32);
        }
        Ok(lists)
    }
}

/// Each pick's share of the weights of its destination's picks; zero if those add up to nothing.
fn shares(edges: &Edges, weights: &Weights) -> Vec<f32> {
    let mut shares = Vec::with_capacity(weights.picked.len());
    for destination in 0..edges.offsets.len() - 1 {
        let own = &weights.picked[edges.span(destination)];
        let total = own.iter().copied().map(f64::from).sum::<f64>().max(f64::MIN_POSITIVE);
        shares.extend(own.iter().map(|&weight| (f64::from(weight) / total) as f32));
    }
    shares
}
