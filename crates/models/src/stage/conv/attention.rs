//! GAT's coefficients: a softmax, over each node's edges, of a score from either end.
//!
//! An end's score is its row times the weight times a vector. The weight and the vectors are
//! multiplied first, or "folded", so that scores come straight from the input rows.

use graphmill_kernels::{
    Attended, AttentionGradients, Combine, Device, Gather, Result, Rows, Term, WeightGradient,
};

use super::shape::{Attention, Path};
use crate::stage::{Operands, Projection};

/// The attention along one relation.
pub(super) struct AttentionPass<B> {
    attention: Attention,
    path: Path,
    /// The weight times each vector.
    folded: B,
    /// Which of the stage's projections holds each node's scores, as a source and as a destination.
    scores: usize,
    /// A value per edge and head.
    pub coefficients: B,
    score_gradients: B,
}

/// What the coefficients were multiplied by, and where the gradient of that product comes from.
pub(super) enum Weighted<'a, D: Device> {
    /// The rows after the weight. The gradient of their sum is that of the stage's result.
    Projected { rows: Rows<'a, D>, gradient: &'a D::Buffer },
    /// The input rows. The `gradient` of their sums is yet to be computed. It is left in `sums`, in
    /// full if `is_passed_on`.
    Inputs { gradient: Combine<'a, D>, sums: &'a mut D::Buffer, is_passed_on: bool },
}

impl<B: Default> AttentionPass<B> {
    /// Adds the projection that it needs to the stage's `projections`.
    pub fn new(path: Path, attention: Attention, projections: &mut Vec<Projection<B>>) -> Self {
        let width = 2 * attention.heads;
        projections.push(Projection { node_type: path.source, width, rows: B::default() });
        Self {
            attention,
            path,
            folded: B::default(),
            scores: projections.len() - 1,
            coefficients: B::default(),
            score_gradients: B::default(),
        }
    }

    /// Computes the scores of `count` input rows.
    pub fn prepare<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        count: usize,
        projections: &mut [Projection<B>],
    ) -> Result {
        let Operands { device, weights, .. } = *operands;
        let vectors = self.attention.vectors.map(|id| &weights[id]);
        device.fold_attention(&weights[self.path.weight], vectors, &mut self.folded)?;
        let scores = &mut projections[self.scores];
        let term = Term::new(operands.input(self.path.source), Gather::Own).times(&self.folded, 1);
        device.combine(Combine::sum(count, scores.width, vec![term]), &mut scores.rows)
    }

    /// Computes the coefficients of `edges`.
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        device: &D,
        edges: &D::Edges,
        projections: &[Rows<'_, D>],
    ) -> Result {
        let scores = projections[self.scores];
        device.edge_softmax(edges, scores, self.attention.scale, &mut self.coefficients)
    }

    /// Fills in the gradients of the vectors, and adds the scores' share to that of the weight.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        edges: &D::Edges,
        projections: &[Projection<B>],
        weighted: Weighted<'_, D>,
        input_width: usize,
        gradients: &mut [B],
    ) -> Result {
        let Operands { device, weights, .. } = *operands;
        let Attention { vectors: [source_vector, destination_vector], heads, scale } =
            self.attention;
        let input = operands.input(self.path.source);
        let scores = &projections[self.scores].rows;
        let attention = &self.coefficients;

        let folded_gradient = &mut device.zeros(2 * heads, input_width)?;
        match weighted {
            Weighted::Projected { rows, gradient } => {
                let attended = Attended { edges, scores, scale, attention, values: rows };
                device.edge_softmax_backward(attended, gradient, &mut self.score_gradients)?;
                let folded = vec![WeightGradient { input, heads: 1, out: folded_gradient }];
                device.combine_backward(&mut self.score_gradients, None, folded, None)?;
            }
            Weighted::Inputs { gradient, sums, is_passed_on } => {
                let attended = Attended { edges, scores, scale, attention, values: input };
                let out = AttentionGradients {
                    sums,
                    scores: &mut self.score_gradients,
                    folded: folded_gradient,
                    are_all_read: is_passed_on,
                };
                device.chain_attention_backward(attended, gradient, out)?;
            }
        }

        let ids = [self.path.weight, source_vector, destination_vector];
        let [of_weight, of_source_vector, of_destination_vector] =
            gradients.get_disjoint_mut(ids).expect("a parameter belongs to one term");
        let vectors = [
            (&weights[source_vector], of_source_vector),
            (&weights[destination_vector], of_destination_vector),
        ];
        let weight = (&weights[self.path.weight], of_weight);
        device.fold_attention_backward(folded_gradient, weight, vectors)
    }

    /// The scores' share in the gradient of the input rows.
    pub fn input_gradient<D: Device<Buffer = B>>(&self) -> Term<'_, D> {
        Term::new(Rows::of(&self.score_gradients), Gather::Own).back_through(&self.folded, 1)
    }
}
