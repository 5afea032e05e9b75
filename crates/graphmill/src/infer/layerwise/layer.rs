//! One layer of exact inference: first what depends on a source alone, then chunk after chunk of
//! destinations.

use std::ops::Range;
use std::path::Path;

use graphmill_batches::ahead;
use graphmill_kernels::{Device, Rows, Source};
use graphmill_models::{LayerPass, Model, Projection, Reads};
use graphmill_sample::Fanout;

use super::chunk_source::ChunkSource;
use super::chunks::{CHUNK_VALUES, Chunk, chunks, next_sweep};
use super::layer_rows::{LayerRows, RowsWriter};
use super::operand::Operand;
use super::row_order::RowOrder;
use super::sweep::{self, SweepSampler};
use crate::Result;
use crate::batch::BatchLoader;
use crate::data::{BoundData, Loaded};

type Sink<'a, D> = &'a mut dyn FnMut(&Chunk<'_>, &<D as Device>::Buffer) -> Result;

pub(super) struct Layer<'a, D: Device> {
    pub bound: &'a BoundData<'a, D>,
    pub model: &'a Model<D>,
    pub number: usize,
    pub sources: &'a [RowOrder<'a>],
    pub destinations: &'a [RowOrder<'a>],
    /// One hop: all of a relation's edges, or none.
    pub fanouts: &'a [Vec<Fanout>],
    /// Per type, the earlier layer's rows, or this rank's share of an embedding; and their nodes.
    pub previous: Vec<Option<(&'a LayerRows, &'a RowOrder<'a>)>>,
    /// Where rows are spilled, if they are.
    pub folder: Option<&'a Path>,
    /// What the rows of one sweep may take.
    pub sweep_memory: u64,
    pub stage: String,
}

/// One projection of all sources of a type.
struct Projected {
    node_type: usize,
    width: usize,
    rows: LayerRows,
}

/// Some sources on the device, as lists with an entry per node type.
struct LoadedPiece<D: Device> {
    rows: Vec<Option<Loaded<D>>>,
    ids: Vec<D::Index>,
    counts: Vec<usize>,
}

fn rows_of<D: Device>((table, index): &Loaded<D>) -> Rows<'_, D> {
    Rows::new(Source::Features(table), Some(index))
}

impl<'a, D: Device> Layer<'a, D> {
    fn input_width(&self, node_type: usize) -> usize {
        match self.number {
            0 => self.bound.spec.schema.node_types[node_type].width,
            number => self.model.width(number - 1),
        }
    }

    /// The input of a type, unless that is a parameter of the model.
    fn input(&self, node_type: usize, is_for_sources: bool) -> Option<Operand<'_, D>> {
        let computed = self.previous[node_type];
        let row_bytes = match computed {
            Some(_) => self.input_width(node_type) * size_of::<f32>(),
            None => self.bound.inputs.row_bytes(node_type)?,
        };
        Some(Operand {
            node_type,
            is_for_sources,
            row_bytes,
            computed,
            swept: None,
            on_device: None,
        })
    }

    /// Cuts into pieces the sources of each type that `pass` projects.
    fn pieces_to_project(&self, pass: &LayerPass<'_, D>) -> Vec<Chunk<'a>> {
        // Even with nothing to project, one piece must add up the parameters that are shared.
        let mut pieces = vec![Chunk { node_type: 0, nodes: &[] }];
        for (node_type, set) in self.sources.iter().enumerate() {
            let of_type = pass.projections().iter().filter(|it| it.node_type == node_type);
            if let Some(widest) = of_type.map(|projection| projection.width).max() {
                let step = CHUNK_VALUES.div_ceil(widest.max(self.input_width(node_type)));
                pieces.extend(set.nodes().chunks(step).map(|nodes| Chunk { node_type, nodes }));
            }
        }
        pieces
    }

    /// The input rows of `piece`, and no rows of any other type.
    fn load_piece(&self, piece: &Chunk<'_>) -> Result<LoadedPiece<D>> {
        let mut loaded = LoadedPiece { rows: Vec::new(), ids: Vec::new(), counts: Vec::new() };
        for node_type in 0..self.sources.len() {
            let nodes = if node_type == piece.node_type { piece.nodes } else { &[] };
            let input = self.input(node_type, true);
            loaded.rows.push(input.map(|input| input.load(self.bound, nodes)).transpose()?);
            loaded.ids.push(self.bound.device.load_index(nodes.to_vec())?);
            loaded.counts.push(nodes.len());
        }
        Ok(loaded)
    }

    /// Multiplies each source by the weights that come before its sum, once for all its edges.
    /// Returns the rows of each of the projections of `pass`.
    fn project(&self, pass: &mut LayerPass<'_, D>) -> Result<Vec<Projected>> {
        let BoundData { context, device, .. } = *self.bound;
        let mut writers = Vec::new();
        for projection in pass.projections() {
            let rows = self.sources[projection.node_type].nodes().len();
            writers.push(RowsWriter::new(rows, projection.width, self.folder)?);
        }
        let pieces = self.pieces_to_project(pass);
        let stage = format!("{}, projecting", self.stage);

        let load_all = |send: &mut dyn FnMut(LoadedPiece<D>) -> Result| {
            pieces.iter().try_for_each(|piece| send(context.reading(|| self.load_piece(piece))??))
        };
        let mut done = 0;
        ahead(load_all, |LoadedPiece { rows, ids, counts }| {
            context.check_own_stop()?;
            context.compute(|| -> Result {
                pass.prepare(&self.model.inputs(&rows, &ids), &counts)?;
                for (projection, writer) in pass.projections().iter().zip(&mut writers) {
                    if let count @ 1.. = counts[projection.node_type] {
                        writer.download(device, &projection.rows, count)?;
                    }
                }
                Ok(())
            })?;
            done += 1;
            // The first piece has no rows.
            if done > 1 { context.advance(&stage, done, pieces.len() as u64, None) } else { Ok(()) }
        })?;

        let finish = |(projection, writer): (&Projection<_>, RowsWriter)| {
            let Projection { node_type, width, .. } = *projection;
            Ok(Projected { node_type, width, rows: writer.finish()? })
        };
        pass.projections().iter().zip(writers).map(finish).collect()
    }

    /// The tables that the layer's blocks read: the input of each type, and then the projections.
    fn operands<'o>(
        &'o self,
        reads: &[Option<Reads>],
        projected: &'o [Projected],
    ) -> Vec<Option<Operand<'o, D>>> {
        let input = |(node_type, reads): (usize, &Option<Reads>)| {
            self.input(node_type, (*reads)? == Reads::Sources)
        };
        let projection = |projected: &'o Projected| Operand {
            node_type: projected.node_type,
            is_for_sources: true,
            row_bytes: projected.width * size_of::<f32>(),
            computed: Some((&projected.rows, &self.sources[projected.node_type])),
            swept: None,
            on_device: None,
        };
        let projections = projected.iter().map(projection).map(Some);
        reads.iter().enumerate().map(input).chain(projections).collect()
    }

    /// Computes the layer, and keeps its output for each node type.
    pub fn store(&self) -> Result<Vec<LayerRows>> {
        let BoundData { context, device, .. } = *self.bound;
        let width = self.model.width(self.number);
        let start = |set: &RowOrder<'_>| RowsWriter::new(set.nodes().len(), width, self.folder);
        let mut writers = self.destinations.iter().map(start).collect::<Result<Vec<_>>>()?;
        self.run(&mut |chunk, rows| {
            let writer = &mut writers[chunk.node_type];
            context.compute(|| writer.download(device, rows, chunk.nodes.len()))
        })?;
        writers.into_iter().map(RowsWriter::finish).collect()
    }

    /// Computes the layer, and gives `sink` the nodes of each chunk with their output.
    pub fn stream(&self, mut sink: impl FnMut(&[u32], &[f32]) -> Result) -> Result {
        self.run(&mut |chunk, rows| {
            let rows = self.bound.device.download(rows)?;
            self.bound.check_output(&rows)?;
            sink(chunk.nodes, &rows)
        })
    }

    fn run(&self, sink: Sink<'_, D>) -> Result {
        let bound = self.bound;
        let mut pass = LayerPass::new(bound.device, self.model, self.number);
        let projected = bound.context.joint(self.project(&mut pass))?;
        let reads = pass.reads();
        let operands = || self.operands(&reads, &projected);

        // Per node type, what one source takes in all tables, and in those that are swept.
        let mut source_bytes = vec![0; reads.len()];
        let mut swept_bytes = vec![0; reads.len()];
        for it in operands().iter().flatten().filter(|it| it.is_for_sources) {
            source_bytes[it.node_type] += it.row_bytes;
            swept_bytes[it.node_type] += if it.is_swept(bound) { it.row_bytes } else { 0 };
        }
        let own_width = (0..reads.len())
            .map(|it| self.input_width(it))
            .fold(self.model.width(self.number), usize::max);
        let source_width = source_bytes.into_iter().max().unwrap_or(0) / size_of::<f32>();
        let chunks =
            chunks(self.destinations, &bound.graph, &self.fanouts[0], [own_width, source_width]);

        bound.context.advance(&self.stage, 0, chunks.len() as u64, None)?;
        let context = bound.context;
        // Where a rank needs no other's rows, it takes its sweeps without them.
        let is_joint =
            operands().iter().flatten().any(|it| it.is_for_sources && it.owners(bound).is_some());
        let mut sweep = |first: usize| {
            if swept_bytes.iter().all(|&bytes| bytes == 0) {
                let operands = (operands(), SweepSampler::default());
                self.compute(&mut pass, &chunks, 0..chunks.len(), operands, sink)?;
                return Ok(chunks.len());
            }
            let graph = (&bound.graph, &self.fanouts[0][..]);
            let (range, sets) = next_sweep(&chunks, first, graph, &swept_bytes, self.sweep_memory);
            let mut operands = operands();
            let sampler =
                context.reading(|| sweep::load(bound, &mut operands, &sets, self.fanouts))??;
            self.compute(&mut pass, &chunks, range.clone(), (operands, sampler), sink)?;
            bound.inputs.store.release_buffers();
            Ok(range.end)
        };
        let mut first = 0;
        if !is_joint {
            let mut all_sweeps = || {
                while first < chunks.len() {
                    first = sweep(first)?;
                }
                Ok(())
            };
            return context.joint(all_sweeps());
        }
        // A rank that has no chunk left still has rows that the others need.
        while context.ranks().all().any(first < chunks.len()) {
            first = context.joint(sweep(first))?;
        }
        Ok(())
    }

    fn compute(
        &self,
        pass: &mut LayerPass<'_, D>,
        chunks: &[Chunk<'_>],
        range: Range<usize>,
        (mut operands, sampler): (Vec<Option<Operand<'_, D>>>, SweepSampler<'_>),
        sink: Sink<'_, D>,
    ) -> Result {
        let Self { bound, model, .. } = *self;
        let mut sources = operands.iter_mut().flatten().filter(|it| it.is_for_sources);
        bound.context.compute(|| sources.try_for_each(|it| it.keep_on_device(bound)))?;
        let reads_disk =
            operands.iter().flatten().any(|it| it.swept.is_none() && it.is_on_disk(bound));
        let loader = BatchLoader::new(bound, &sampler, model, None).of_layer(
            self.number,
            self.fanouts,
            reads_disk,
        );
        let source =
            ChunkSource { bound, chunks, operands: &operands, is_first_layer: self.number == 0 };
        loader.for_each(range.start as u64..range.end as u64, &source, |batch| {
            bound.context.check_own_stop()?;
            let chunk = &chunks[batch.number as usize];
            let block = &batch.blocks[0];
            let inputs = model.inputs(&batch.rows.inputs, &block.nodes);
            let projected: Vec<_> = batch.rows.projected.iter().flatten().map(rows_of).collect();
            let pass = &mut *pass;
            let results = bound.context.compute(|| pass.infer(block, &inputs, &projected))?;
            sink(chunk, &results[chunk.node_type])?;
            bound.context.advance(&self.stage, batch.number + 1, chunks.len() as u64, None)
        })?;
        Ok(())
    }
}
