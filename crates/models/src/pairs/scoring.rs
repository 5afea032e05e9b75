//! A finished decoder on the host, which scores pairs from the exact outputs of their nodes.

use graphmill_kernels::{Activation, Cpu, Device, Result, Rows, Source};

use super::layers::{Fixed, Listed, ListedPass, Operands, Product, score_all};
use super::shape::DecoderSpec;
use crate::model::Model;

type Buffer = <Cpu as Device>::Buffer;

/// A copy of a model's decoder.
pub struct Decoder {
    cpu: Cpu,
    fixed: Fixed<Buffer>,
    weights: Vec<Buffer>,
}

impl Decoder {
    /// That of `model`, which must be a model of links.
    pub fn of<D: Device>(device: &D, model: &Model<D>) -> Result<Self> {
        let shape = model.decoder.as_ref().expect("a model of links has a decoder");
        let cpu = Cpu::default();
        let mut weights = Vec::new();
        for id in shape.first_parameter..model.parameters.len() {
            let mut weight = Buffer::default();
            let values = device.download(&model.values[id])?;
            cpu.upload(&values, model.parameters[id].width(), &mut weight)?;
            weights.push(weight);
        }
        Ok(Self { fixed: Fixed::new(&cpu, shape)?, cpu, weights })
    }

    /// Its shape.
    pub fn spec(&self) -> &DecoderSpec {
        &self.fixed.shape.spec
    }

    /// That of a node's row.
    pub fn width(&self) -> usize {
        self.fixed.shape.width
    }

    /// The rows that it scores, from the last layer's `outputs`.
    pub fn embeddings(&self, outputs: &[f32]) -> Result<Vec<f32>> {
        let Some(affine) = &self.fixed.normalization else { return Ok(outputs.to_vec()) };
        let [mut raw, mut normalized] = Default::default();
        self.cpu.upload(outputs, self.width(), &mut raw)?;
        self.cpu.layer_norm(&raw, affine.each_ref(), Activation::NONE, &mut normalized)?;
        self.cpu.download(&normalized)
    }

    /// Buffers for one thread to score with.
    pub fn scoring(&self) -> Scoring<'_> {
        Scoring {
            operands: Operands { device: &self.cpu, fixed: &self.fixed, weights: &self.weights },
            query_count: 0,
            queries: Product::default(),
            listed: ListedPass::default(),
            evidence: Buffer::default(),
            candidates: Buffer::default(),
            scores: Buffer::default(),
        }
    }
}

/// Some queries.
pub struct Queries<'a> {
    /// The [`embeddings`](Decoder::embeddings) of their nodes.
    pub nodes: Rows<'a, Cpu>,
    /// The number of each one's relation vector.
    pub relations: Vec<u32>,
}

/// Scores answers to one set of queries after another.
pub struct Scoring<'a> {
    operands: Operands<'a, Cpu>,
    query_count: usize,
    queries: Product<Buffer>,
    listed: ListedPass<Buffer>,
    evidence: Buffer,
    candidates: Buffer,
    scores: Buffer,
}

impl Scoring<'_> {
    /// Replaces the queries.
    pub fn ask(&mut self, queries: Queries<'_>) -> Result {
        self.query_count = queries.relations.len();
        self.queries.of_queries(&self.operands, queries.nodes, &queries.relations, self.query_count)
    }

    /// The score of each of `answers` to the query at the same place in `asked`. A decoder that
    /// takes `evidence` gets a row for each.
    pub fn listed(
        &mut self,
        asked: Vec<u32>,
        answers: Rows<'_, Cpu>,
        evidence: &[f32],
    ) -> Result<&[f32]> {
        if let width @ 1.. = self.operands.fixed.shape.spec.evidence {
            self.operands.device.upload(evidence, width, &mut self.evidence)?;
        }
        let pairs = Listed {
            count: asked.len(),
            queries: Rows::new(Source::Buffer(&self.queries.result), Some(&asked)),
            answers,
            evidence: &self.evidence,
            dropout: None,
        };
        self.listed.forward(&self.operands, &pairs)?;
        Ok(self.listed.scores.values())
    }

    /// Under a bilinear decoder, the scores of `count` `candidates` for each query, query by query.
    pub fn against(&mut self, candidates: Rows<'_, Cpu>, count: usize) -> Result<&[f32]> {
        self.operands.gather(candidates, count, &mut self.candidates)?;
        let factors = [&self.queries.result, &self.candidates];
        score_all(self.operands.device, factors, [self.query_count, count], &mut self.scores)?;
        Ok(self.scores.values())
    }
}
