//! The arithmetic of a decoder, forwards and backwards, in buffers that every call reuses.

use graphmill_kernels::{
    Activation, Combine, Device, Dropout, Function, Gather, Multiplication, Result, Rows, Source,
    Term, WeightGradient,
};

use super::shape::{DecoderForm, DecoderShape};
use crate::stage::own;

/// A decoder's shape, and the constants that go with it.
pub(super) struct Fixed<B> {
    pub shape: DecoderShape,
    /// A weight that sums a row.
    ones: B,
    /// Under the cosine, the weight and the bias with which layer normalisation makes a dot
    /// product into that.
    pub normalization: Option<[B; 2]>,
}

impl<B: Default> Fixed<B> {
    pub fn new<D: Device<Buffer = B>>(device: &D, shape: &DecoderShape) -> Result<Self> {
        let width = shape.width;
        let filled_with = |value: f32| -> Result<B> {
            let mut row = B::default();
            device.upload(&vec![value; width], width, &mut row)?;
            Ok(row)
        };
        let normalization = match shape.spec.form {
            DecoderForm::Cosine { temperature } => {
                let weight = (width as f32 * temperature).sqrt().recip();
                Some([filled_with(weight)?, filled_with(0.0)?])
            }
            _ => None,
        };
        Ok(Self { shape: shape.clone(), ones: filled_with(1.0)?, normalization })
    }
}

/// What a decoder computes with.
pub(super) struct Operands<'a, D: Device> {
    pub device: &'a D,
    pub fixed: &'a Fixed<D::Buffer>,
    /// The values of its own parameters.
    pub weights: &'a [D::Buffer],
}

impl<D: Device> Operands<'_, D> {
    /// Copies `count` rows into `out`.
    pub fn gather(&self, rows: Rows<'_, D>, count: usize, out: &mut D::Buffer) -> Result {
        self.sum(count, vec![Term::new(rows, Gather::Own)], out)
    }

    /// Adds up `terms` of `count` rows, each as wide as a node's.
    pub fn sum(&self, count: usize, terms: Vec<Term<'_, D>>, out: &mut D::Buffer) -> Result {
        self.device.combine(Combine::sum(count, self.fixed.shape.width, terms), out)
    }
}

/// The product of two matrices, value by value. Its backward pass leaves each factor's gradient in
/// the place of that factor.
#[derive(Default)]
pub(super) struct Product<B> {
    pub left: B,
    pub right: B,
    pub result: B,
    spare: B,
}

impl<B> Product<B> {
    fn forward<D: Device<Buffer = B>>(&mut self, device: &D, how: Multiplication) -> Result {
        device.multiply_values(how, [&self.left, &self.right], &mut self.result)
    }

    /// `result` holds its gradient.
    pub fn backward<D: Device<Buffer = B>>(&mut self, device: &D, how: Multiplication) -> Result {
        device.multiply_values(how, [&self.result, &self.right], &mut self.spare)?;
        device.multiply_values(how, [&self.result, &self.left], &mut self.right)?;
        std::mem::swap(&mut self.left, &mut self.spare);
        Ok(())
    }

    /// Makes `count` queries the `result`: the rows of their `nodes`, times their relations' vectors.
    pub fn of_queries<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        nodes: Rows<'_, D>,
        relations: &D::Index,
        count: usize,
    ) -> Result {
        let shape = &operands.fixed.shape;
        let Some(id) = shape.relations else {
            return operands.gather(nodes, count, &mut self.result);
        };
        operands.gather(nodes, count, &mut self.left)?;
        let vectors = Rows::new(Source::Buffer(&operands.weights[id]), Some(relations));
        operands.gather(vectors, count, &mut self.right)?;
        let [multiplication, _] = shape.spec.multiplications();
        self.forward(operands.device, multiplication)
    }
}

/// Some pairs, each of a query and an answer.
pub(super) struct Listed<'a, D: Device> {
    pub count: usize,
    pub queries: Rows<'a, D>,
    pub answers: Rows<'a, D>,
    /// A row per pair. It is not read if the decoder takes none.
    pub evidence: &'a D::Buffer,
    pub dropout: Option<Dropout<'a, D>>,
}

/// The scores of [`Listed`] pairs.
#[derive(Default)]
pub(super) struct ListedPass<B> {
    /// The queries are on the left, and the answers on the right.
    pub product: Product<B>,
    hidden: B,
    spare: B,
    /// One column.
    pub scores: B,
}

impl<B> ListedPass<B> {
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        pairs: &Listed<'_, D>,
    ) -> Result {
        let Operands { device, fixed, weights } = *operands;
        let count = pairs.count;
        operands.gather(pairs.queries, count, &mut self.product.left)?;
        operands.gather(pairs.answers, count, &mut self.product.right)?;
        self.product.forward(device, Multiplication::Real)?;

        let on_product = fixed.shape.mlp.map_or(&fixed.ones, |[hidden, _]| &weights[hidden.weight]);
        let mut terms = vec![own(&self.product.result).times(on_product, 1)];
        terms.extend(fixed.shape.evidence.map(|id| own(pairs.evidence).times(&weights[id], 1)));
        let Some([hidden, output]) = fixed.shape.mlp else {
            return device.combine(Combine::sum(count, 1, terms), &mut self.scores);
        };
        let to_hidden = Combine {
            bias: Some(&weights[hidden.bias]),
            activation: Some(Activation { function: Function::Relu, dropout: pairs.dropout }),
            ..Combine::sum(count, fixed.shape.width, terms)
        };
        device.combine(to_hidden, &mut self.hidden)?;
        let terms = vec![own(&self.hidden).times(&weights[output.weight], 1)];
        let to_scores =
            Combine { bias: Some(&weights[output.bias]), ..Combine::sum(count, 1, terms) };
        device.combine(to_scores, &mut self.scores)
    }

    /// With their gradient in place of the scores, fills in the `gradients` of the decoder's layers,
    /// and those of the product's two factors.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        pairs: &Listed<'_, D>,
        gradients: &mut [B],
    ) -> Result {
        let Operands { device, fixed, weights } = *operands;
        let Self { product, hidden: hidden_rows, spare, scores } = self;
        let mut untaken: Vec<_> = gradients.iter_mut().map(Some).collect();
        let mut take = |id: usize| untaken[id].take().expect("a parameter belongs to one term");
        let of_evidence = fixed.shape.evidence.map(|id| weight_on(pairs.evidence, take(id)));

        let of_product = if let Some([hidden, output]) = fixed.shape.mlp {
            let on_hidden = vec![weight_on(hidden_rows, take(output.weight))];
            device.combine_backward(scores, None, on_hidden, Some(take(output.bias)))?;

            let terms = vec![own(scores).back_through(&weights[output.weight], 1)];
            let mut wanted = vec![weight_on(&product.result, take(hidden.weight))];
            wanted.extend(of_evidence);
            device.chain_backward(
                Combine::sum(pairs.count, fixed.shape.width, terms),
                Activation { function: Function::Relu, dropout: pairs.dropout },
                [hidden_rows, spare],
                wanted,
                Some(take(hidden.bias)),
            )?;
            own(hidden_rows).back_through(&weights[hidden.weight], 1)
        } else {
            if let Some(wanted) = of_evidence {
                device.combine_backward(scores, None, vec![wanted], None)?;
            }
            own(scores).back_through(&fixed.ones, 1)
        };
        operands.sum(pairs.count, vec![of_product], &mut product.result)?;
        product.backward(device, Multiplication::Real)
    }
}

/// Asks for the gradient of the weight that multiplied `input`.
pub(super) fn weight_on<'a, D: Device>(
    input: &'a D::Buffer,
    out: &'a mut D::Buffer,
) -> WeightGradient<'a, D> {
    WeightGradient { input: Rows::of(input), heads: 1, out }
}

/// Scores each of `count` `queries` against each of the `candidates`, a row per query.
pub(super) fn score_all<D: Device>(
    device: &D,
    [queries, candidates]: [&D::Buffer; 2],
    [count, candidate_count]: [usize; 2],
    scores: &mut D::Buffer,
) -> Result {
    let terms = vec![own(queries).times(candidates, 1)];
    device.combine(Combine::sum(count, candidate_count, terms), scores)
}
