//! A convolution over one block. For a node `i`:
//!
//! ```text
//! h_i = activation(norm(bias + root x_i + sum over paths of weight sum_j c_ij x_j))
//! ```
//!
//! It holds only the terms that can reach the labelled type. Each kind of term has a file with its
//! forward and its backward pass: `output` for all that is not a sum over neighbours, `messages` for
//! those sums, and `attention` for coefficients `c_ij` that are learned. `pass` calls them in order.

mod attention;
mod messages;
mod output;
mod pass;
mod shape;

use std::sync::Arc;

use graphmill_kernels::Device;
use graphmill_sample::Block;

use self::pass::ConvPass;
pub(crate) use self::shape::{Attention, Conv, Output, Path};
use super::{Order, Pass, RelationSize, Stage};

/// Moving one value through the caches costs about as much as this many multiply-adds in a product.
const MOVE_COST: f64 = 12.0;
/// Likewise a multiply-add in a sparse product.
const SPARSE_COST: f64 = 6.0;

impl Conv {
    fn cheaper_order(&self, path: &Path, size: RelationSize) -> Order {
        let RelationSize { destinations, sources, edges } = size;
        let inputs = self.input_widths[path.source] as f64;
        let outputs = path.projected_width as f64;
        let aggregate_first = destinations * inputs * outputs
            + MOVE_COST * edges * inputs * (path.heads() as f64).sqrt();
        let per_source = match self.nonzeros[path.source] {
            Some(nonzeros) => SPARSE_COST * nonzeros as f64 * outputs,
            None => inputs * outputs + MOVE_COST * inputs,
        };
        let transform_first = sources * per_source + MOVE_COST * edges * outputs;
        if transform_first < aggregate_first {
            Order::TransformFirst
        } else {
            Order::AggregateFirst
        }
    }
}

impl<D: Device> Stage<D> for Conv {
    fn block(&self) -> usize {
        self.number
    }

    fn relations(&self) -> Vec<usize> {
        self.paths.iter().map(|path| path.relation).collect()
    }

    fn width(&self) -> usize {
        self.width
    }

    fn training_orders(&self, sizes: &[RelationSize]) -> Vec<Order> {
        self.paths.iter().zip(sizes).map(|(path, &size)| self.cheaper_order(path, size)).collect()
    }

    /// The products cost the same either way, so the narrower rows are summed.
    fn inference_orders(&self) -> Vec<Order> {
        let order = |path: &Path| {
            let narrows = path.projected_width < self.summed_width(path);
            if narrows { Order::TransformFirst } else { Order::AggregateFirst }
        };
        self.paths.iter().map(order).collect()
    }

    fn reversed_relations(&self, orders: &[Order]) -> Vec<usize> {
        let is_reversed = |(path, order): &(&Path, &Order)| {
            self.passes_gradient[path.source]
                || (path.attention.is_some() && !D::CHAINS_IN_ONE_PASS)
                || **order == Order::TransformFirst
        };
        self.paths.iter().zip(orders).filter(is_reversed).map(|(path, _)| path.relation).collect()
    }

    fn values_held(&self, orders: &[Order], block: &Block) -> usize {
        let mut values = 0;
        for output in &self.outputs {
            // The result; the sum before a normalisation; and a gradient that cannot take its place.
            let copies = match output.norm {
                Some(_) => 3,
                None => 1 + usize::from(!D::CHAINS_IN_ONE_PASS),
            };
            values += copies * block.destinations[output.node_type] * self.width;
        }
        for (path, order) in self.paths.iter().zip(orders) {
            let sources = block.nodes[path.source].len();
            values += match order {
                Order::TransformFirst => 2 * sources * path.projected_width,
                Order::AggregateFirst => {
                    block.destinations[path.destination] * self.summed_width(path)
                }
            };
            if let Some(attention) = path.attention {
                let edges = block.edges[path.relation].sources.len();
                values += 4 * attention.heads * (sources + edges);
            }
        }
        values
    }

    fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        let summed_widths = self.paths.iter().map(|path| self.summed_width(path));
        let widest = summed_widths.chain(self.input_widths.clone()).fold(self.width, usize::max);
        let with_roots = self.outputs.iter().filter(|output| !output.roots.is_empty());
        let roots = with_roots.map(|output| self.width * self.input_widths[output.node_type]);
        let paths = self.paths.iter().map(|it| it.projected_width * self.input_widths[it.source]);
        device.working_bytes(threads, widest, roots.chain(paths).sum())
    }

    fn pass(self: Arc<Self>, orders: &[Order]) -> Box<dyn Pass<D>> {
        Box::new(ConvPass::new(self, orders))
    }
}
