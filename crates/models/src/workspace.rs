//! A whole model over one batch, forwards and backwards, in buffers that every batch reuses.

use graphmill_base::Key;
use graphmill_kernels::{Block, Device, Loss, Result, Rows};

use crate::backward::{Backward, Differentiated};
use crate::forward::LayerPass;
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
    /// The logits of a training step. Their gradient takes their place in the last pass.
    logits: D::Buffer,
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
            logits: D::Buffer::default(),
            gradients: gradients.collect::<Result<_>>()?,
            losses: D::Buffer::default(),
        })
    }

    /// About what the buffers of one would hold in a training step on `blocks`.
    pub fn bytes_for(model: &Model<D>, orders: &Orders, blocks: &[graphmill_sample::Block]) -> u64 {
        let mut values = 0;
        for ((layer, orders), block) in model.layers.iter().zip(&orders.0).zip(blocks) {
            // The result; the sum before a normalisation; and a gradient that cannot take its place.
            let copies = |output: &Output| match output.norm {
                Some(_) => 3,
                None => 1 + usize::from(!D::CHAINS_IN_ONE_PASS),
            };
            values += layer
                .outputs
                .iter()
                .map(|it| copies(it) * block.destinations[it.node_type] * layer.width)
                .sum::<usize>();
            for (path, &order) in layer.paths.iter().zip(orders) {
                let (sources, inputs) =
                    (block.nodes[path.source].len(), layer.input_widths[path.source]);
                values += match order {
                    Order::TransformFirst => 2 * sources * path.projected_width,
                    Order::AggregateFirst => {
                        block.destinations[path.destination] * path.heads() * inputs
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
        let gradient = &mut self.passes[last].results[target];
        std::mem::swap(&mut self.logits, gradient);
        device.loss(loss, [&self.logits, targets], scale, &mut self.losses, gradient)?;
        Ok(&self.losses)
    }

    /// Takes over the logits and the losses after [`loss`](Self::loss), so that they can be read
    /// after later batches.
    pub fn take_logits_and_losses(&mut self) -> [D::Buffer; 2] {
        [&mut self.logits, &mut self.losses].map(std::mem::take)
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
        let Self { passes, gradients, .. } = self;
        let (mut earlier, mut later) = (&mut passes[..], None);
        for block in batch.blocks.iter().rev() {
            let pass = earlier.split_off_last_mut().expect("there is a pass per block");
            let inputs = &layer_inputs(model, batch, earlier);
            Backward { device, model, pass, block, inputs, noise }
                .parameters(later.as_ref(), gradients)?;
            later = Some(Differentiated { model, pass, block });
        }
        for (parameter, out) in model.parameters.iter().zip(&mut *gradients) {
            if let (Role::Embedding(node_type), Some(first)) = (parameter.role, &later) {
                device.combine(first.input(node_type), out)?;
            }
        }
        Ok(gradients)
    }
}
