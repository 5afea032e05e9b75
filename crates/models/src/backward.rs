//! The backward pass of a layer: its parameters' gradients, then its input's.

use graphmill_kernels::{
    AttentionGradient, Block, Combine, Device, Gather, Result, Route, Rows, Term, WeightGradient,
};

use crate::forward::{Inputs, LayerPass, input};
use crate::layer::Layer;
use crate::{Model, Noise, Order};

/// The gradients that one relation computes on the way.
#[derive(Default)]
pub(crate) struct PathGradients<B> {
    /// Of the summed rows or of the projected rows, whichever came first.
    intermediate: B,
    scores: B,
    folded_attention: B,
}

/// A layer's forward pass, about to be differentiated.
pub(crate) struct Backward<'a, D: Device> {
    pub device: &'a D,
    pub model: &'a Model<D>,
    pub pass: &'a LayerPass<D>,
    pub block: &'a Block<D>,
    pub inputs: &'a Inputs<'a, D>,
    pub noise: Noise,
}

impl<D: Device> Backward<'_, D> {
    fn layer(&self) -> &Layer {
        &self.model.layers[self.pass.layer]
    }

    fn route(&self, path: usize) -> Route<'_, D> {
        let (buffers, path) = (&self.pass.paths[path], &self.layer().paths[path]);
        Route {
            edges: &self.block.edges[path.relation],
            attention: path.attention.map(|_| &buffers.attention),
        }
    }

    /// Fills in the `gradients` of the layer's parameters. `results` holds the gradient of each
    /// node type's output, and is left as that of the sum before normalisation and activation.
    pub fn parameters(
        &self,
        results: &mut [D::Buffer],
        paths: &mut [PathGradients<D::Buffer>],
        gradients: &mut [D::Buffer],
    ) -> Result {
        for (number, output) in self.layer().outputs.iter().enumerate() {
            self.output(number, &mut results[output.node_type], gradients)?;
        }
        for (number, (path, own)) in self.layer().paths.iter().zip(paths).enumerate() {
            self.path(number, &results[path.destination], own, gradients)?;
        }
        Ok(())
    }

    /// Everything that multiplied the output's own rows, in one pass over its gradient.
    fn output(&self, number: usize, result: &mut D::Buffer, gradients: &mut [D::Buffer]) -> Result {
        let (layer, output) = (self.layer(), &self.layer().outputs[number]);
        let mut slots: Vec<_> = gradients.iter_mut().map(Some).collect();
        let mut slot = |id: usize| slots[id].take().expect("a parameter belongs to one term");

        let activation = layer.activation(self.block, output.node_type, Some(self.noise));
        let mut activation = activation.map(|it| (it, &self.pass.results[output.node_type]));
        if let Some(affine) = output.norm
            && let Some(activation) = activation.take()
        {
            let (input, weight) =
                (&self.pass.outputs[number].before_norm, &self.model.values[affine[0]]);
            self.device.layer_norm_backward(
                result,
                activation,
                input,
                weight,
                affine.map(&mut slot),
            )?;
        }

        let mut weights = Vec::new();
        if let Some(&root) = output.roots.first() {
            weights.push(WeightGradient {
                input: input(self.inputs, output.node_type),
                heads: 1,
                out: slot(root),
            });
        }
        for ((path, buffers), &order) in
            layer.paths.iter().zip(&self.pass.paths).zip(&self.pass.orders)
        {
            if path.destination == output.node_type && order == Order::AggregateFirst {
                weights.push(WeightGradient {
                    input: Rows::of(&buffers.gathered),
                    heads: path.heads(),
                    out: slot(path.weight),
                });
            }
        }
        self.device.combine_backward(
            result,
            activation,
            weights,
            output.biases.first().map(|&id| slot(id)),
        )?;

        // Parameters that were added up before use all have the gradient of their sum.
        for ids in [&output.roots, &output.biases] {
            for &id in ids.iter().skip(1) {
                let [first, other] =
                    gradients.get_disjoint_mut([ids[0], id]).expect("distinct parameters");
                self.device.copy_rows(first, other, 0)?;
            }
        }
        Ok(())
    }

    fn path(
        &self,
        number: usize,
        result: &D::Buffer,
        own: &mut PathGradients<D::Buffer>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        let (device, layer, values) = (self.device, self.layer(), &self.model.values);
        let (path, buffers, order) =
            (&layer.paths[number], &self.pass.paths[number], self.pass.orders[number]);
        let sources = input(self.inputs, path.source);
        let weight_gradient = |of: &mut D::Buffer, out: &mut D::Buffer| {
            device.combine_backward(
                of,
                None,
                vec![WeightGradient { input: sources, heads: 1, out }],
                None,
            )
        };

        if order == Order::TransformFirst {
            let term = Term::new(Rows::of(result), Gather::Destinations(self.route(number)));
            device.combine(
                Combine::sum(self.block.sources[path.source], path.projected_width, vec![term]),
                &mut own.intermediate,
            )?;
            weight_gradient(&mut own.intermediate, &mut gradients[path.weight])?;
        } else if layer.passes_gradient[path.source] || path.attention.is_some() {
            let term = Term::new(Rows::of(result), Gather::Own)
                .back_through(&values[path.weight], path.heads());
            let width = path.heads() * layer.input_widths[path.source];
            device.combine(
                Combine::sum(self.block.destinations[path.destination], width, vec![term]),
                &mut own.intermediate,
            )?;
        }

        let Some(attention) = path.attention else { return Ok(()) };
        let (summed, gradient) = match order {
            Order::TransformFirst => (Rows::of(&buffers.projected), result),
            Order::AggregateFirst => (sources, &own.intermediate),
        };
        let operands = AttentionGradient {
            edges: &self.block.edges[path.relation],
            scores: &buffers.scores,
            scale: attention.scale,
            attention: &buffers.attention,
            values: summed,
            gradient,
        };
        device.edge_softmax_backward(operands, &mut own.scores)?;
        own.folded_attention =
            device.zeros(2 * attention.heads, layer.input_widths[path.source])?;
        weight_gradient(&mut own.scores, &mut own.folded_attention)?;
        let [a, b] = attention.vectors;
        let [weight, a_gradient, b_gradient] =
            gradients.get_disjoint_mut([path.weight, a, b]).expect("distinct parameters");
        let vectors = [(&values[a], a_gradient), (&values[b], b_gradient)];
        device.fold_attention_backward(
            &own.folded_attention,
            (&values[path.weight], weight),
            vectors,
        )
    }

    /// The gradient of one node type's input rows, after [`parameters`](Self::parameters).
    pub fn input(
        &self,
        node_type: usize,
        results: &[D::Buffer],
        paths: &[PathGradients<D::Buffer>],
        out: &mut D::Buffer,
    ) -> Result {
        let (layer, values) = (self.layer(), &self.model.values);
        let back =
            |gradient, weight| Term::new(Rows::of(gradient), Gather::Own).back_through(weight, 1);
        let mut terms = Vec::new();
        for (output, buffers) in layer.outputs.iter().zip(&self.pass.outputs) {
            if output.node_type == node_type {
                terms.extend(
                    buffers.root(output, values).map(|root| back(&results[node_type], root)),
                );
            }
        }
        for (number, (path, own)) in layer.paths.iter().zip(paths).enumerate() {
            if path.source != node_type {
                continue;
            }
            terms.push(match self.pass.orders[number] {
                Order::TransformFirst => back(&own.intermediate, &values[path.weight]),
                Order::AggregateFirst => {
                    Term::new(Rows::of(&own.intermediate), Gather::Destinations(self.route(number)))
                }
            });
            terms.extend(
                path.attention
                    .map(|_| back(&own.scores, &self.pass.paths[number].folded_attention)),
            );
        }
        self.device.combine(
            Combine::sum(self.block.sources[node_type], layer.input_widths[node_type], terms),
            out,
        )
    }
}
