//! A model: its layers and the values of its parameters.

use std::sync::Arc;

use graphmill_base::{Key, Purpose};
use graphmill_kernels::{Block, Device, Result, Rows, Source};

use crate::layer::Layer;
use crate::{Order, Orders, Spec, architecture};

/// How a parameter is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// As a whole, at every step.
    Dense,
    /// Row by row, when its node is in the batch: the input of this node type.
    Embedding(usize),
    /// Never: it cannot reach the labelled type. It is all zeros, and is there for PyG to load.
    Unused,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Initial {
    /// Between minus and plus this bound.
    Uniform(f32),
    Constant(f32),
}

/// One tensor of a model.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its key in PyG's `state_dict`.
    pub name: String,
    /// Its shape there.
    pub shape: Vec<usize>,
    /// How it is trained.
    pub role: Role,
    /// Of an embedding that is shared out among ranks, the nodes whose rows are here.
    pub held: Option<Arc<[u32]>>,
    pub(crate) initial: Initial,
}

impl Parameter {
    /// The number of values.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Its columns as a matrix: the last axis.
    pub fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Its rows as a matrix: all other axes, or those that are held.
    pub fn rows(&self) -> usize {
        self.held.as_ref().map_or(self.size() / self.width(), |it| it.len())
    }

    /// The memory of those rows.
    pub fn bytes(&self) -> u64 {
        (self.rows() * self.width() * size_of::<f32>()) as u64
    }

    /// The values before training, a function of the seed and the name alone.
    fn initial_values(&self, seed: u64) -> Vec<f32> {
        let key = Key::new(Purpose::Initialize, seed).with_name(&self.name);
        let node = |row: usize| self.held.as_ref().map_or(row, |held| held[row] as usize);
        let width = self.width();
        let places = (0..self.rows()).flat_map(|row| node(row) * width..(node(row) + 1) * width);
        match self.initial {
            Initial::Uniform(bound) => {
                places.map(|at| bound * key.with(at as u64).signed_unit()).collect()
            }
            Initial::Constant(value) => vec![value; self.rows() * width],
        }
    }
}

/// A graph neural network on a device.
pub struct Model<D: Device> {
    spec: Spec,
    pub(crate) layers: Vec<Layer>,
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
        let (layers, mut parameters) = architecture::build(&spec);
        for parameter in &mut parameters {
            if let Role::Embedding(node_type) = parameter.role {
                parameter.held = held(node_type).map(Into::into);
            }
        }
        Self { spec, layers, parameters, values: Vec::new() }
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

    /// The number of layers.
    pub fn depth(&self) -> usize {
        self.layers.len()
    }

    /// The width of a layer's output.
    pub fn width(&self, layer: usize) -> usize {
        self.layers[layer].width
    }

    /// What `device` needs beside its buffers to run any of the layers on that many `threads`.
    pub fn working_bytes(&self, device: &D, threads: usize) -> u64 {
        let of_layer = |layer: &Layer| {
            let gathered = layer.paths.iter().map(|it| it.heads() * layer.input_widths[it.source]);
            let widths = gathered.chain(layer.input_widths.iter().copied());
            let roots = layer.outputs.iter().filter_map(|it| it.roots.first());
            let weights = roots.chain(layer.paths.iter().map(|it| &it.weight));
            let weights = weights.map(|&id| self.parameters[id].size()).sum();
            device.working_bytes(threads, widths.fold(layer.width, usize::max), weights)
        };
        self.layers.iter().map(of_layer).max().unwrap_or(0)
    }

    /// The input rows of `nodes`, a list per node type: their `features` where the type has any,
    /// or else their embedding.
    pub fn inputs<'a>(
        &'a self,
        features: &'a [Option<(D::Features, D::Index)>],
        nodes: &'a [D::Index],
    ) -> Vec<Option<Rows<'a, D>>> {
        let rows = |node_type: usize| {
            if let Some((table, index)) = &features[node_type] {
                return Some(Rows { source: Source::Features(table), index: Some(index) });
            }
            let id = self.parameters.iter().position(|it| it.role == Role::Embedding(node_type))?;
            Some(Rows { source: Source::Buffer(&self.values[id]), index: Some(&nodes[node_type]) })
        };
        (0..nodes.len()).map(rows).collect()
    }

    /// Per layer and relation, whether training with `orders` sends a gradient back over its edges.
    pub fn reversible_edges(&self, orders: Option<&Orders>) -> Vec<Vec<bool>> {
        let mut reversible = vec![vec![false; self.spec.schema.relations.len()]; self.layers.len()];
        for (layer, orders) in self.layers.iter().zip(orders.iter().flat_map(|it| &it.0)) {
            for (path, &order) in layer.paths.iter().zip(orders) {
                reversible[layer.number][path.relation] = layer.passes_gradient[path.source]
                    || (path.attention.is_some() && !D::CHAINS_IN_ONE_PASS)
                    || order == Order::TransformFirst;
            }
        }
        reversible
    }

    /// What loading a block for this model involves. With the `orders` of training, the blocks
    /// will be fit for the backward pass.
    pub fn block_loader(
        &self,
        orders: Option<&Orders>,
    ) -> impl Fn(&D, usize, graphmill_sample::Block) -> Result<Block<D>> + Sync + Send + use<D>
    {
        let weighting = self.spec.architecture.weighting();
        let source_types: Vec<_> = self.spec.schema.relations.iter().map(|it| it.source).collect();
        let reversible = self.reversible_edges(orders);
        move |device, layer, graphmill_sample::Block { nodes, destinations, edges }| {
            let relations = edges.into_iter().zip(&source_types).zip(&reversible[layer]);
            let load = |((edges, &source), &reversible): ((_, &usize), _)| {
                device.load_edges(edges, &nodes[source], weighting, reversible)
            };
            Ok(Block {
                edges: relations.map(load).collect::<Result<_>>()?,
                sources: nodes.iter().map(Vec::len).collect(),
                nodes: nodes
                    .into_iter()
                    .map(|ids| device.load_index(ids))
                    .collect::<Result<_>>()?,
                destinations,
            })
        }
    }
}
