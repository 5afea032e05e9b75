//! The forward pass of a layer, in two steps: work per source node, then work per block.
//! Exact inference does the first step once and the second for many blocks.

use graphmill_kernels::{
    Activation, Block, Combine, Device, Dropout, Gather, Result, Route, Rows, Term,
};

use crate::layer::{Layer, Output, ParameterId, Path};
use crate::{Model, Noise, Order, order};

/// The input rows of each node type that a layer reads.
pub(crate) type Inputs<'a, D> = [Option<Rows<'a, D>>];

pub(crate) fn input<'a, D: Device>(inputs: &Inputs<'a, D>, node_type: usize) -> Rows<'a, D> {
    inputs[node_type].expect("every node type that a layer reads has rows")
}

/// What one relation computes on the way, and the backward pass reads again.
#[derive(Default)]
pub(crate) struct PathBuffers<B> {
    /// Source rows times the weight, if that comes first.
    pub projected: B,
    /// Summed source rows, if that comes first. The backward pass leaves here the gradient of
    /// whichever did.
    pub gathered: B,
    pub folded_attention: B,
    pub scores: B,
    pub score_gradients: B,
    pub attention: B,
}

#[derive(Default)]
pub(crate) struct OutputBuffers<B> {
    root_sum: B,
    bias_sum: B,
    pub before_norm: B,
    /// Room for the result's gradient, where that cannot be computed in its place.
    pub spare: B,
}

/// Whose input rows a layer reads once its sources are prepared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// Only those of its destinations.
    Destinations,
    /// Those of all its sources.
    Sources,
}

/// One layer's forward pass, and the buffers that it reuses.
pub struct LayerPass<D: Device> {
    pub(crate) layer: usize,
    pub(crate) orders: Vec<Order>,
    pub(crate) paths: Vec<PathBuffers<D::Buffer>>,
    pub(crate) outputs: Vec<OutputBuffers<D::Buffer>>,
    /// Per node type.
    pub(crate) results: Vec<D::Buffer>,
}

fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

/// The sum of several parameters, or the only one.
fn summed<'a, B>(ids: &[ParameterId], values: &'a [B], sum: &'a B) -> Option<&'a B> {
    ids.first().map(|&only| if ids.len() == 1 { &values[only] } else { sum })
}

impl<B> OutputBuffers<B> {
    pub fn root<'a>(&'a self, output: &Output, values: &'a [B]) -> Option<&'a B> {
        summed(&output.roots, values, &self.root_sum)
    }
}

impl Layer {
    pub(crate) fn activation<'a, D: Device>(
        &self,
        block: &'a Block<D>,
        node_type: usize,
        noise: Option<Noise>,
    ) -> Option<Activation<'a, D>> {
        let dropout = noise.filter(|noise| noise.dropout > 0.0).map(|noise| Dropout {
            probability: noise.dropout,
            key: noise.key.with(self.number as u64).with(node_type as u64),
            nodes: &block.nodes[node_type],
        });
        self.function.map(|function| Activation { function, dropout })
    }
}

impl<D: Device> LayerPass<D> {
    /// A pass of layer number `layer` for exact inference.
    pub fn for_inference(model: &Model<D>, layer: usize) -> Self {
        Self::new(&model.layers[layer], order::for_inference(&model.layers[layer]))
    }

    pub(crate) fn new(layer: &Layer, orders: Vec<Order>) -> Self {
        Self {
            layer: layer.number,
            orders,
            paths: defaults(layer.paths.len()),
            outputs: defaults(layer.outputs.len()),
            results: defaults(layer.input_widths.len()),
        }
    }

    /// Does all that depends on no edge. `inputs` has `counts` rows of each node type.
    pub fn prepare(
        &mut self,
        device: &D,
        model: &Model<D>,
        inputs: &[Option<Rows<'_, D>>],
        counts: &[usize],
    ) -> Result {
        let (layer, values) = (&model.layers[self.layer], &model.values);
        for (output, buffers) in layer.outputs.iter().zip(&mut self.outputs) {
            for (ids, sum) in
                [(&output.roots, &mut buffers.root_sum), (&output.biases, &mut buffers.bias_sum)]
            {
                if let [first, _, ..] = ids[..] {
                    let terms = ids.iter().map(|&id| Term::new(Rows::of(&values[id]), Gather::Own));
                    let shape = &model.parameters[first];
                    device
                        .combine(Combine::sum(shape.rows(), shape.width(), terms.collect()), sum)?;
                }
            }
        }
        for ((path, buffers), &order) in layer.paths.iter().zip(&mut self.paths).zip(&self.orders) {
            let project = |weight, width, out| {
                let term = Term::new(input(inputs, path.source), Gather::Own).times(weight, 1);
                device.combine(Combine::sum(counts[path.source], width, vec![term]), out)
            };
            if order == Order::TransformFirst {
                project(&values[path.weight], path.projected_width, &mut buffers.projected)?;
            }
            if let Some(attention) = path.attention {
                let vectors = attention.vectors.map(|id| &values[id]);
                device.fold_attention(
                    &values[path.weight],
                    vectors,
                    &mut buffers.folded_attention,
                )?;
                project(&buffers.folded_attention, 2 * attention.heads, &mut buffers.scores)?;
            }
        }
        Ok(())
    }

    /// The node type and the width of each matrix that [`prepare`](Self::prepare) can make, with
    /// a row per source. Each relation has two slots: its projection, and its attention's scores.
    pub fn prepared_shapes(&self, model: &Model<D>) -> Vec<Option<(usize, usize)>> {
        let paths = model.layers[self.layer].paths.iter().zip(&self.orders);
        let widths = |(path, &order): (&Path, &Order)| {
            let projected = (order == Order::TransformFirst).then_some(path.projected_width);
            [projected, path.attention.map(|it| 2 * it.heads)]
                .map(|width| Some((path.source, width?)))
        };
        paths.flat_map(widths).collect()
    }

    /// The matrix in one of those slots.
    pub fn prepared(&self, slot: usize) -> &D::Buffer {
        let buffers = &self.paths[slot / 2];
        [&buffers.projected, &buffers.scores][slot % 2]
    }

    /// What [`infer`](Self::infer) reads of each node type's input.
    pub fn reads(&self, model: &Model<D>) -> Vec<Option<Reads>> {
        let layer = &model.layers[self.layer];
        let reads = |node_type: usize| {
            let mut paths = layer.paths.iter().zip(&self.orders);
            let is_summed = paths
                .any(|(path, &order)| path.source == node_type && order == Order::AggregateFirst);
            let has_root =
                layer.outputs.iter().any(|it| it.node_type == node_type && !it.roots.is_empty());
            is_summed.then_some(Reads::Sources).or(has_root.then_some(Reads::Destinations))
        };
        (0..layer.input_widths.len()).map(reads).collect()
    }

    /// Computes the destinations of `block`, and returns a matrix per node type. `inputs` has what
    /// it [`reads`](Self::reads), and `prepared` its sources' rows of each slot.
    pub fn infer(
        &mut self,
        device: &D,
        model: &Model<D>,
        block: &Block<D>,
        inputs: &[Option<Rows<'_, D>>],
        prepared: &[Option<Rows<'_, D>>],
    ) -> Result<&[D::Buffer]> {
        self.run(device, model, block, inputs, Some(prepared), None)?;
        Ok(&self.results)
    }

    /// With `noise`, this is a training step, and keeps what the backward pass needs.
    pub(crate) fn run(
        &mut self,
        device: &D,
        model: &Model<D>,
        block: &Block<D>,
        inputs: &Inputs<'_, D>,
        prepared: Option<&Inputs<'_, D>>,
        noise: Option<Noise>,
    ) -> Result {
        let (layer, values) = (&model.layers[self.layer], &model.values);
        for (output, own) in layer.outputs.iter().zip(&mut self.outputs) {
            let node_type = output.node_type;
            let root = summed(&output.roots, values, &own.root_sum);
            let mut terms = Vec::from_iter(
                root.map(|it| Term::new(input(inputs, node_type), Gather::Own).times(it, 1)),
            );

            let paths = layer.paths.iter().zip(&mut self.paths).zip(&self.orders).enumerate();
            for (number, ((path, buffers), order)) in
                paths.filter(|(_, ((path, _), _))| path.destination == node_type)
            {
                let edges = &block.edges[path.relation];
                let prepared =
                    |slot, own| prepared.map_or(Rows::of(own), |it| input(it, 2 * number + slot));
                if let Some(attention) = path.attention {
                    device.edge_softmax(
                        edges,
                        prepared(1, &buffers.scores),
                        attention.scale,
                        &mut buffers.attention,
                    )?;
                }
                let gather = Gather::Sources(Route {
                    edges,
                    attention: path.attention.map(|_| &buffers.attention),
                });
                terms.push(match order {
                    Order::TransformFirst => Term::new(prepared(0, &buffers.projected), gather),
                    Order::AggregateFirst => Term {
                        keep: noise.and(Some(&mut buffers.gathered)),
                        ..Term::new(input(inputs, path.source), gather)
                            .times(&values[path.weight], path.heads())
                    },
                });
            }

            let sum = Combine {
                bias: summed(&output.biases, values, &own.bias_sum),
                ..Combine::sum(block.destinations[node_type], layer.width, terms)
            };
            let result = &mut self.results[node_type];
            match (output.norm, layer.activation(block, node_type, noise)) {
                (Some(affine), Some(activation)) => {
                    device.combine(sum, &mut own.before_norm)?;
                    device.layer_norm(
                        &own.before_norm,
                        affine.map(|id| &values[id]),
                        activation,
                        result,
                    )?;
                }
                (_, activation) => device.combine(Combine { activation, ..sum }, result)?,
            }
        }
        Ok(())
    }
}
