//! The backward pass of a layer: its parameters' gradients, then its input's.
//!
//! A gradient takes the place of the value that it belongs to, once nothing reads that any more.

use graphmill_kernels::{
    Attended, AttentionGradients, Block, Combine, Device, Gather, Result, Route, Rows, Term,
    WeightGradient,
};

use crate::forward::{Inputs, LayerPass, PathBuffers, input};
use crate::layer::{Attention, Path};
use crate::{Model, Noise, Order};

/// A layer's forward pass, about to be differentiated.
pub(crate) struct Backward<'a, D: Device> {
    pub device: &'a D,
    pub model: &'a Model<D>,
    pub pass: &'a mut LayerPass<D>,
    pub block: &'a Block<D>,
    pub inputs: &'a Inputs<'a, D>,
    pub noise: Noise,
}

/// A layer whose parameters have their gradients, and which can now give that of its input.
pub(crate) struct Differentiated<'a, D: Device> {
    pub model: &'a Model<D>,
    pub pass: &'a LayerPass<D>,
    pub block: &'a Block<D>,
}

fn reversed<'a, D: Device>(
    block: &'a Block<D>,
    path: &Path,
    attention: &'a D::Buffer,
) -> Gather<'a, D> {
    let attention = path.attention.map(|_| attention);
    Gather::Destinations(Route { edges: &block.edges[path.relation], attention })
}

impl<D: Device> Backward<'_, D> {
    /// Fills in the `gradients` of the layer's parameters, and turns its results into the gradients
    /// of the sums before normalisation and activation.
    ///
    /// The gradients of the results come from the `later` layer. The last one has them in place.
    pub fn parameters(
        mut self,
        later: Option<&Differentiated<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        let layer = &self.model.layers[self.pass.layer];
        for (number, output) in layer.outputs.iter().enumerate() {
            self.output(number, later.map(|it| it.input(output.node_type)), gradients)?;
        }
        (0..layer.paths.len()).try_for_each(|number| self.path(number, gradients))
    }

    /// Everything that multiplied the output's own rows, in one pass over its gradient.
    fn output(
        &mut self,
        number: usize,
        incoming: Option<Combine<'_, D>>,
        gradients: &mut [D::Buffer],
    ) -> Result {
        let (device, layer) = (self.device, &self.model.layers[self.pass.layer]);
        let (output, LayerPass { orders, paths, outputs, results, .. }) =
            (&layer.outputs[number], &mut *self.pass);
        let (result, own) = (&mut results[output.node_type], &mut outputs[number]);
        let mut slots: Vec<_> = gradients.iter_mut().map(Some).collect();
        let mut slot = |id: usize| slots[id].take().expect("a parameter belongs to one term");

        let activation = layer.activation(self.block, output.node_type, Some(self.noise));
        let mut chained = incoming.zip(activation);
        if let Some(affine) = output.norm
            && let Some((incoming, activation)) = chained.take()
        {
            device.combine(incoming, &mut own.spare)?;
            device.layer_norm_backward(
                &mut own.spare,
                (activation, result),
                &own.before_norm,
                &self.model.values[affine[0]],
                affine.map(&mut slot),
            )?;
            std::mem::swap(result, &mut own.spare);
        }

        let mut weights = Vec::new();
        if let Some(&root) = output.roots.first() {
            let input = input(self.inputs, output.node_type);
            weights.push(WeightGradient { input, heads: 1, out: slot(root) });
        }
        for ((path, buffers), &order) in layer.paths.iter().zip(&*paths).zip(&*orders) {
            if path.destination == output.node_type && order == Order::AggregateFirst {
                let input = Rows::of(&buffers.gathered);
                weights.push(WeightGradient { input, heads: path.heads(), out: slot(path.weight) });
            }
        }
        let bias = output.biases.first().map(|&id| slot(id));
        match chained {
            Some((incoming, activation)) => {
                let buffers = [result, &mut own.spare];
                device.chain_backward(incoming, activation, buffers, weights, bias)?;
            }
            None => device.combine_backward(result, None, weights, bias)?,
        }

        // Parameters that were added up before use all have the gradient of their sum.
        for ids in [&output.roots, &output.biases] {
            for &id in ids.iter().skip(1) {
                let [first, other] =
                    gradients.get_disjoint_mut([ids[0], id]).expect("distinct parameters");
                device.copy_rows(first, other, 0)?;
            }
        }
        Ok(())
    }

    fn path(&mut self, number: usize, gradients: &mut [D::Buffer]) -> Result {
        let Self { device, model, block, .. } = *self;
        let (layer, values) = (&model.layers[self.pass.layer], &model.values);
        let (path, order) = (&layer.paths[number], self.pass.orders[number]);
        let (result, own) = (&self.pass.results[path.destination], &mut self.pass.paths[number]);
        let sources = input(self.inputs, path.source);
        let weight_gradient = |of: &mut D::Buffer, out: &mut D::Buffer| {
            let weights = vec![WeightGradient { input: sources, heads: 1, out }];
            device.combine_backward(of, None, weights, None)
        };

        let PathBuffers { projected, gathered, scores, score_gradients, attention, .. } = own;
        let passes_gradient = layer.passes_gradient[path.source];
        let of_sums = || {
            let term = Term::new(Rows::of(result), Gather::Own)
                .back_through(&values[path.weight], path.heads());
            let width = path.heads() * layer.input_widths[path.source];
            Combine::sum(block.destinations[path.destination], width, vec![term])
        };
        if order == Order::TransformFirst {
            let term = Term::new(Rows::of(result), reversed(block, path, attention));
            let sum = Combine::sum(block.sources[path.source], path.projected_width, vec![term]);
            device.combine(sum, gathered)?;
            weight_gradient(gathered, &mut gradients[path.weight])?;
        } else if passes_gradient && path.attention.is_none() {
            device.combine(of_sums(), gathered)?;
        }

        let Some(Attention { vectors: [a, b], heads, scale }) = path.attention else {
            return Ok(());
        };
        let edges = &block.edges[path.relation];
        let attended = |values| Attended { edges, scores, scale, attention, values };
        let folded = &mut device.zeros(2 * heads, layer.input_widths[path.source])?;
        if order == Order::TransformFirst {
            device.edge_softmax_backward(attended(Rows::of(projected)), result, score_gradients)?;
            weight_gradient(score_gradients, folded)?;
        } else {
            let (sums, scores, are_all_read) = (gathered, score_gradients, passes_gradient);
            let out = AttentionGradients { sums, scores, folded, are_all_read };
            device.chain_attention_backward(attended(sources), of_sums(), out)?;
        }
        let [weight, a_gradient, b_gradient] =
            gradients.get_disjoint_mut([path.weight, a, b]).expect("distinct parameters");
        let vectors = [(&values[a], a_gradient), (&values[b], b_gradient)];
        device.fold_attention_backward(folded, (&values[path.weight], weight), vectors)
    }
}

impl<'a, D: Device> Differentiated<'a, D> {
    /// The sum that is the gradient of one node type's input rows.
    pub fn input(&self, node_type: usize) -> Combine<'a, D> {
        let Self { model, pass, block } = *self;
        let (layer, values) = (&model.layers[pass.layer], &model.values);
        let back =
            |gradient, weight| Term::new(Rows::of(gradient), Gather::Own).back_through(weight, 1);
        let mut terms = Vec::new();
        for (output, buffers) in layer.outputs.iter().zip(&pass.outputs) {
            if output.node_type == node_type {
                let root = buffers.root(output, values);
                terms.extend(root.map(|root| back(&pass.results[node_type], root)));
            }
        }
        for ((path, own), order) in layer.paths.iter().zip(&pass.paths).zip(&pass.orders) {
            if path.source != node_type {
                continue;
            }
            let PathBuffers { gathered, attention, score_gradients, folded_attention, .. } = own;
            terms.push(match order {
                Order::TransformFirst => back(gathered, &values[path.weight]),
                Order::AggregateFirst => {
                    Term::new(Rows::of(gathered), reversed(block, path, attention))
                }
            });
            terms.extend(path.attention.map(|_| back(score_gradients, folded_attention)));
        }
        Combine::sum(block.sources[node_type], layer.input_widths[node_type], terms)
    }
}
