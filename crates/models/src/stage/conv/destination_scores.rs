//! Attention from one node type to another: the scores of the destinations, which are not among the
//! sources.
//!
//! The kernels read one table, whose row `i` has the scores of source `i` and of destination `i`.
//! Each end makes its own half of that, with zeros in the other, and the two are added up.

use graphmill_kernels::{Block, Combine, Device, Gather, Result, Rows, Term, WeightGradient};

use super::shape::{Attention, Conv, Path};
use crate::stage::{Operands, own};

pub(super) struct DestinationScores<B> {
    attention: Attention,
    path: Path,
    /// Stands for the other end's vector.
    pub zeros: B,
    /// The destinations' weight times their vector.
    folded: B,
    /// A row per destination. The backward pass replaces them by their gradient.
    scores: B,
    /// The scores of both ends.
    pub table: B,
}

impl<B: Default> DestinationScores<B> {
    pub fn new(path: Path, attention: Attention) -> Self {
        Self {
            attention,
            path,
            zeros: B::default(),
            folded: B::default(),
            scores: B::default(),
            table: B::default(),
        }
    }

    pub fn prepare<D: Device<Buffer = B>>(&mut self, operands: &Operands<'_, D>) -> Result {
        let Operands { device, weights, .. } = *operands;
        let Attention { vectors: [_, vector], heads, destination_weight, .. } = self.attention;
        self.zeros = device.zeros(heads, self.path.projected_width / heads)?;
        let vectors = [&self.zeros, &weights[vector]];
        device.fold_attention(&weights[destination_weight], vectors, &mut self.folded)
    }

    /// Computes the [`table`](Self::table), given the scores of the sources.
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        of_sources: Rows<'_, D>,
    ) -> Result {
        let device = operands.device;
        let width = 2 * self.attention.heads;
        let destinations = block.destinations[self.path.destination];
        let term = Term::new(operands.input(self.path.destination), Gather::Own);
        let scores = Combine::sum(destinations, width, vec![term.times(&self.folded, 1)]);
        device.combine(scores, &mut self.scores)?;

        let rows = destinations.max(block.sources[self.path.source]);
        let halves = vec![Term::new(of_sources, Gather::Own), own(&self.scores)];
        device.combine(Combine::sum(rows, width, halves), &mut self.table)
    }

    /// From the gradient `of_table`, fills in that of the destinations' vector, and their share in
    /// that of their weight.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        conv: &Conv,
        operands: &Operands<'_, D>,
        block: &Block<D>,
        of_table: &B,
        gradients: &mut [B],
    ) -> Result {
        let Operands { device, weights, .. } = *operands;
        let Attention { vectors: [_, vector], heads, destination_weight, .. } = self.attention;
        let node_type = self.path.destination;
        let inputs = conv.input_widths[node_type];
        let own_rows = Combine::sum(block.destinations[node_type], 2 * heads, vec![own(of_table)]);
        device.combine(own_rows, &mut self.scores)?;

        let of_folded = &mut device.zeros(2 * heads, inputs)?;
        let folded = WeightGradient { input: operands.input(node_type), heads: 1, out: of_folded };
        device.combine_backward(&mut self.scores, None, vec![folded], None)?;

        // The gradient of a weight is added to, and nothing else has written this one.
        if destination_weight != self.path.weight {
            gradients[destination_weight] = device.zeros(self.path.projected_width, inputs)?;
        }
        let [of_weight, of_vector] =
            gradients.get_disjoint_mut([destination_weight, vector]).expect("distinct parameters");
        let vectors = [(&self.zeros, &mut B::default()), (&weights[vector], of_vector)];
        device.fold_attention_backward(
            of_folded,
            (&weights[destination_weight], of_weight),
            vectors,
        )
    }

    /// The scores' share in the gradient of the destinations' input rows.
    pub fn input_gradient<D: Device<Buffer = B>>(&self) -> Term<'_, D> {
        own(&self.scores).back_through(&self.folded, 1)
    }
}
