//! One layer of exact inference: first what depends on a source alone, then chunk after chunk of
//! destinations.

use std::ops::Range;
use std::path::Path;

use graphmill_kernels::{Device, Rows, Source};
use graphmill_models::{LayerPass, Model, Reads};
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

fn rows_of<D: Device>((table, index): &Loaded<D>) -> Rows<'_, D> {
    Rows { source: Source::Features(table), index: Some(index) }
}

impl<'a, D: Device> Layer<'a, D> {
    fn input_width(&self, node_type: usize) -> usize {
        match self.number {
            0 => self.bound.spec.schema.node_types[node_type].width,
            number => self.model.width(number - 1),
        }
    }

    /// The input of a type, unless that is a parameter of the model.
    fn input(&self, node_type: usize, is_for_sources: bool) -> Option<Operand<'a, D>> {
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

    /// Multiplies each source by the weights that come before its sum, once for all its edges.
    fn project(&self, pass: &mut LayerPass<D>) -> Result<Vec<Option<LayerRows>>> {
        let (BoundData { context, device, .. }, shapes) =
            (self.bound, pass.prepared_shapes(self.model));
        let start = |&(node_type, width): &(usize, usize)| {
            RowsWriter::new(self.sources[node_type].nodes().len(), width, self.folder)
        };
        let mut writers = shapes
            .iter()
            .map(|it| it.as_ref().map(start).transpose())
            .collect::<Result<Vec<_>>>()?;
        // Even with nothing to project, one pass must add up the parameters that are shared.
        let mut pieces = vec![Chunk { node_type: 0, nodes: &[] }];
        for (node_type, set) in self.sources.iter().enumerate() {
            let widths = shapes.iter().flatten().filter(|it| it.0 == node_type).map(|it| it.1);
            if let Some(widest) = widths.max() {
                let step = CHUNK_VALUES.div_ceil(widest.max(self.input_width(node_type)));
                pieces.extend(set.nodes().chunks(step).map(|nodes| Chunk { node_type, nodes }));
            }
        }
        let inputs: Vec<_> =
            (0..self.sources.len()).map(|node_type| self.input(node_type, true)).collect();
        let load = |item: u64| -> Result<_> {
            let piece = &pieces[item as usize];
            let lists =
                (0..inputs.len()).map(|it| if it == piece.node_type { piece.nodes } else { &[] });
            let loaded = inputs
                .iter()
                .zip(lists.clone())
                .map(|(it, nodes)| it.as_ref().map(|it| it.load(self.bound, nodes)).transpose());
            let ids = lists.clone().map(|nodes| Ok(device.load_index(nodes.to_vec())?));
            Ok((
                loaded.collect::<Result<Vec<_>>>()?,
                ids.collect::<Result<Vec<_>>>()?,
                lists.map(<[u32]>::len).collect::<Vec<_>>(),
            ))
        };
        let stage = format!("{}, projecting", self.stage);
        context.ahead(
            |send| {
                (0..pieces.len() as u64)
                    .try_for_each(|item| send(item, context.reading(|| load(item))??))
            },
            |item, (loaded, ids, counts)| {
                context.check_own_stop()?;
                context.compute(|| {
                    pass.prepare(device, self.model, &self.model.inputs(&loaded, &ids), &counts)?;
                    let mut slots = writers.iter_mut().zip(&shapes).enumerate();
                    slots.try_for_each(|(slot, it)| match it {
                        (Some(writer), &Some((node_type, _))) if counts[node_type] > 0 => {
                            writer.download(*device, pass.prepared(slot), counts[node_type])
                        }
                        _ => Ok(()),
                    })
                })?;
                if item > 0 {
                    context.advance(&stage, item + 1, pieces.len() as u64, None)
                } else {
                    Ok(())
                }
            },
        )?;
        writers.into_iter().map(|it| it.map(RowsWriter::finish).transpose()).collect()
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
        let (bound, mut pass) = (self.bound, LayerPass::for_inference(self.model, self.number));
        let (projected, reads, shapes) = (
            bound.context.joint(self.project(&mut pass))?,
            pass.reads(self.model),
            pass.prepared_shapes(self.model),
        );
        // The input of each type, and then what has been projected.
        let operands = || -> Vec<Option<Operand<'_, D>>> {
            let inputs = reads
                .iter()
                .enumerate()
                .map(|(node_type, it)| self.input(node_type, (*it)? == Reads::Sources));
            let projected = projected.iter().zip(&shapes).map(|(rows, shape)| {
                let ((node_type, width), rows) = shape.zip(rows.as_ref())?;
                let (row_bytes, computed) =
                    (width * size_of::<f32>(), Some((rows, &self.sources[node_type])));
                Some(Operand {
                    node_type,
                    is_for_sources: true,
                    row_bytes,
                    computed,
                    swept: None,
                    on_device: None,
                })
            });
            inputs.chain(projected).collect()
        };
        let (mut swept_bytes, mut source_bytes) = (vec![0; reads.len()], vec![0; reads.len()]);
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
            let sampler = context.reading(|| sweep::load(bound, &mut operands, &sets))??;
            self.compute(&mut pass, &chunks, range.clone(), (operands, sampler), sink)?;
            bound.inputs.release_buffers();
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
        pass: &mut LayerPass<D>,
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
        let loader = BatchLoader::new(bound, &sampler, model, None).locally(reads_disk);
        let source = ChunkSource {
            bound,
            chunks,
            fanouts: self.fanouts,
            layer: self.number,
            operands: &operands,
        };
        loader.for_each(range.start as u64..range.end as u64, &source, |batch| {
            bound.context.check_own_stop()?;
            let chunk = &chunks[batch.number as usize];
            let block = &batch.blocks[0];
            let (inputs, projected) = batch.rows.split_at(self.sources.len());
            let inputs = model.inputs(inputs, &block.nodes);
            let projected: Vec<_> = projected.iter().map(|it| it.as_ref().map(rows_of)).collect();
            let pass = &mut *pass;
            let results = bound
                .context
                .compute(|| pass.infer(bound.device, model, block, &inputs, &projected))?;
            sink(chunk, &results[chunk.node_type])?;
            bound.context.advance(&self.stage, batch.number + 1, chunks.len() as u64, None)
        })?;
        Ok(())
    }
}
