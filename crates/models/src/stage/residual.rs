//! A stage whose result is added to each destination's own input row.

use std::sync::Arc;

use graphmill_kernels::{Block, Combine, Device, Gather, Result, Rows, Term};

use super::{
    Later, Noise, Operands, Order, Pass, Projection, Reads, RelationSize, Stage, own, pass_cost,
};

pub(crate) struct Residual<D: Device> {
    /// Its result is as wide as its input.
    pub branch: Arc<dyn Stage<D>>,
    /// Per node type, whether the branch computes it.
    pub is_computed: Vec<bool>,
}

impl<D: Device> Residual<D> {
    fn node_types(&self) -> impl Iterator<Item = usize> {
        (0..self.is_computed.len()).filter(|&node_type| self.is_computed[node_type])
    }

    fn rows(&self, block: &graphmill_sample::Block) -> usize {
        self.node_types().map(|node_type| block.destinations[node_type]).sum()
    }
}

impl<D: Device> Stage<D> for Residual<D> {
    fn relations(&self) -> Vec<usize> {
        self.branch.relations()
    }

    fn width(&self) -> usize {
        self.branch.width()
    }

    fn training_orders(&self, sizes: &[RelationSize]) -> Vec<Order> {
        self.branch.training_orders(sizes)
    }

    fn inference_orders(&self) -> Vec<Order> {
        self.branch.inference_orders()
    }

    fn reversed_relations(&self, orders: &[Order]) -> Vec<usize> {
        self.branch.reversed_relations(orders)
    }

    fn values_held(&self, orders: &[Order], block: &graphmill_sample::Block) -> usize {
        self.branch.values_held(orders, block) + self.rows(block) * self.width()
    }

    fn work(&self, orders: &[Order], block: &graphmill_sample::Block) -> f64 {
        self.branch.work(orders, block) + 2.0 * pass_cost(self.width()) * self.rows(block) as f64
    }

    fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        self.branch.working_bytes(device, threads)
    }

    fn pass(self: Arc<Self>, orders: &[Order]) -> Box<dyn Pass<D>> {
        let branch = Arc::clone(&self.branch).pass(orders);
        let results = self.is_computed.iter().map(|_| D::Buffer::default()).collect();
        Box::new(ResidualPass { shape: self, branch, results })
    }
}

struct ResidualPass<D: Device> {
    shape: Arc<Residual<D>>,
    branch: Box<dyn Pass<D>>,
    /// Per node type. The backward pass replaces them by their gradients.
    results: Vec<D::Buffer>,
}

impl<D: Device> Pass<D> for ResidualPass<D> {
    fn prepare(&mut self, operands: &Operands<'_, D>, counts: &[usize]) -> Result {
        self.branch.prepare(operands, counts)
    }

    fn projections(&self) -> &[Projection<D::Buffer>] {
        self.branch.projections()
    }

    fn reads(&self) -> Vec<Option<Reads>> {
        let mut reads = self.branch.reads();
        for node_type in self.shape.node_types() {
            reads[node_type].get_or_insert(Reads::Destinations);
        }
        reads
    }

    fn forward(
        &mut self,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        projections: Option<&[Rows<'_, D>]>,
        noise: Option<Noise>,
    ) -> Result {
        self.branch.forward(operands, block, projections, noise)?;
        for node_type in self.shape.node_types() {
            let input = Term::new(operands.input(node_type), Gather::Own);
            let terms = vec![input, own(&self.branch.results()[node_type])];
            let sum = Combine::sum(block.destinations[node_type], self.shape.width(), terms);
            operands.device.combine(sum, &mut self.results[node_type])?;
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
        block: &Block<D>,
        noise: Noise,
        later: Option<&Later<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        // Both the branch and the stage before read this gradient, so it is computed here, once.
        if let Some(later) = later {
            for node_type in self.shape.node_types() {
                let gradient = later.input_gradient(node_type);
                operands.device.combine(gradient, &mut self.results[node_type])?;
            }
        }
        let width = self.shape.width();
        let given = Later::Given { gradients: &self.results, rows: &block.destinations, width };
        self.branch.backward(operands, block, noise, Some(&given), gradients)
    }

    fn input_gradient<'a>(
        &'a self,
        weights: &'a [D::Buffer],
        block: &'a Block<D>,
        node_type: usize,
    ) -> Combine<'a, D> {
        let mut gradient = self.branch.input_gradient(weights, block, node_type);
        if self.shape.is_computed[node_type] {
            gradient.terms.push(own(&self.results[node_type]));
        }
        gradient
    }
}
