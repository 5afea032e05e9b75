//! What the training loop reports of each step.

use graphmill_features::Hits;

/// A step that has been taken.
#[derive(Default)]
pub(crate) struct Step<'a> {
    /// From 0 at the start of the run.
    pub number: u64,
    /// Whether the model has taken no later step, and so can be saved.
    pub is_latest: bool,
    /// The examples of all ranks.
    pub examples: &'a [u32],
    /// How many of them are this rank's.
    pub own_examples: usize,
    /// On rank 0, the model's output for each example, from before the update.
    pub outputs: Vec<f32>,
    /// The weighted sum of the examples' losses.
    pub loss: f64,
    /// The sum of their weights.
    pub weight: f64,
    /// The distinct nodes that this rank's share of the batch read.
    pub input_nodes: usize,
    /// How many of their rows came from this rank's cache in front of the disk.
    pub hits: Hits,
    /// From the end of the step before, or from when the first of these steps was asked for.
    pub seconds: f64,
}

/// What the observer of a step wants next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    GoOn,
    /// To see all steps up to the latest before another is taken, so that the model can be saved.
    CatchUp,
    /// To take no further step.
    End,
}
