//! A whole model over one batch, forwards and backwards, in buffers that every batch reuses.

use std::sync::Arc;

use graphmill_kernels::{
    Activation, Block, Combine, Device, Function, Loss, PairLoss, Result, Rows,
};

use crate::model::Model;
use crate::order::Orders;
use crate::pairs::{PairBatch, PairPass, PairStep};
use crate::parameter::{Parameter, Role};
use crate::stage::{Later, Noise, Operands, Pass, Site, as_inputs};

/// A sampled batch, ready on a device.
pub struct Batch<D: Device> {
    /// A block per layer, the input layer's first.
    pub blocks: Vec<Block<D>>,
    /// Per node type that has features: a table, and the row in it of each of the first block's nodes.
    /// The same follows for each of the model's side inputs.
    pub features: Vec<Option<(D::Features, D::Index)>>,
}

impl<D: Device> Batch<D> {
    /// The input rows of each node type, which are its features or else its embedding in `model`,
    /// and then the side inputs. Those get no dropout.
    fn inputs<'a>(&'a self, model: &'a Model<D>, noise: Option<Noise>) -> Vec<Option<Rows<'a, D>>> {
        let first = &self.blocks[0];
        let mut inputs = model.inputs(&self.features, &first.nodes);
        for (node_type, rows) in inputs[..first.nodes.len()].iter_mut().enumerate() {
            if let Some((rows, noise)) = rows.as_mut().zip(noise) {
                rows.dropout = noise.at(Site::Inputs, first, node_type);
            }
        }
        inputs
    }
}

/// The activations and gradients of a model.
pub struct Workspace<D: Device> {
    /// One for each stage.
    passes: Vec<Box<dyn Pass<D>>>,
    /// In training, that of a model of links.
    decoder: Option<PairPass<D::Buffer>>,
    /// The logits of a training step. Their gradient takes their place in the last pass.
    logits: D::Buffer,
    gradients: Vec<D::Buffer>,
    losses: D::Buffer,
}

/// The input of the stage that follows the `earlier` ones.
fn next_inputs<'a, D: Device>(
    model: &'a Model<D>,
    batch: &'a Batch<D>,
    earlier: &'a [Box<dyn Pass<D>>],
    noise: Option<Noise>,
) -> Vec<Option<Rows<'a, D>>> {
    let Some(previous) = earlier.last() else { return batch.inputs(model, noise) };
    let mut inputs = as_inputs(previous.results());
    if model.spec().views_block() == Some(earlier.len()) {
        inputs.extend(batch.inputs(model, None).split_off(previous.results().len()));
    }
    inputs
}

impl<D: Device> Workspace<D> {
    /// Batches must be loaded with the same `orders`.
    pub fn new(device: &D, model: &Model<D>, orders: &Orders) -> Result<Self> {
        let zeros = |parameter: &Parameter| {
            let rows = if parameter.role == Role::Dense { parameter.rows() } else { 0 };
            device.zeros(rows, parameter.width())
        };
        let gradients = model.parameters.iter().map(zeros).collect::<Result<_>>()?;
        let decoder = model.decoder.as_ref().map(|it| PairPass::new(device, it)).transpose()?;
        let blocks = model.spec().fanouts.len();
        Ok(Self { gradients, decoder, ..Self::forward_only(model, orders, blocks) })
    }

    /// One that only goes [`forward`](Self::forward), through the stages of the first `blocks` blocks.
    pub fn forward_only(model: &Model<D>, orders: &Orders, blocks: usize) -> Self {
        let stages = model.stages.iter().zip(&orders.0).take(blocks);
        Self {
            passes: stages.map(|(stage, orders)| Arc::clone(stage).pass(orders)).collect(),
            decoder: None,
            logits: D::Buffer::default(),
            gradients: Vec::new(),
            losses: D::Buffer::default(),
        }
    }

    /// About what the buffers of one would hold in a training step on `blocks`.
    pub fn bytes_for(model: &Model<D>, orders: &Orders, blocks: &[graphmill_sample::Block]) -> u64 {
        let stages = model.stages.iter().zip(&orders.0).zip(blocks);
        let values: usize =
            stages.map(|((stage, orders), block)| stage.values_held(orders, block)).sum();
        (values * size_of::<f32>()) as u64
    }

    /// About how long going [`forward`](Self::forward) over `blocks` takes, in the time of one
    /// multiply-add in a dense product.
    pub fn work_for(model: &Model<D>, orders: &Orders, blocks: &[graphmill_sample::Block]) -> f64 {
        let stages = model.stages.iter().zip(&orders.0).zip(blocks);
        stages.map(|((stage, orders), block)| stage.work(orders, block)).sum()
    }

    /// The logits of the seed nodes. With `noise`, this is the first part of a training step.
    pub fn forward(
        &mut self,
        device: &D,
        model: &Model<D>,
        batch: &Batch<D>,
        noise: Option<Noise>,
    ) -> Result<&D::Buffer> {
        for number in 0..self.passes.len() {
            let (earlier, rest) = self.passes.split_at_mut(number);
            let pass = &mut rest[0];
            let block = &batch.blocks[number];
            let inputs = &next_inputs(model, batch, earlier, noise);
            let operands = Operands { device, weights: model.values(), inputs };
            pass.prepare(&operands, &block.sources)?;
            pass.forward(&operands, block, None, noise)?;
        }
        Ok(self.outputs(model.spec().schema.target))
    }

    /// After [`forward`](Self::forward), the rows of the seed nodes of any type that it computes.
    pub fn outputs(&self, node_type: usize) -> &D::Buffer {
        &self.passes.last().expect("a model has a stage").results()[node_type]
    }

    /// In a model of links, what [`loss`](Self::loss) is in others: the loss of each edge of
    /// `pairs`. Their scores are the logits.
    pub fn pair_loss(
        &mut self,
        device: &D,
        model: &Model<D>,
        pairs: &PairBatch<D>,
        (loss, scale): (PairLoss, f32),
        noise: Noise,
    ) -> Result<&D::Buffer> {
        let Some((decoder, shape)) = self.decoder.as_mut().zip(model.decoder.as_ref()) else {
            unreachable!("only a model of links is given pairs");
        };
        let last = self.passes.last_mut().expect("a model has a stage");
        let own_parameters = shape.first_parameter..;
        let step =
            PairStep { device, weights: &model.values[own_parameters.clone()], pairs, noise };
        decoder.forward(&step, last.results())?;
        decoder.loss(&step, loss, scale, [&mut self.logits, &mut self.losses])?;
        decoder.backward(&step, &mut self.gradients[own_parameters], &mut **last)?;
        Ok(&self.losses)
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
        let last = self.passes.last_mut().expect("a model has a stage");
        let gradient = last.result_mut(model.spec().schema.target);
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
    ) -> Result<&mut [D::Buffer]> {
        let Self { passes, gradients, .. } = self;
        let weights = model.values();
        let mut earlier = &mut passes[..];
        let mut later = None;
        for block in batch.blocks.iter().rev() {
            let pass = earlier.split_off_last_mut().expect("there is a pass per block");
            let inputs = &next_inputs(model, batch, earlier, Some(noise));
            let operands = Operands { device, weights, inputs };
            pass.backward(&operands, block, noise, later.as_ref(), gradients)?;
            later = Some(Later::Stage { pass: &**pass, weights, block });
        }
        for (parameter, out) in model.parameters.iter().zip(&mut *gradients) {
            if let (Role::Embedding(node_type), Some(first)) = (parameter.role, &later) {
                let dropout = noise.at(Site::Inputs, &batch.blocks[0], node_type);
                let activation =
                    dropout.map(|_| Activation { function: Function::Identity, dropout });
                device.combine(Combine { activation, ..first.input_gradient(node_type) }, out)?;
            }
        }
        Ok(gradients)
    }
}
