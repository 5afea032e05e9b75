//! From the outputs of a model of links to the rows that are scored.

use graphmill_dataset::Split;
use graphmill_kernels::Device;
use graphmill_models::{Decoder, Model};

use crate::Result;
use crate::task::links::Links;

pub(crate) struct Embedder {
    pub decoder: Decoder,
    popularity: Option<Popularity>,
}

/// What is added to the score of a destination for being popular, where the sources are of another
/// type.
///
/// Under the cosine, each row has a mean of zero. So adding a constant to all values of a source's
/// row, and another to a destination's, adds just their product times the width to the score. A
/// score then stays the dot product of two rows, which is what an index of vectors needs.
struct Popularity {
    source_type: usize,
    destination_type: usize,
    /// For each destination.
    bonuses: Vec<f32>,
}

impl Popularity {
    fn of(links: &Links<'_>, weight: f32) -> Result<Self> {
        let target = links.target(0);
        let mut counts = vec![0_u32; links.places_of(target.destination).len()];
        for pair in links.stored.pairs(Split::Train).iter() {
            counts[pair?.destination as usize] += 1;
        }
        Ok(Self {
            source_type: target.source,
            destination_type: target.destination,
            bonuses: counts.into_iter().map(|count| weight * (count as f32).ln_1p()).collect(),
        })
    }

    /// The factor that one node brings to the bonus.
    fn factor(&self, node_type: usize, node: u32) -> f32 {
        match node_type {
            _ if node_type == self.source_type => 1.0,
            _ if node_type == self.destination_type => self.bonuses[node as usize],
            _ => 0.0,
        }
    }
}

impl Embedder {
    pub fn new<D: Device>(device: &D, model: &Model<D>, links: &Links<'_>) -> Result<Self> {
        let decoder = Decoder::of(device, model)?;
        let weight = decoder.spec().popularity;
        let popularity = (weight > 0.0).then(|| Popularity::of(links, weight)).transpose()?;
        Ok(Self { decoder, popularity })
    }

    /// The rows of some `nodes` of one type, from the `outputs` of the last layer.
    pub fn rows(&self, node_type: usize, nodes: &[u32], outputs: &[f32]) -> Result<Vec<f32>> {
        let mut rows = self.decoder.embeddings(outputs)?;
        if let Some(popularity) = &self.popularity {
            let width = self.decoder.width();
            for (&node, row) in nodes.iter().zip(rows.chunks_exact_mut(width)) {
                let shift = popularity.factor(node_type, node) / (width as f32).sqrt();
                row.iter_mut().for_each(|value| *value += shift);
            }
        }
        Ok(rows)
    }
}
