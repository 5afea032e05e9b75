//! The terms of a convolution, and which parameters belong to each.

use graphmill_kernels::Function;

use crate::stage::{ParameterId, Site};

#[derive(Debug)]
pub(crate) struct Conv {
    /// What keys the dropout of its result.
    pub site: Site,
    /// Per node type.
    pub input_widths: Vec<usize>,
    /// Per node type, the non-zero values in a row of a sparse input.
    pub nonzeros: Vec<Option<usize>>,
    /// Per node type, whether anything before this stage learns from its input's gradient.
    pub passes_gradient: Vec<bool>,
    /// Whether training applies dropout to its input rows as they are read.
    pub has_dropped_inputs: bool,
    /// Whether the graph has so many relations that they are best taken in bundles.
    pub has_many_relations: bool,
    pub width: usize,
    /// The activation. Without one, there is no normalisation and no dropout either.
    pub function: Option<Function>,
    pub outputs: Vec<Output>,
    pub paths: Vec<Path>,
}

/// The terms of one destination type that involve no neighbour.
#[derive(Debug)]
pub(crate) struct Output {
    pub node_type: usize,
    /// Weights on the node's own row. Several are added up first, and so cost one product.
    pub roots: Vec<ParameterId>,
    pub sides: Vec<Side>,
    pub biases: Vec<ParameterId>,
    /// The normalisation's weight and bias.
    pub norm: Option<[ParameterId; 2]>,
}

/// A weight on one of the model's side inputs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    /// The place of its rows among the stage's inputs.
    pub input: usize,
    pub weight: ParameterId,
}

/// The messages along one relation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub relation: usize,
    pub source: usize,
    pub destination: usize,
    pub weight: ParameterId,
    /// The rows of the weight: all heads side by side.
    pub projected_width: usize,
    pub attention: Option<Attention>,
    /// Whether the maximum over the neighbours takes the place of their sum.
    pub takes_max: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Attention {
    /// For sources, then for destinations.
    pub vectors: [ParameterId; 2],
    pub heads: usize,
    /// 1 where heads are concatenated, and 1 / heads where they are averaged.
    pub scale: f32,
    /// What gives the destinations their scores: the path's weight, unless their width is another.
    pub destination_weight: ParameterId,
}

impl Output {
    /// With no terms yet.
    pub fn new(node_type: usize) -> Self {
        Self { node_type, roots: Vec::new(), sides: Vec::new(), biases: Vec::new(), norm: None }
    }
}

impl Conv {
    /// Whether it takes its relations in bundles. Attention and a maximum cannot.
    pub fn prefers_bundles(&self) -> bool {
        let is_plain_sum = |path: &Path| path.attention.is_none() && !path.takes_max;
        self.has_many_relations && self.paths.iter().all(is_plain_sum)
    }

    /// The width of the sums along `path` before its weight: an input row for each head.
    pub fn summed_width(&self, path: &Path) -> usize {
        path.heads() * self.input_widths[path.source]
    }
}

impl Path {
    /// Whether it has attention from one node type to another.
    pub fn attends_across(&self) -> bool {
        self.attention.is_some() && self.source != self.destination
    }

    pub fn heads(&self) -> usize {
        self.attention.map_or(1, |attention| attention.heads)
    }
}
