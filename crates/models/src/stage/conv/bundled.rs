//! The sums over a node's neighbours along all relations between two node types, each times its
//! weight. Unlike `messages`, this holds nothing for each relation.

use graphmill_kernels::{
    Bundle, Combine, Device, Gather, MessageGradients, Messages, Result, Rows, Term,
};

use super::shape::{Conv, Path};
use crate::bundles::{Ends, group};
use crate::stage::{Operands, ParameterId, own};

/// Which weights one bundle has.
pub(super) struct BundleShape {
    pub ends: Ends,
    /// One for each relation, ascending.
    weights: Vec<ParameterId>,
    input_width: usize,
    width: usize,
}

impl Conv {
    /// Its paths as bundles, in the order in which a block has them.
    pub(super) fn bundles(&self) -> impl Iterator<Item = BundleShape> {
        let ends_of = |path: &&Path| Ends { destination: path.destination, source: path.source };
        group(&self.paths, ends_of).into_iter().map(|(ends, paths)| BundleShape {
            ends,
            weights: paths.iter().map(|path| path.weight).collect(),
            input_width: self.input_widths[ends.source],
            width: self.width,
        })
    }
}

impl BundleShape {
    /// `dropped` stands in for an input that has dropout.
    fn messages<'a, D: Device>(
        &self,
        operands: &Operands<'a, D>,
        bundle: &'a Bundle<D>,
        dropped: &'a D::Buffer,
    ) -> Messages<'a, D> {
        let input = operands.input(self.ends.source);
        Messages {
            bundle,
            input: if input.dropout.is_some() { Rows::of(dropped) } else { input },
            input_width: self.input_width,
            width: self.width,
            weights: self.weights.iter().map(|&id| &operands.weights[id]).collect(),
        }
    }
}

/// The messages along one bundle.
pub(super) struct BundlePass<B> {
    pub shape: BundleShape,
    /// The input rows after their dropout, since they cannot be summed while it is applied.
    dropped: B,
    /// A row per destination.
    sums: B,
    /// The gradient of the input rows.
    of_input: B,
}

impl<B: Default> BundlePass<B> {
    pub fn new(shape: BundleShape) -> Self {
        Self { shape, dropped: B::default(), sums: B::default(), of_input: B::default() }
    }

    /// Its term in the sum of its destinations.
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        operands: &Operands<'_, D>,
        bundle: &Bundle<D>,
    ) -> Result<Term<'_, D>> {
        let device = operands.device;
        let input = operands.input(self.shape.ends.source);
        if input.dropout.is_some() {
            let terms = vec![Term::new(input, Gather::Own)];
            let copy = Combine::sum(bundle.sources, self.shape.input_width, terms);
            device.combine(copy, &mut self.dropped)?;
        }
        device
            .sum_messages(&self.shape.messages(operands, bundle, &self.dropped), &mut self.sums)?;
        Ok(own(&self.sums))
    }

    /// From the `gradient` of its destinations' sum, fills in the `gradients` of its weights, and
    /// keeps that of its input if anything learns from it.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        conv: &Conv,
        operands: &Operands<'_, D>,
        bundle: &Bundle<D>,
        gradient: &B,
        gradients: &mut [B],
    ) -> Result {
        let mut later = gradients.iter_mut();
        let mut next = 0;
        let mut weights = Vec::with_capacity(self.shape.weights.len());
        for &id in &self.shape.weights {
            weights.extend(later.nth(id - next));
            next = id + 1;
        }
        let input = conv.passes_gradient[self.shape.ends.source].then_some(&mut self.of_input);
        let messages = self.shape.messages(operands, bundle, &self.dropped);
        operands.device.sum_messages_backward(
            &messages,
            gradient,
            MessageGradients { weights, input },
        )
    }

    /// Its term in the gradient of its sources' input rows.
    pub fn input_gradient<D: Device<Buffer = B>>(&self) -> Term<'_, D> {
        own(&self.of_input)
    }
}
