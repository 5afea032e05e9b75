//! A model: its stages and the values of its parameters.

use std::sync::Arc;

use graphmill_kernels::{Device, Result, Rows, Source};

use crate::families::{self, Built};
use crate::pairs::DecoderShape;
use crate::parameter::{Parameter, Role};
use crate::spec::Spec;
use crate::stage::Stage;
use crate::torch::TorchLayer;

/// A graph neural network on a device.
pub struct Model<D: Device> {
    spec: Spec,
    /// One for each block of a batch, the input layer's first.
    pub(crate) stages: Vec<Arc<dyn Stage<D>>>,
    pub(crate) decoder: Option<DecoderShape>,
    torch_layers: Vec<TorchLayer>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) values: Vec<D::Buffer>,
}

impl<D: Device> Model<D> {
    /// A model whose parameters are all zero, to be initialised or loaded.
    pub fn zeroed(device: &D, spec: Spec) -> Result<Self> {
        let mut model = Self::unallocated(spec, |_| None);
        model.allocate(device)?;
        Ok(model)
    }

    /// A model that knows its shapes and has no values yet, so that its memory can be checked
    /// before it is [allocated](Self::allocate).
    ///
    /// A node type's embedding has only the rows of the nodes that `held` gives, if it gives any.
    /// Batches must then bring their rows as features.
    pub fn unallocated(spec: Spec, held: impl Fn(usize) -> Option<Vec<u32>>) -> Self {
        let Built { stages, mut parameters, torch_layers, decoder } = families::build(&spec);
        for parameter in &mut parameters {
            if let Role::Embedding(node_type) = parameter.role {
                parameter.held = held(node_type).map(Into::into);
            }
        }
        Self { spec, stages, decoder, torch_layers, parameters, values: Vec::new() }
    }

    /// Gives every parameter its memory, filled with zeros.
    pub fn allocate(&mut self, device: &D) -> Result {
        let zeros = self.parameters.iter().map(|it| device.zeros(it.rows(), it.width()));
        self.values = zeros.collect::<Result<_>>()?;
        Ok(())
    }

    /// Draws the parameters that training starts from.
    pub fn initialize(&mut self, device: &D, seed: u64) -> Result {
        let mut used =
            self.parameters.iter().zip(&mut self.values).filter(|(it, _)| it.role != Role::Unused);
        used.try_for_each(|(it, value)| device.upload(&it.initial_values(seed), it.width(), value))
    }

    /// The model's shape.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The parameters.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The same model as modules of torch and PyG.
    pub fn torch_layers(&self) -> &[TorchLayer] {
        &self.torch_layers
    }

    /// The value of each parameter.
    pub fn values(&self) -> &[D::Buffer] {
        &self.values
    }

    /// Replaces the value of parameter number `id`.
    pub fn set(&mut self, device: &D, id: usize, values: &[f32]) -> Result {
        device.upload(values, self.parameters[id].width(), &mut self.values[id])
    }

    /// Replaces some rows of parameter number `id`, from `first_row` on.
    pub fn set_rows(&mut self, device: &D, id: usize, first_row: usize, values: &[f32]) -> Result {
        let mut rows = D::Buffer::default();
        device.upload(values, self.parameters[id].width(), &mut rows)?;
        device.copy_rows(&rows, &mut self.values[id], first_row)
    }

    /// The number of layers, with the encoder and the head.
    pub fn depth(&self) -> usize {
        self.stages.len()
    }

    /// The width of a layer's output.
    pub fn width(&self, layer: usize) -> usize {
        self.stages[layer].width()
    }

    /// What `device` needs beside its buffers to run any of the layers on that many `threads`.
    pub fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        self.stages.iter().map(|stage| stage.working_bytes(device, threads)).max().unwrap_or(0)
    }

    /// The input rows of `nodes`, a list per node type: their `features` where the type has any,
    /// or else their embedding. Any more `features` are side inputs, which are passed on.
    pub fn inputs<'a>(
        &'a self,
        features: &'a [Option<(D::Features, D::Index)>],
        nodes: &'a [D::Index],
    ) -> Vec<Option<Rows<'a, D>>> {
        let rows = |node_type: usize| {
            if let Some((table, index)) = &features[node_type] {
                return Some(Rows::new(Source::Features(table), Some(index)));
            }
            let id = self.parameters.iter().position(|it| it.role == Role::Embedding(node_type))?;
            Some(Rows::new(Source::Buffer(&self.values[id]), Some(&nodes[node_type])))
        };
        (0..features.len()).map(rows).collect()
    }
}
