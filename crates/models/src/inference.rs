//! One stage by itself, as exact inference runs it: its projections once, and then block after block.

use std::sync::Arc;

use graphmill_kernels::{Block, Device, Result, Rows};

use crate::model::Model;
use crate::stage::{Operands, Pass, Projection, Reads};

/// One layer of a model, with the buffers that its blocks reuse.
pub struct LayerPass<'a, D: Device> {
    device: &'a D,
    weights: &'a [D::Buffer],
    pass: Box<dyn Pass<D>>,
}

impl<'a, D: Device> LayerPass<'a, D> {
    /// A pass of layer number `layer`.
    pub fn new(device: &'a D, model: &'a Model<D>, layer: usize) -> Self {
        let stage = &model.stages[layer];
        let pass = Arc::clone(stage).pass(&stage.inference_orders());
        Self { device, weights: model.values(), pass }
    }

    /// Does all that depends on no edge. `inputs` has `counts` rows of each node type.
    pub fn prepare(&mut self, inputs: &[Option<Rows<'_, D>>], counts: &[usize]) -> Result {
        self.pass.prepare(&Operands { device: self.device, weights: self.weights, inputs }, counts)
    }

    /// What [`prepare`](Self::prepare) makes for each source.
    pub fn projections(&self) -> &[Projection<D::Buffer>] {
        self.pass.projections()
    }

    /// What [`infer`](Self::infer) reads of each node type's input.
    pub fn reads(&self) -> Vec<Option<Reads>> {
        self.pass.reads()
    }

    /// Computes the destinations of `block`, and returns a matrix per node type. `inputs` has what it
    /// [`reads`](Self::reads), and `projections` the rows of the block's sources in each of those.
    pub fn infer(
        &mut self,
        block: &Block<D>,
        inputs: &[Option<Rows<'_, D>>],
        projections: &[Rows<'_, D>],
    ) -> Result<&[D::Buffer]> {
        let operands = Operands { device: self.device, weights: self.weights, inputs };
        self.pass.forward(&operands, block, Some(projections), None)?;
        Ok(self.pass.results())
    }
}
