//! A decoder in a step of training: from the outputs of the seed nodes to the loss, and back.

use graphmill_kernels::{
    Activation, Combine, Device, Gather, PairLoss, Ranked, Result, Route, Rows, Term,
};

use super::batch::{LoadedNegatives, PairBatch};
use super::layers::{Fixed, Listed, ListedPass, Operands, Product, score_all, weight_on};
use super::shape::DecoderShape;
use crate::stage::{Noise, Pass, own};

/// What one step asks of the decoder.
pub(crate) struct PairStep<'a, D: Device> {
    pub device: &'a D,
    /// The values of the decoder's own parameters.
    pub weights: &'a [D::Buffer],
    pub pairs: &'a PairBatch<D>,
    pub noise: Noise,
}

/// The buffers of a decoder in training. The backward pass replaces each by its gradient.
pub(crate) struct PairPass<B> {
    fixed: Fixed<B>,
    rows: PairRows<B>,
}

#[derive(Default)]
struct PairRows<B> {
    /// The seed nodes of all types, as the decoder reads them.
    table: B,
    /// Under the cosine, the same before they were normalised.
    raw: B,
    /// The gradients of that normalisation's constants, which nothing reads.
    unread: [B; 2],
    queries: Product<B>,
    listed: ListedPass<B>,
    shared: B,
    positives: B,
    negatives: B,
    spare: B,
}

fn listed<'a, D: Device>(
    step: &PairStep<'a, D>,
    queries: &'a D::Buffer,
    table: &'a D::Buffer,
) -> Listed<'a, D> {
    let pairs = step.pairs;
    Listed {
        count: pairs.answers.count,
        queries: pairs.queries_of_pairs.rows_of(queries),
        answers: pairs.answers.rows_of(table),
        evidence: &pairs.evidence,
        dropout: step.noise.in_decoder(&pairs.keys),
    }
}

impl<B: Default> PairPass<B> {
    pub fn new<D: Device<Buffer = B>>(device: &D, shape: &DecoderShape) -> Result<Self> {
        Ok(Self { fixed: Fixed::new(device, shape)?, rows: PairRows::default() })
    }

    /// Scores the pairs from the `outputs` of the last layer, a matrix per node type.
    pub fn forward<D: Device<Buffer = B>>(
        &mut self,
        step: &PairStep<'_, D>,
        outputs: &[B],
    ) -> Result {
        let PairStep { device, weights, pairs, .. } = *step;
        let operands = &Operands { device, fixed: &self.fixed, weights };
        let rows = &mut self.rows;
        let terms = pairs.placements.iter().map(|it| {
            let route = Route { edges: &it.edges, attention: None };
            Term::new(Rows::of(&outputs[it.node_type]), Gather::Sources(route))
        });
        operands.sum(pairs.seeds, terms.collect(), &mut rows.table)?;
        if let Some(affine) = &self.fixed.normalization {
            std::mem::swap(&mut rows.raw, &mut rows.table);
            device.layer_norm(&rows.raw, affine.each_ref(), Activation::NONE, &mut rows.table)?;
        }

        let edges = pairs.queries.count;
        let nodes = pairs.queries.rows_of(&rows.table);
        rows.queries.of_queries(operands, nodes, &pairs.relations.index, edges)?;
        rows.listed.forward(operands, &listed(step, &rows.queries.result, &rows.table))?;
        let scores = &rows.listed.scores;
        device.combine(Combine::sum(edges, 1, vec![own(scores)]), &mut rows.positives)?;
        match &pairs.negatives {
            LoadedNegatives::Listed(places) => {
                let term = Term::new(places.rows_of(scores), Gather::Own);
                device.combine(Combine::sum(places.count, 1, vec![term]), &mut rows.negatives)
            }
            LoadedNegatives::Shared(nodes) => {
                operands.gather(nodes.rows_of(&rows.table), nodes.count, &mut rows.shared)?;
                let factors = [&rows.queries.result, &rows.shared];
                score_all(device, factors, [edges, nodes.count], &mut rows.negatives)
            }
        }
    }

    /// Copies the edges' scores into `scores`, and fills in their `losses`.
    pub fn loss<D: Device<Buffer = B>>(
        &mut self,
        step: &PairStep<'_, D>,
        loss: PairLoss,
        scale: f32,
        [scores, losses]: [&mut B; 2],
    ) -> Result {
        let PairRows { positives, negatives, .. } = &mut self.rows;
        let PairBatch { per_edge, counted, queries, .. } = step.pairs;
        step.device.combine(Combine::sum(queries.count, 1, vec![own(positives)]), scores)?;
        let ranked = Ranked { positives, negatives, per_edge: *per_edge, counted };
        step.device.pair_loss(loss, ranked, scale, losses)
    }

    /// Fills in the `gradients` of the decoder's own parameters, and puts those of the outputs in
    /// their place in the `last` stage.
    pub fn backward<D: Device<Buffer = B>>(
        &mut self,
        step: &PairStep<'_, D>,
        gradients: &mut [B],
        last: &mut dyn Pass<D>,
    ) -> Result {
        let PairStep { device, weights, pairs, .. } = *step;
        let operands = &Operands { device, fixed: &self.fixed, weights };
        let rows = &mut self.rows;
        rows.back_to_queries(step, operands, gradients)?;

        let shape = &self.fixed.shape;
        let mut of_query_nodes = &rows.queries.result;
        if let Some(id) = shape.relations {
            let [_, multiplication] = shape.spec.multiplications();
            rows.queries.backward(device, multiplication)?;
            let terms = vec![pairs.relations.back(&rows.queries.right)];
            operands.sum(shape.spec.relation_vectors, terms, &mut gradients[id])?;
            of_query_nodes = &rows.queries.left;
        }

        let of_answers = &rows.listed.product.right;
        let mut terms = vec![pairs.queries.back(of_query_nodes), pairs.answers.back(of_answers)];
        if let LoadedNegatives::Shared(nodes) = &pairs.negatives {
            terms.push(nodes.back(&rows.shared));
        }
        operands.sum(pairs.seeds, terms, &mut rows.table)?;
        if let Some([weight, _]) = &self.fixed.normalization {
            let unread = rows.unread.each_mut();
            let activation = (Activation::NONE, &rows.raw);
            device.layer_norm_backward(&mut rows.table, activation, &rows.raw, weight, unread)?;
        }
        for placement in &pairs.placements {
            let route = Route { edges: &placement.edges, attention: None };
            let terms = vec![Term::new(Rows::of(&rows.table), Gather::Destinations(route))];
            operands.sum(placement.count, terms, last.result_mut(placement.node_type))?;
        }
        Ok(())
    }
}

impl<B: Default> PairRows<B> {
    /// Takes the gradients of the scores back to the queries, the answers and the shared negatives.
    fn back_to_queries<D: Device<Buffer = B>>(
        &mut self,
        step: &PairStep<'_, D>,
        operands: &Operands<'_, D>,
        gradients: &mut [B],
    ) -> Result {
        let PairStep { device, pairs, .. } = *step;
        let mut of_scores = vec![own(&self.positives)];
        if let LoadedNegatives::Listed(places) = &pairs.negatives {
            of_scores.push(places.back(&self.negatives));
        }
        device.combine(Combine::sum(pairs.answers.count, 1, of_scores), &mut self.listed.scores)?;
        let listed = listed(step, &self.queries.result, &self.table);
        self.listed.backward(operands, &listed, gradients)?;

        let is_shared = matches!(pairs.negatives, LoadedNegatives::Shared(_));
        let mut of_queries = vec![pairs.queries_of_pairs.back(&self.listed.product.left)];
        of_queries.extend(is_shared.then(|| own(&self.negatives).back_through(&self.shared, 1)));
        operands.sum(pairs.queries.count, of_queries, &mut self.spare)?;
        if is_shared {
            // The shared rows were the weight of a product with the queries.
            let wanted = vec![weight_on(&self.queries.result, &mut self.shared)];
            device.combine_backward(&mut self.negatives, None, wanted, None)?;
        }
        std::mem::swap(&mut self.queries.result, &mut self.spare);
        Ok(())
    }
}
