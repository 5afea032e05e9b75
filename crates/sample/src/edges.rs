//! What a sampler picks.

/// The picked edges of one relation, grouped by destination.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edges {
    /// Destination `i` hears from `sources[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<u32>,
    /// In a block, positions among the nodes of the source type.
    pub sources: Vec<u32>,
    /// Degrees in the whole graph, where asked for.
    pub degrees: Option<Degrees>,
}

impl Edges {
    /// The sources of one destination.
    #[inline]
    pub fn of(&self, destination: usize) -> &[u32] {
        &self.sources[self.offsets[destination] as usize..self.offsets[destination + 1] as usize]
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
