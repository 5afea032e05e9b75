//! What a sampler picks.

/// The picked edges of one relation, grouped by destination.
#[derive(Clone, Debug, PartialEq)]
pub struct Edges {
    /// Destination `i` hears from `sources[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<u32>,
    /// In a block, positions among the nodes of the source type.
    pub sources: Vec<u32>,
    /// Degrees in the whole graph, where asked for.
    pub degrees: Option<Degrees>,
    /// If the relation's edges have weights.
    pub weights: Option<Weights>,
}

impl Edges {
    /// Without degrees and weights.
    pub fn new(offsets: Vec<u32>, sources: Vec<u32>) -> Self {
        Self { offsets, sources, degrees: None, weights: None }
    }

    /// No edge into any of that many `destinations`.
    pub fn none_into(destinations: usize) -> Self {
        Self::new(vec![0; destinations + 1], Vec::new())
    }

    /// Appends more destinations, which have these `counts` of the `sources`.
    pub fn add_lists(&mut self, counts: &[u32], sources: impl IntoIterator<Item = u32>) {
        let mut end = self.sources.len() as u32;
        for count in counts {
            end += count;
            self.offsets.push(end);
        }
        self.sources.extend(sources);
    }

    /// The sources of one destination.
    #[inline]
    pub fn of(&self, destination: usize) -> &[u32] {
        &self.sources[self.span(destination)]
    }

    /// Where those lie among all sources.
    #[inline]
    pub fn span(&self, destination: usize) -> std::ops::Range<usize> {
        self.offsets[destination] as usize..self.offsets[destination + 1] as usize
    }
}

/// In-degrees in the whole graph, by which GCN normalises and a sampled sum is scaled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Degrees {
    /// Per node of the block that has the type of the destinations, not counting self-loops.
    pub without_loops: Vec<u32>,
    /// Per destination node, as stored.
    pub stored: Vec<u32>,
}

/// The weights of some picked edges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// Each pick's weight, divided by its chance of being picked. A sum over the picks then
    /// estimates that over all neighbours.
    pub picked: Vec<f32>,
    /// With [`Degrees`], the weights of the edges that those count `without_loops`, added up.
    pub totals: Vec<f32>,
}
