//! A layer of LightGCN (He and others, 2020): each node adds its neighbours' rows to its own,
//! each over the roots of both degrees. It has no weights.
//!
//! The paper averages the rows of all layers. Adding to a node's own row weighs them by binomial
//! coefficients instead, and needs only the layer before, as exact inference does.
//!
//! Its encoder is the same stage without edges, which adds each side input times a weight.

use std::sync::Arc;

use graphmill_kernels::{
    Block, Combine, Device, Gather, Result, Route, Rows, Term, WeightGradient,
};
use graphmill_sample::Fanout;

use super::conv::Side;
use super::{
    Later, Noise, Operands, Order, Pass, Projection, Reads, RelationSize, Stage, own, pass_cost,
};
use crate::spec::Spec;

#[derive(Clone, Copy)]
struct Path {
    relation: usize,
    source: usize,
    destination: usize,
}

pub(crate) struct Propagation {
    width: usize,
    /// Per node type.
    is_computed: Vec<bool>,
    paths: Vec<Path>,
    /// Per node type.
    pub sides: Vec<Vec<Side>>,
}

impl Propagation {
    /// The layer of `spec` on one `hop`.
    pub fn new(spec: &Spec, hop: usize, is_computed: &[bool]) -> Self {
        let mut paths = Vec::new();
        for (relation, ends) in spec.schema.relations.iter().enumerate() {
            if is_computed[ends.destination] && spec.fanouts[hop][relation] != Fanout::AtMost(0) {
                paths.push(Path { relation, source: ends.source, destination: ends.destination });
            }
        }
        Self {
            width: spec.hidden,
            is_computed: is_computed.into(),
            paths,
            sides: vec![Vec::new(); is_computed.len()],
        }
    }

    fn node_types(&self) -> impl Iterator<Item = usize> {
        (0..self.is_computed.len()).filter(|&node_type| self.is_computed[node_type])
    }

    fn rows(&self, block: &graphmill_sample::Block) -> usize {
        self.node_types().map(|node_type| block.destinations[node_type]).sum()
    }
}

impl<D: Device> Stage<D> for Propagation {
    fn relations(&self) -> Vec<usize> {
        self.paths.iter().map(|path| path.relation).collect()
    }

    fn width(&self) -> usize {
        self.width
    }

    fn training_orders(&self, sizes: &[RelationSize]) -> Vec<Order> {
        vec![Order::AggregateFirst; sizes.len()]
    }

    fn inference_orders(&self) -> Vec<Order> {
        vec![Order::AggregateFirst; self.paths.len()]
    }

    fn reversed_relations(&self, _: &[Order]) -> Vec<usize> {
        Stage::<D>::relations(self)
    }

    fn values_held(&self, _: &[Order], block: &graphmill_sample::Block) -> usize {
        self.rows(block) * self.width
    }

    fn work(&self, _: &[Order], block: &graphmill_sample::Block) -> f64 {
        let edges = self.paths.iter().map(|path| block.edges[path.relation].sources.len());
        pass_cost(self.width) * (self.rows(block) + edges.sum::<usize>()) as f64
    }

    fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        device.working_bytes(threads, self.width, 0)
    }

    fn pass(self: Arc<Self>, _: &[Order]) -> Box<dyn Pass<D>> {
        let results = self.is_computed.iter().map(|_| D::Buffer::default()).collect();
        Box::new(PropagationPass { shape: self, results })
    }
}

struct PropagationPass<B> {
    shape: Arc<Propagation>,
    /// Per node type. The backward pass replaces them by their gradients.
    results: Vec<B>,
}

fn route<'a, D: Device>(block: &'a Block<D>, path: &Path) -> Route<'a, D> {
    Route { edges: &block.edges[path.relation], attention: None }
}

impl<D: Device> Pass<D> for PropagationPass<D::Buffer> {
    fn prepare(&mut self, _: &Operands<'_, D>, _: &[usize]) -> Result {
        Ok(())
    }

    fn projections(&self) -> &[Projection<D::Buffer>] {
        &[]
    }

    fn reads(&self) -> Vec<Option<Reads>> {
        let own = self.shape.is_computed.iter().map(|it| it.then_some(Reads::Destinations));
        let mut reads: Vec<_> = own.collect();
        for path in &self.shape.paths {
            reads[path.source] = Some(Reads::Sources);
        }
        reads
    }

    fn forward(
        &mut self,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        _: Option<&[Rows<'_, D>]>,
        _: Option<Noise>,
    ) -> Result {
        for node_type in self.shape.node_types() {
            let mut terms = vec![Term::new(operands.input(node_type), Gather::Own)];
            for path in self.shape.paths.iter().filter(|path| path.destination == node_type) {
                let neighbors = Gather::Sources(route(block, path));
                terms.push(Term::new(operands.input(path.source), neighbors));
            }
            for side in &self.shape.sides[node_type] {
                let rows = Term::new(operands.input(side.input), Gather::Own);
                terms.push(rows.times(&operands.weights[side.weight], 1));
            }
            let sum = Combine::sum(block.destinations[node_type], self.shape.width, terms);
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
        _: &Block<D>,
        _: Noise,
        later: Option<&Later<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        let device = operands.device;
        for node_type in self.shape.node_types() {
            let gradient = &mut self.results[node_type];
            if let Some(later) = later {
                device.combine(later.input_gradient(node_type), gradient)?;
            }
            for side in &self.shape.sides[node_type] {
                let input = operands.input(side.input);
                let wanted = WeightGradient { input, heads: 1, out: &mut gradients[side.weight] };
                device.combine_backward(gradient, None, vec![wanted], None)?;
            }
        }
        Ok(())
    }

    fn input_gradient<'a>(
        &'a self,
        _: &'a [D::Buffer],
        block: &'a Block<D>,
        node_type: usize,
    ) -> Combine<'a, D> {
        let mut terms = Vec::new();
        if self.shape.is_computed[node_type] {
            terms.push(own(&self.results[node_type]));
        }
        for path in self.shape.paths.iter().filter(|path| path.source == node_type) {
            let gradient = Rows::of(&self.results[path.destination]);
            terms.push(Term::new(gradient, Gather::Destinations(route(block, path))));
        }
        Combine::sum(block.sources[node_type], self.shape.width, terms)
    }
}
