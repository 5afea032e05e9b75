//! A model of links with the row of every node, which is all that scoring a pair takes.

use graphmill_history::Past;
use graphmill_kernels::{Cpu, Device, Rows, Source};
use graphmill_models::{Decoder, Model, Queries, Scoring};

use super::embedder::Embedder;
use super::scorer::{AllPairs, Asked, PairScorer};
use crate::data::{BoundData, Loaded};
use crate::infer::layerwise::{Inference, LayerRows, RowsWriter};
use crate::infer::sampled::SampledInference;
use crate::runtime::Context;
use crate::task::links::{Hidden, Links, Neighbors, Query};
use crate::{Error, Result};

/// What gathering and multiplying a pair's own rows costs, per value and in multiply-adds.
const WORK_PER_LISTED_VALUE: f64 = 50.0;

pub(crate) struct TrainedLinks {
    decoder: Decoder,
    /// By place. They lie in a temporary file if memory is short.
    rows: LayerRows,
}

impl TrainedLinks {
    /// Computes the rows on all ranks together. Only rank 0 gets them.
    pub fn compute<D: Device>(
        bound: &BoundData<'_, D>,
        model: &Model<D>,
        links: &Links<'_>,
        purpose: &str,
    ) -> Result<Option<Self>> {
        let context = bound.context;
        let embedder = Embedder::new(bound.device, model, links)?;
        let width = embedder.decoder.width();
        let places = if context.ranks().is_first() { links.place_count() as usize } else { 0 };
        let bytes = (places * width * size_of::<f32>()) as u64;
        if bound.history.is_some() {
            bound.inputs.require_memory(context, bytes, "the row of every node")?;
            let mut rows = RowsWriter::new(places, width, None)?;
            for &node_type in bound.spec.output_types() {
                let examples = &(0..bound.graph.node_counts[node_type]).collect::<Vec<_>>();
                let inference = SampledInference {
                    bound,
                    meaning: bound.nodes_now(node_type),
                    examples,
                    layers: model.depth(),
                };
                inference.run(model, purpose, |nodes, outputs| {
                    rows.append(context.compute(|| embedder.rows(node_type, nodes, outputs))?)
                })?;
            }
            return Self::on_first(context, embedder, rows);
        }
        let plan = |node_type: usize, count: u32| {
            Inference::of_type(bound, node_type, &(0..count).collect::<Vec<_>>(), model.depth())
        };
        let folder = plan(bound.spec.schema.target, 0)?.spill_folder(bytes)?;
        let mut rows = RowsWriter::new(places, width, folder.as_deref())?;
        for &node_type in bound.spec.output_types() {
            let mut inference = plan(node_type, bound.graph.node_counts[node_type])?;
            inference.reserved = if folder.is_none() { bytes } else { 0 };
            inference.run(model, purpose, |nodes, outputs| {
                rows.append(context.compute(|| embedder.rows(node_type, nodes, outputs))?)
            })?;
        }
        Self::on_first(context, embedder, rows)
    }

    fn on_first(context: &Context, embedder: Embedder, rows: RowsWriter) -> Result<Option<Self>> {
        let rows = rows.finish()?;
        Ok(context.ranks().is_first().then_some(Self { decoder: embedder.decoder, rows }))
    }

    /// The rows at some `places`, one after another.
    pub fn embeddings(&self, places: Vec<u32>) -> Result<Vec<f32>> {
        let (table, index) = self.rows.fetch(places)?;
        let mut values = vec![0.0; index.len() * self.width()];
        values.chunks_mut(self.width()).zip(index).for_each(|(out, row)| table.read_row(row, out));
        Ok(values)
    }

    pub fn width(&self) -> usize {
        self.decoder.width()
    }

    fn load(&self, places: Vec<u32>) -> Result<Loaded<Cpu>> {
        let (table, index) = self.rows.fetch(places)?;
        Ok(Cpu::default().load_rows(table, None, index)?)
    }
}

pub(super) fn rows_of((table, index): &Loaded<Cpu>) -> Rows<'_, Cpu> {
    Rows::new(Source::Features(table), Some(index))
}

/// A model's scores on one data set.
pub(crate) struct ModelScorer<'a> {
    pub trained: &'a TrainedLinks,
    pub links: &'a Links<'a>,
    /// If its decoder takes them as evidence.
    pub neighbors: Option<&'a Neighbors>,
    /// If the links have times.
    pub past: Option<&'a Past<'a>>,
}

impl ModelScorer<'_> {
    fn is_bilinear(&self) -> bool {
        self.trained.decoder.spec().is_bilinear()
    }

    /// The source and the destination at two `places`, in a task on one relation.
    fn nodes_at(&self, places: [u32; 2]) -> [u32; 2] {
        let target = self.links.target(0);
        let first_of = |node_type| self.links.places_of(node_type).start;
        [places[0] - first_of(target.source), places[1] - first_of(target.destination)]
    }

    /// Adds what the decoder is told of the pair at two `places`, if anything.
    fn add_evidence(&self, places: [u32; 2], evidence: &mut Vec<f32>) -> Result {
        let Self { links, neighbors, past, .. } = *self;
        if let Some(neighbors) = neighbors {
            evidence.extend(neighbors.evidence(places, &Hidden::default()));
        }
        if let Some((past, now)) =
            past.zip(links.now).filter(|_| self.trained.decoder.spec().evidence > 0)
        {
            let values =
                past.between(links.target(0).relation).evidence(self.nodes_at(places), now);
            evidence.extend(values.map_err(|error| Error::from_sampling(error, links.dataset))?);
        }
        Ok(())
    }
}

impl PairScorer for ModelScorer<'_> {
    fn work_per_pair(&self) -> f64 {
        let width = self.trained.width() as f64;
        if self.is_bilinear() { width } else { width * (width + WORK_PER_LISTED_VALUE) }
    }

    fn queries_at_once(&self) -> usize {
        // Other decoders hold several rows for each pair.
        if self.is_bilinear() { 384 } else { 4 }
    }

    fn has_met(&self, query: Query, answer: u32) -> bool {
        let Some((past, now)) = self.past.zip(self.links.now) else { return false };
        let earlier = past.between(self.links.target(0).relation);
        // Computing the rows has reported any damaged list.
        earlier.count(self.nodes_at([query.node, answer]), now).is_ok_and(|edges| edges > 0)
    }

    fn ask<'a>(&'a self, queries: &'a [Query]) -> Result<Box<dyn Asked + 'a>> {
        let nodes = self.trained.load(queries.iter().map(|query| query.node).collect())?;
        let relations = queries.iter().map(|&query| self.links.vector(query)).collect();
        let mut scoring = self.trained.decoder.scoring();
        scoring.ask(Queries { nodes: rows_of(&nodes), relations })?;
        Ok(Box::new(AskedModel { scorer: self, queries, scoring }))
    }
}

struct AskedModel<'a> {
    scorer: &'a ModelScorer<'a>,
    queries: &'a [Query],
    scoring: Scoring<'a>,
}

impl Asked for AskedModel<'_> {
    fn listed(&mut self, asked: Vec<u32>, answers: &[u32]) -> Result<&[f32]> {
        let mut evidence = Vec::new();
        for (&number, &answer) in asked.iter().zip(answers) {
            self.scorer
                .add_evidence([self.queries[number as usize].node, answer], &mut evidence)?;
        }
        let answers = self.scorer.trained.load(answers.to_vec())?;
        Ok(self.scoring.listed(asked, rows_of(&answers), &evidence)?)
    }

    fn against(&mut self, candidates: &[u32]) -> Result<&[f32]> {
        if !self.scorer.is_bilinear() {
            let AllPairs { asked, answers } = AllPairs::of(self.queries.len(), candidates);
            return self.listed(asked, &answers);
        }
        let rows = self.scorer.trained.load(candidates.to_vec())?;
        Ok(self.scoring.against(rows_of(&rows), candidates.len())?)
    }

    fn own(&mut self, answers: &[u32]) -> Result<Vec<f32>> {
        if !self.scorer.is_bilinear() {
            return Ok(self.listed((0..answers.len() as u32).collect(), answers)?.to_vec());
        }
        // A product of matrices rounds otherwise than a listed pair, so these are its diagonal.
        Ok(self.against(answers)?.iter().step_by(answers.len() + 1).copied().collect())
    }
}
