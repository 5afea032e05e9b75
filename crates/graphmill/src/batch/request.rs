//! What to sample for one batch.

use graphmill_sample::{Draw, Fanout};

/// The seed nodes of one batch, and how their neighbours are drawn.
pub(crate) struct SampleRequest<'a> {
    pub node_type: usize,
    pub seeds: &'a [u32],
    pub draw: Draw,
    /// `[hop][relation]`. The last hop feeds layer number `first_layer`.
    pub fanouts: &'a [Vec<Fanout>],
    pub first_layer: usize,
}
