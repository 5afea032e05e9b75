//! A whole model over one batch, forwards and backwards, in buffers that every batch reuses.

use graphmill_kernels::{Block, Device, Loss, Result, Rows};
use graphmill_sample::Key;

use crate::backward::{Backward, PathGradients};
use crate::forward::{LayerPass, defaults};
use crate::layer::Output;
use crate::{Model, Order, Orders, Role};

/// A sampled batch, ready on a device.
pub struct Batch<D: Device> {
    /// A block per layer, the input layer's first.
    pub blocks: Vec<Block<D>>,
    /// Per node type that has features: a table, and the row in it of each of the first block's nodes.
    pub features: Vec<Option<(D::Features, D::Index)>>,
}

impl<D: Device> Batch<D> {
    /// The input rows of each node type: its features, or else its embedding in `model`.
    pub fn inputs<'a>(&'a self, model: &'a Model<D>) -> Vec<Option<Rows<'a, D>>> {
        model.inputs(&self.features, &self.blocks[0].nodes)
    }
}

/// The randomness of one training step.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The share of hidden values that is dropped.
    pub dropout: f32,
    /// The purpose, the seed and the step.
    pub key: Key,
}

/// The activations and gradients of a model.
pub struct Workspace<D: Device> {
    passes: Vec<LayerPass<D>>,
    /// Per layer and node type, the gradient of the output.
    result_gradients: Vec<Vec<D::Buffer>>,
    path_gradients: Vec<Vec<PathGradients<D::Buffer>>>,
    gradients: Vec<D::Buffer>,
    losses: D::Buffer,
}

fn layer_inputs<'a, D: Device>(
    model: &'a Model<D>,
    batch: &'a Batch<D>,
    earlier: &'a [LayerPass<D>],
) -> Vec<Option<Rows<'a, D>>> {
    match earlier.last() {
        Some(previous) => previous.results.iter().map(|it| Some(Rows::of(it))).collect(),
        None => batch.inputs(model),
    }
}

impl<D: Device> Workspace<D> {
    /// Batches must be loaded with the same `orders`.
    pub fn new(device: &D, model: &Model<D>, orders: &Orders) -> Result<Self> {
        let layers = || model.layers.iter();
        let gradients = model
            .parameters
            .iter()
            .map(|it| device.zeros(if it.role == Role::Dense { it.rows() } else { 0 }, it.width()));
        Ok(Self {
            passes: layers()
                .zip(&orders.0)
                .map(|(layer, it)| LayerPass::new(layer, it.clone()))
                .collect(),
            result_gradients: layers().map(|layer| defaults(layer.input_widths.len())).collect(),
            path_gradients: layers().map(|layer| defaults(layer.paths.len())).collect(),
            gradients: gradients.collect::<Result<_>>()?,
            losses: D::Buffer::default(),
        })
    }

    /// About what its buffers hold in a training step on `blocks`.
    pub fn bytes_for(&self, model: &Model<D>, blocks: &[graphmill_sample::Block]) -> u64 {
        let mut values = 0;
        for ((layer, pass), block) in model.layers.iter().zip(&self.passes).zip(blocks) {
            // The result, its gradient, and the sum before a normalisation.
            let copies = |output: &Output| 2 + usize::from(output.norm.is_some());
            values += layer
                .outputs
                .iter()
                .map(|it| copies(it) * block.destinations[it.node_type] * layer.width)
                .sum::<usize>();
            for (path, &order) in layer.paths.iter().zip(&pass.orders) {
                let (sources, inputs) =
                    (block.nodes[path.source].len(), layer.input_widths[path.source]);
                let has_gradient = layer.passes_gradient[path.source] || path.attention.is_some();
                values += match order {
                    Order::TransformFirst => 2 * sources * path.projected_width,
                    Order::AggregateFirst => {
                        (1 + usize::from(has_gradient))
                            * block.destinations[path.destination]
                            * path.heads()
                            * inputs
                    }
                };
                values += path.attention.map_or(0, |it| {
                    4 * it.heads * (sources + block.edges[path.relation].sources.len())
                });
            }
        }
        (values * size_of::<f32>()) as u64
    }

    /// The logits of the seed nodes. With `noise`, this is the first part of a training step.
    pub fn forward(
        &mut self,
        device: &D,
        model: &Model<D>,
        batch: &Batch<D>,
        noise: Option<Noise>,
    ) -> Result<&D::Buffer> {
        for (layer, block) in batch.blocks.iter().enumerate() {
            let (earlier, later) = self.passes.split_at_mut(layer);
            let inputs = layer_inputs(model, batch, earlier);
            later[0].prepare(device, model, &inputs, &block.sources)?;
            later[0].run(device, model, block, &inputs, None, noise)?;
        }
        Ok(&self.passes[model.depth() - 1].results[model.spec().schema.target])
    }

    /// Each seed node's loss after [`forward`](Self::forward). The step's loss is `scale` times their sum.
    pub fn loss(
        &mut self,
        device: &D,
        model: &Model<D>,
        loss: Loss,
        targets: &D::Buffer,
        scale: f32,
    ) -> Result<&D::Buffer> {
        let (last, target) = (model.depth() - 1, model.spec().schema.target);
        let (logits, gradient) =
            (&self.passes[last].results[target], &mut self.result_gradients[last][target]);
        device.loss(loss, [logits, targets], scale, &mut self.losses, gradient)?;
        Ok(&self.losses)
    }

    /// Takes over what [`forward`](Self::forward) and [`loss`](Self::loss) last returned, so that
    /// they can be read after later batches.
    pub fn take_logits_and_losses(&mut self, model: &Model<D>) -> [D::Buffer; 2] {
        let logits = &mut self.passes[model.depth() - 1].results[model.spec().schema.target];
        [logits, &mut self.losses].map(std::mem::take)
    }

    /// The gradient of each parameter after [`backward`](Self::backward). An embedding's has a row
    /// per input node of the batch, and an unused parameter's is empty.
    pub fn gradients(&mut self) -> &mut [D::Buffer] {
        &mut self.gradients
    }

    /// Computes the [`gradients`](Self::gradients) after [`loss`](Self::loss).
    pub fn backward(
        &mut self,
        device: &D,
        model: &Model<D>,
        batch: &Batch<D>,
        noise: Noise,
    ) -> Result<&[D::Buffer]> {
        for (number, layer) in model.layers.iter().enumerate().rev() {
            let inputs = layer_inputs(model, batch, &self.passes[..number]);
            let (pass, block) = (&self.passes[number], &batch.blocks[number]);
            let backward = Backward { device, model, pass, block, inputs: &inputs, noise };
            let (earlier, later) = self.result_gradients.split_at_mut(number);
            let (results, paths) = (&mut later[0], &mut self.path_gradients[number]);
            backward.parameters(results, paths, &mut self.gradients)?;

            if let Some(previous) = earlier.last_mut() {
                for (node_type, out) in
                    previous.iter_mut().enumerate().filter(|(it, _)| layer.passes_gradient[*it])
                {
                    backward.input(node_type, results, paths, out)?;
                }
                continue;
            }
            for (parameter, out) in model.parameters.iter().zip(&mut self.gradients) {
                if let Role::Embedding(node_type) = parameter.role {
                    backward.input(node_type, results, paths, out)?;
                }
            }
        }
        Ok(&self.gradients)
    }
}
