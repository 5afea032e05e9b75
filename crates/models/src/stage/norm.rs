//! Layer normalisation of each destination's row, as a stage that follows another on its block.

use std::sync::Arc;

use graphmill_kernels::{Activation, Block, Combine, Device, Result, Rows};

use super::{
    Later, Noise, Operands, Order, ParameterId, Pass, Projection, Reads, Stage, own, pass_cost,
};

pub(crate) struct Norm {
    pub width: usize,
    /// Per node type that is computed, the weight and the bias.
    pub affine: Vec<Option<[ParameterId; 2]>>,
}

impl Norm {
    /// Each node type that is computed, with its weight and its bias.
    fn node_types(&self) -> impl Iterator<Item = (usize, [ParameterId; 2])> {
        self.affine.iter().enumerate().filter_map(|(node_type, &ids)| Some((node_type, ids?)))
    }

    fn rows(&self, block: &graphmill_sample::Block) -> usize {
        self.node_types().map(|(node_type, _)| block.destinations[node_type]).sum()
    }
}

impl<D: Device> Stage<D> for Norm {
    fn width(&self) -> usize {
        self.width
    }

    fn values_held(&self, _: &[Order], block: &graphmill_sample::Block) -> usize {
        self.rows(block) * self.width
    }

    fn work(&self, _: &[Order], block: &graphmill_sample::Block) -> f64 {
        2.0 * pass_cost(self.width) * self.rows(block) as f64
    }

    fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        device.working_bytes(threads, self.width, 2 * self.width)
    }

    fn pass(self: Arc<Self>, _: &[Order]) -> Box<dyn Pass<D>> {
        let results = self.affine.iter().map(|_| D::Buffer::default()).collect();
        Box::new(NormPass { shape: self, results })
    }
}

struct NormPass<B> {
    shape: Arc<Norm>,
    /// Per node type. The backward pass replaces them by the gradients of the inputs.
    results: Vec<B>,
}

impl<D: Device> Pass<D> for NormPass<D::Buffer> {
    fn prepare(&mut self, _: &Operands<'_, D>, _: &[usize]) -> Result {
        Ok(())
    }

    fn projections(&self) -> &[Projection<D::Buffer>] {
        &[]
    }

    fn reads(&self) -> Vec<Option<Reads>> {
        self.shape.affine.iter().map(|ids| ids.map(|_| Reads::Destinations)).collect()
    }

    fn forward(
        &mut self,
        operands: &Operands<'_, D>,
        _: &Block<D>,
        _: Option<&[Rows<'_, D>]>,
        _: Option<Noise>,
    ) -> Result {
        for (node_type, ids) in self.shape.node_types() {
            let affine = ids.map(|id| &operands.weights[id]);
            let result = &mut self.results[node_type];
            operands.device.layer_norm(
                operands.matrix(node_type),
                affine,
                Activation::NONE,
                result,
            )?;
        }
        Ok(())
    }

    fn results(&self) -> &[D::Buffer] {
        &self.results
    }

    fn result_mut(&mut self, node_type: usize) -> &mut D::Buffer {
        &mut self.results[node_type]
    }

    fn backward(
        &mut self,
        operands: &Operands<'_, D>,
        _: &Block<D>,
        _: Noise,
        later: Option<&Later<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        let device = operands.device;
        for (node_type, ids) in self.shape.node_types() {
            let gradient = &mut self.results[node_type];
            if let Some(later) = later {
                device.combine(later.input_gradient(node_type), gradient)?;
            }
            let input = operands.matrix(node_type);
            let weight = &operands.weights[ids[0]];
            let affine = gradients.get_disjoint_mut(ids).expect("distinct parameters");
            // Without an activation, no result is needed, and any matrix of its shape will do.
            device.layer_norm_backward(
                gradient,
                (Activation::NONE, input),
                input,
                weight,
                affine,
            )?;
        }
        Ok(())
    }

    fn input_gradient<'a>(
        &'a self,
        _: &'a [D::Buffer],
        block: &'a Block<D>,
        node_type: usize,
    ) -> Combine<'a, D> {
        let terms = vec![own(&self.results[node_type])];
        Combine::sum(block.destinations[node_type], self.shape.width, terms)
    }
}
