//! The arguments of [`Device`] operations.
//!
//! Weights are `[out, in]`, as in PyTorch. With `H` heads, a row is either `H` slices side by side
//! or a single slice that all heads share: every head reads a shared input, and adds into a shared
//! output. Which it is follows from the widths.

use graphmill_base::Key;

use crate::{Bundle, Device};

/// The nodes and edges of one layer of one batch, on a device.
pub struct Block<D: Device> {
    /// Per node type, the ids of the source nodes. The destinations come first.
    pub nodes: Vec<D::Index>,
    /// Per node type, the number of source nodes.
    pub sources: Vec<usize>,
    /// Per node type, the number of destination nodes.
    pub destinations: Vec<usize>,
    /// Per relation, the edges. It may be empty if the layer reads none of them in this form.
    pub edges: Vec<D::Edges>,
    /// In their place, for a layer that takes its relations in bundles.
    pub bundles: Vec<Bundle<D>>,
}

/// How much each edge counts when a destination sums its sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weighting {
    /// The mean; zero where there is no edge.
    Mean,
    /// The sum, scaled up by the share of the neighbours that was picked. Edges that come without
    /// degrees are taken to be all that there are.
    Sum,
    /// GCN's normalisation by the whole graph's degrees, over exactly one self-loop per node.
    Degree,
    /// The sum over the roots of both ends' degrees, as in LightGCN. Its edges may join two types,
    /// so their [`without_loops`](graphmill_sample::Degrees::without_loops) are the sources' degrees.
    Symmetric,
    /// Coefficients from [`Device::edge_softmax`], over exactly one self-loop per node.
    Attention,
    /// The same between two node types, so without self-loops.
    CrossAttention,
}

/// A table that rows can be read from.
pub enum Source<'a, D: Device> {
    /// A computed matrix, or a parameter.
    Buffer(&'a D::Buffer),
    /// Input features in their stored type.
    Features(&'a D::Features),
}

/// A table and an index into it. Operations read through it, so rows are never copied up front.
pub struct Rows<'a, D: Device> {
    /// The table.
    pub source: Source<'a, D>,
    /// Row `i` is row `index[i]` of the table; without an index, row `i` itself.
    pub index: Option<&'a D::Index>,
    /// Applied to each row as it is read. Such rows cannot be summed over edges.
    pub dropout: Option<Dropout<'a, D>>,
}

impl<'a, D: Device> Rows<'a, D> {
    /// All rows of `buffer`, in order.
    pub fn of(buffer: &'a D::Buffer) -> Self {
        Self::new(Source::Buffer(buffer), None)
    }

    /// The rows of `source` at `index`, as they are.
    pub fn new(source: Source<'a, D>, index: Option<&'a D::Index>) -> Self {
        Self { source, index, dropout: None }
    }
}

/// Edges to sum over.
pub struct Route<'a, D: Device> {
    /// The edges, with their [`Weighting`].
    pub edges: &'a D::Edges,
    /// For [`Weighting::Attention`], a coefficient per edge and head.
    pub attention: Option<&'a D::Buffer>,
}

/// Which input rows make up output row `i`.
pub enum Gather<'a, D: Device> {
    /// Row `i`, or zero if the input has fewer rows.
    Own,
    /// The weighted sum over the sources of destination `i`.
    Sources(Route<'a, D>),
    /// The weighted sum over the destinations of source `i`: the gradient of `Sources`.
    Destinations(Route<'a, D>),
}

/// A multiplication by a weight matrix.
pub struct Product<'a, D: Device> {
    /// `[heads * out, in]`; each head owns consecutive rows.
    pub weight: &'a D::Buffer,
    /// Each head multiplies its own `in` columns of the gathered row.
    pub heads: usize,
    /// Map `out` columns back to `in` columns instead: the gradient of the product.
    pub transposed: bool,
}

/// One summand of [`Combine`].
pub struct Term<'a, D: Device> {
    /// What is read.
    pub input: Rows<'a, D>,
    /// Which rows of it.
    pub gather: Gather<'a, D>,
    /// What the gathered rows are multiplied by.
    pub product: Option<Product<'a, D>>,
    /// Receives the gathered rows of a term with a product, which its weight's gradient needs.
    pub keep: Option<&'a mut D::Buffer>,
}

impl<'a, D: Device> Term<'a, D> {
    /// Gathers from `input`, with no product.
    pub fn new(input: Rows<'a, D>, gather: Gather<'a, D>) -> Self {
        Self { input, gather, product: None, keep: None }
    }

    /// Multiplies from `in` columns to `out` columns.
    pub fn times(self, weight: &'a D::Buffer, heads: usize) -> Self {
        Self { product: Some(Product { weight, heads, transposed: false }), ..self }
    }

    /// Multiplies from `out` columns back to `in` columns.
    pub fn back_through(self, weight: &'a D::Buffer, heads: usize) -> Self {
        Self { product: Some(Product { weight, heads, transposed: true }), ..self }
    }
}

/// `activation(bias + sum of terms)`.
pub struct Combine<'a, D: Device> {
    /// Rows of the result.
    pub rows: usize,
    /// Columns of the result.
    pub width: usize,
    /// Added in this order.
    pub terms: Vec<Term<'a, D>>,
    /// One row.
    pub bias: Option<&'a D::Buffer>,
    /// Applied last.
    pub activation: Option<Activation<'a, D>>,
}

impl<'a, D: Device> Combine<'a, D> {
    /// The plain sum of `terms`.
    pub fn sum(rows: usize, width: usize, terms: Vec<Term<'a, D>>) -> Self {
        Self { rows, width, terms, bias: None, activation: None }
    }
}

/// A non-linearity. All keep NaN, so that a fault reaches the loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Function {
    /// None at all, for dropout or a normalisation by itself.
    Identity,
    Relu,
    Elu,
    /// With a slope of [`LEAK`](Self::LEAK) below zero.
    LeakyRelu,
    /// `x` times the normal distribution function of `x`.
    Gelu,
}

impl Function {
    /// As in torch.
    pub const LEAK: f32 = 0.01;

    /// Whether the backward operations must be given its input in place of its result. The slope of
    /// the others follows from the result, which saves storing both.
    pub fn needs_input(self) -> bool {
        self == Self::Gelu
    }
}

/// Dropout whose mask is a function of the node and the column, not of the place in the batch.
pub struct Dropout<'a, D: Device> {
    /// The share that is zeroed, from 0 up to but not including 1.
    pub probability: f32,
    /// An element is kept if `key.with(node).column(column)` is at least `probability` * 2^32.
    pub key: Key,
    /// The node of each row.
    pub nodes: &'a D::Index,
}

/// What follows a hidden layer.
pub struct Activation<'a, D: Device> {
    /// The non-linearity.
    pub function: Function,
    /// Applied after it.
    pub dropout: Option<Dropout<'a, D>>,
}

impl<'a, D: Device> Activation<'a, D> {
    /// Leaves every value as it is.
    pub const NONE: Self = Self { function: Function::Identity, dropout: None };
}

/// A request for the gradient of the weight in one [`Product`].
pub struct WeightGradient<'a, D: Device> {
    /// The rows that were multiplied.
    pub input: Rows<'a, D>,
    /// As in the product.
    pub heads: usize,
    /// Has the weight's shape already, and is overwritten.
    pub out: &'a mut D::Buffer,
}

/// A sum by attention that has been taken, as its gradient needs it.
pub struct Attended<'a, D: Device> {
    /// The edges, loaded as reversible.
    pub edges: &'a D::Edges,
    /// What [`Device::edge_softmax`] was given.
    pub scores: &'a D::Buffer,
    /// Likewise.
    pub scale: f32,
    /// What it returned.
    pub attention: &'a D::Buffer,
    /// The source rows that were summed with those coefficients.
    pub values: Rows<'a, D>,
}

/// Maxima over edges that have been taken, as their gradient needs them.
pub struct Maxima<'a, D: Device> {
    /// The edges, loaded as reversible.
    pub edges: &'a D::Edges,
    /// What [`Device::edge_max`] was given.
    pub input: Rows<'a, D>,
    /// What it returned.
    pub values: &'a D::Buffer,
}

/// The results of [`Device::chain_attention_backward`]: each is the gradient of what it names.
pub struct AttentionGradients<'a, D: Device> {
    /// The weighted sums.
    pub sums: &'a mut D::Buffer,
    /// The scores.
    pub scores: &'a mut D::Buffer,
    /// The matrix that made them. It has its shape already.
    pub folded: &'a mut D::Buffer,
    /// If not, only `folded` is, and a device need not store the other two.
    pub are_all_read: bool,
}

/// A loss over a model's outputs and targets of the same shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Cross-entropy. A row's target is its weight at its class, and zero elsewhere.
    Softmax,
    /// Binary cross-entropy per column. A target is its weight for a positive, minus its weight
    /// for a negative, and zero if unknown.
    Sigmoid,
    /// The sum of the squared differences. A target may be [`UNKNOWN`](Self::UNKNOWN).
    Squared,
    /// The sum of the absolute differences, likewise.
    Absolute,
}

impl Loss {
    /// A target that adds nothing to a loss of differences. It is not NaN, which some compilers of
    /// GPU kernels assume never to occur.
    pub const UNKNOWN: f32 = f32::MAX;
}

/// How two rows are multiplied, value by value. A complex row has its real parts in its first half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multiplication {
    /// As real numbers.
    Real,
    /// As complex numbers.
    Complex,
    /// The first by the complex conjugate of the second: the gradient of `Complex`.
    Conjugate,
}

/// A loss that wants the score `p` of an edge above the scores `n` of its negatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PairLoss {
    /// Half of `softplus(-p)`, and half of the mean of `softplus(n)`.
    Binary,
    /// The mean of `softplus(n - p)`.
    Bpr,
    /// The cross-entropy of choosing `p` among them all.
    Softmax,
}

/// The scores that a [`PairLoss`] compares. It replaces them by their gradients.
pub struct Ranked<'a, D: Device> {
    /// One column, with a row per edge.
    pub positives: &'a mut D::Buffer,
    /// `per_edge` values for each edge, one edge after another, in a matrix of any shape.
    pub negatives: &'a mut D::Buffer,
    /// How many negatives each edge has.
    pub per_edge: usize,
    /// For each edge, the [`Counted`] negatives.
    pub counted: &'a D::Index,
}

/// Which of an edge's negatives count: those from `first` up to `end`, but for two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counted {
    /// The place of the first.
    pub first: u32,
    /// The place after the last.
    pub end: u32,
    /// Each is [`NONE`](Self::NONE), or a place in that range that the other is not.
    pub skipped: [u32; 2],
}

impl Counted {
    /// No place.
    pub const NONE: u32 = u32::MAX;
    /// The entries that it takes in an index.
    pub const WORDS: usize = 4;

    /// Those entries.
    pub fn to_words(self) -> [u32; Self::WORDS] {
        [self.first, self.end, self.skipped[0], self.skipped[1]]
    }
}

/// The constants of one step of Adam:
/// `p = shrink * p - step_size * m / (sqrt(v) / correction + epsilon)`, with `weight_decay * p` in
/// the gradient.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct AdamStep {
    pub step_size: f32,
    pub correction: f32,
    pub epsilon: f32,
    pub weight_decay: f32,
    /// AdamW's decay, which does not pass through the moments; 1 without it.
    pub shrink: f32,
    /// One minus each of the two betas: how far a moment moves towards the new gradient.
    pub rates: [f32; 2],
}

/// One parameter in [`Device::adam_for_all`].
pub struct AdamState<'a, D: Device> {
    /// Of the parameter's shape.
    pub gradient: &'a D::Buffer,
    /// As in [`Device::adam`].
    pub parameter_and_moments: [&'a mut D::Buffer; 3],
}

// Deriving would demand `D: Copy`, though these hold only references.
macro_rules! copyable {
    ($($name:ident),*) => {$(
        impl<D: Device> Copy for $name<'_, D> {}
        impl<D: Device> Clone for $name<'_, D> {
            fn clone(&self) -> Self {
                *self
            }
        }
    )*};
}
copyable!(Source, Rows, Route, Gather, Product, Dropout, Activation, Attended);
