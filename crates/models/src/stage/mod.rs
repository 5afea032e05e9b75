//! A model is a list of stages, each of which turns a row per node into another row per node.
//!
//! A [`Stage`] is the shape of one: what it needs, and what that costs. Its [`Pass`] holds the
//! buffers, and computes it forwards and backwards. The rest of this crate knows stages only through
//! these two traits.

pub(crate) mod conv;

use std::sync::Arc;

use graphmill_base::Key;
use graphmill_kernels::{Block, Combine, Device, Result, Rows};

/// A position in the model's list of parameters.
pub(crate) type ParameterId = usize;

/// The input rows of each node type that a stage reads.
pub(crate) type Inputs<'a, D> = [Option<Rows<'a, D>>];

/// The randomness of one training step.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The share of hidden values that is dropped.
    pub dropout: f32,
    /// The purpose, the seed and the step.
    pub key: Key,
}

/// The order of one relation's two steps. Both give the same result but for rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// One product per destination. Best where sampling makes sources far outnumber destinations.
    AggregateFirst,
    /// One product per source. Best where the layer narrows and sources are shared by many edges.
    TransformFirst,
}

/// Whose input rows a stage reads once its projections are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// Only those of its destinations.
    Destinations,
    /// Those of all its sources.
    Sources,
}

/// A matrix with a row per source that depends on no edge. Exact inference makes it once, for all
/// the blocks that read it.
pub struct Projection<B> {
    /// The type of the sources.
    pub node_type: usize,
    /// The values in a row.
    pub width: usize,
    /// The rows that were last prepared.
    pub rows: B,
}

/// How large one relation is expected to be in a block.
#[derive(Clone, Copy)]
pub(crate) struct RelationSize {
    pub destinations: f64,
    pub sources: f64,
    pub edges: f64,
}

/// The shape of one stage. Wherever a method has a list of orders or sizes, it has one for each of
/// the stage's [`relations`](Self::relations).
pub(crate) trait Stage<D: Device>: Send + Sync {
    /// The block of a batch whose destinations it computes, from 0 at the input.
    fn block(&self) -> usize;

    /// The relations whose edges it sums over.
    fn relations(&self) -> Vec<usize>;

    /// The width of its result.
    fn width(&self) -> usize;

    /// The cheaper orders for training on blocks of these `sizes`.
    fn training_orders(&self, sizes: &[RelationSize]) -> Vec<Order>;

    /// The cheaper orders with every neighbour.
    fn inference_orders(&self) -> Vec<Order>;

    /// The relations over whose edges training sends a gradient back.
    fn reversed_relations(&self, orders: &[Order]) -> Vec<usize>;

    /// About how many values its pass holds in a training step on `block`.
    fn values_held(&self, orders: &[Order], block: &graphmill_sample::Block) -> usize;

    /// What `device` needs beside its buffers to run it on that many `threads`.
    fn working_bytes(&self, device: &D, threads: usize) -> u64;

    /// A pass with empty buffers.
    fn pass(self: Arc<Self>, orders: &[Order]) -> Box<dyn Pass<D>>;
}

/// What a stage is computed from.
pub(crate) struct Operands<'a, D: Device> {
    pub device: &'a D,
    /// The values of all the model's parameters.
    pub weights: &'a [D::Buffer],
    pub inputs: &'a Inputs<'a, D>,
}

impl<'a, D: Device> Operands<'a, D> {
    pub fn input(&self, node_type: usize) -> Rows<'a, D> {
        self.inputs[node_type].expect("every node type that a stage reads has rows")
    }
}

/// One stage's computation, in buffers that every batch reuses.
pub(crate) trait Pass<D: Device>: Send + Sync {
    /// Does all that depends on no edge. The inputs have `counts` rows of each node type.
    fn prepare(&mut self, operands: &Operands<'_, D>, counts: &[usize]) -> Result;

    /// What [`prepare`](Self::prepare) makes for each source.
    fn projections(&self) -> &[Projection<D::Buffer>];

    /// What [`forward`](Self::forward) reads of each node type's input.
    fn reads(&self) -> Vec<Option<Reads>>;

    /// Computes the destinations of `block`. The `projections` of its sources are by default those
    /// that were last prepared. With `noise`, this is a training step, and keeps what
    /// [`backward`](Self::backward) needs.
    fn forward(
        &mut self,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        projections: Option<&[Rows<'_, D>]>,
        noise: Option<Noise>,
    ) -> Result;

    /// A matrix per node type.
    fn results(&self) -> &[D::Buffer];

    /// The result of one type. The loss puts its gradient in this place.
    fn result_mut(&mut self, node_type: usize) -> &mut D::Buffer;

    /// Fills in the `gradients` of the stage's parameters. Those of its results come from the `later`
    /// stage; the last stage has them in place of the results.
    fn backward(
        &mut self,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        noise: Noise,
        later: Option<&Differentiated<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result;

    /// After [`backward`](Self::backward), the gradient of one node type's input rows. It is a sum
    /// that is yet to be computed, so that the stage before can do that within its own pass.
    fn input_gradient<'a>(
        &'a self,
        weights: &'a [D::Buffer],
        block: &'a Block<D>,
        node_type: usize,
    ) -> Combine<'a, D>;
}

/// A stage whose backward pass is done.
pub(crate) struct Differentiated<'a, D: Device> {
    pub pass: &'a dyn Pass<D>,
    pub weights: &'a [D::Buffer],
    pub block: &'a Block<D>,
}

impl<'a, D: Device> Differentiated<'a, D> {
    pub fn input_gradient(&self, node_type: usize) -> Combine<'a, D> {
        self.pass.input_gradient(self.weights, self.block, node_type)
    }
}
