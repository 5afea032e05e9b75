//! Exact inference, a layer at a time, over only the nodes that the answer needs.
//!
//! If the layers do not fit in memory, each is written to a temporary file. The next one then goes
//! in sweeps: as many of its nodes as memory allows have their sources read in one ascending pass.
//! Among several ranks, each computes the nodes that it owns, and a sweep fetches from the others.

mod chunks;
mod layer;
mod layer_rows;
mod operand;
mod row_order;
mod sweep;

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;

use graphmill_cluster::Owners;
use graphmill_dataset::{NodeSet, Pool, Size, Table};
use graphmill_kernels::Device;
use graphmill_models::{LayerPass, Model};
use graphmill_sample::{Fanout, communities, copy_rows, with_neighbors};

use self::layer::Layer;
pub(crate) use self::layer_rows::RowsWriter;
use self::layer_rows::{LayerRows, prepare_folder};
use self::row_order::RowOrder;
use crate::data::{Problem, sharded_type};
use crate::{Error, Result};

/// What the chunks that are under way hold, and the rows that wait for the disk.
const WORKING_BYTES: u64 = 384 << 20;
/// Rank 0 takes the answer in pieces of this many values.
const VALUES_PER_PIECE: usize = 4 << 20;

/// The nodes that each layer must compute for some nodes of the labelled type.
pub(crate) struct Inference<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    /// The nodes of the answer, of all ranks.
    answer: NodeSet,
    /// Per layer, this rank's nodes of each type that it reads; and then its nodes of the answer.
    needed: Vec<Vec<NodeSet>>,
    /// Per layer, all of a relation's edges or none.
    fanouts: Vec<Vec<Fanout>>,
    /// Per node type and node, a label of its community, if those are worth finding.
    communities: OnceCell<Option<Vec<Vec<u32>>>>,
    /// Whether the user has been told of the temporary files.
    has_spilled: Cell<bool>,
    /// Memory that the caller has yet to fill.
    pub reserved: u64,
}

/// Of the nodes that any rank has in its `sets`, those that this one owns.
fn owned(owners: Owners<'_>, sets: &[NodeSet], counts: &[u32]) -> Vec<NodeSet> {
    let requests =
        owners.request(&sets.iter().map(NodeSet::nodes).collect::<Vec<_>>(), |_, _| false);
    requests.iter().zip(counts).map(|(it, &count)| NodeSet::new(count, &it.asked)).collect()
}

impl<'a, D: Device> Inference<'a, D> {
    /// Plans for the output of the first `layers` layers at `nodes`.
    pub fn new(problem: &'a Problem<'a, D>, nodes: &[u32], layers: usize) -> Result<Self> {
        let Problem { context, dataset, graph, spec, .. } = problem;
        let all_or_none = |&it: &Fanout| if it == Fanout::AtMost(0) { it } else { Fanout::All };
        let hops = spec.fanouts.iter().rev().take(layers);
        let fanouts: Vec<Vec<_>> = hops.map(|hop| hop.iter().map(all_or_none).collect()).collect();
        let (target, counts) = (spec.schema.target, &graph.node_counts);
        let (answer, mut own) = (NodeSet::new(counts[target], nodes), nodes.to_vec());
        if let Some(owners) = problem.owners() {
            own.retain(|&node| owners.of(target)(node) == owners.ranks.rank());
        }
        let own = counts.iter().enumerate().map(|(node_type, &count)| {
            NodeSet::new(count, if node_type == target { &own } else { &[] })
        });
        let mut needed = vec![own.collect::<Vec<_>>()];
        for fanouts in fanouts.iter().rev() {
            let wider = context.compute(|| with_neighbors(&needed[0], graph, fanouts));
            let wider = wider.map_err(|error| Error::from_sampling(error, dataset))?;
            needed.insert(0, problem.owners().map(|it| owned(it, &wider, counts)).unwrap_or(wider));
        }
        Ok(Self {
            problem,
            answer,
            needed,
            fanouts,
            communities: OnceCell::new(),
            has_spilled: Cell::new(false),
            reserved: 0,
        })
    }

    /// The most bytes of rows that exist at once: a layer's input, projections and output. The last
    /// output goes straight to the sink, unless the answer is kept.
    fn peak_bytes(&self, model: &Model<D>, keeps_answer: bool) -> u64 {
        let last = self.fanouts.len() - 1;
        let rows =
            |layer: usize| self.needed[layer].iter().map(|set| set.nodes().len()).sum::<usize>();
        let values = |layer: usize| {
            let shapes =
                LayerPass::for_inference(model, layer).prepared_shapes(model).into_iter().flatten();
            let projected: usize = shapes
                .map(|(node_type, width)| self.needed[layer][node_type].nodes().len() * width)
                .sum();
            let input = layer.checked_sub(1).map_or(0, |before| rows(layer) * model.width(before));
            input
                + projected
                + if layer < last || keeps_answer {
                    rows(layer + 1) * model.width(layer)
                } else {
                    0
                }
        };
        ((0..=last).map(values).max().unwrap_or(0) * size_of::<f32>()) as u64
    }

    fn fits_in_memory(&self, bytes: u64) -> bool {
        let Problem { context, inputs, .. } = self.problem;
        // Features on disk are swept through memory too, and get at least half of it.
        let swept = if inputs.is_on_disk() { inputs.bytes().min(bytes) } else { 0 };
        self.reserved + bytes + swept + WORKING_BYTES.min(16 * bytes)
            <= inputs.spare_memory(context).bytes
    }

    /// A folder for `bytes` of rows, unless they fit in memory.
    pub fn spill_folder(&self, bytes: u64) -> Result<Option<PathBuf>> {
        if self.fits_in_memory(bytes) {
            return Ok(None);
        }
        let folder = self.problem.context.temp_dir()?;
        prepare_folder(&folder, bytes).map(|()| Some(folder))
    }

    /// The labels by which layers are to be ordered, if they are. Files and other ranks take rows
    /// ascending, and a GPU's sums would change with the order.
    fn communities(&self, model: &Model<D>) -> Option<&[Vec<u32>]> {
        let (Problem { context, device, graph, inputs, .. }, needed) = (self.problem, &self.needed);
        let is_free =
            self.problem.owners().is_none() && !inputs.is_on_disk() && device.room().is_none();
        let bytes = self.peak_bytes(model, true);
        let find = || {
            let repays = row_order::repays(graph, [&needed[0], &needed[1]], bytes);
            repays.then(|| context.compute(|| communities(&needed[1], graph)))
        };
        (is_free && self.fits_in_memory(bytes + row_order::bytes_for(graph)))
            .then(|| self.communities.get_or_init(find).as_deref())?
    }

    /// Gives `sink` the nodes in ascending order, each once, with a row of output each. Of several
    /// ranks, only rank 0's is called.
    pub fn run(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut sink: impl FnMut(&[u32], &[f32]) -> Result,
    ) -> Result {
        let Problem { context, device, ref inputs, .. } = *self.problem;
        inputs.release_buffers();
        // These come first, so that the choices below see the memory that they leave.
        let shards = self.shards(model)?;
        let (layers, labels) = (self.fanouts.len(), self.communities(model));
        let keeps_answer = labels.is_some() || self.problem.owners().is_some();
        let bytes = self.peak_bytes(model, keeps_answer);
        let folder = if labels.is_some() { None } else { self.spill_folder(bytes)? };
        if let Some(folder) = folder.as_ref().filter(|_| !self.has_spilled.replace(true)) {
            context.note(format!(
                "{purpose} keeps up to {} of layers in {}",
                Size(bytes),
                folder.display()
            ));
            let spare = inputs.spare_memory(context);
            if spare.bytes < WORKING_BYTES {
                let (bound, left, most) = (spare.bound, Size(spare.bytes), Size(WORKING_BYTES));
                context.warn(format!(
                    "{bound} leaves {left}, and exact inference can take {most} even so"
                ));
            }
        }
        let held = self.reserved + WORKING_BYTES + if folder.is_some() { 0 } else { bytes };
        let sweep_memory = inputs.spare_memory(context).bytes.saturating_sub(held);
        let mut previous = Vec::new();
        let held: Vec<_> =
            shards.iter().map(|it| Some(RowOrder::new(&it.as_ref()?.1, None))).collect();
        let order = |layer: usize| -> Vec<_> {
            let (sets, labels) =
                (self.needed[layer].iter().enumerate(), labels.filter(|_| layer > 0));
            let order = |(at, set): (usize, _)| RowOrder::new(set, labels.map(|it| &it[at][..]));
            context.compute(|| sets.map(order).collect())
        };
        let mut sources = order(0);
        for number in 0..layers {
            let destinations = order(number + 1);
            let input = |node_type: usize| match number {
                0 => shards[node_type].as_ref().map(|it| &it.0).zip(held[node_type].as_ref()),
                _ => Some((&previous[node_type], &sources[node_type])),
            };
            let layer = Layer {
                problem: self.problem,
                model,
                number,
                sources: &sources,
                destinations: &destinations,
                fanouts: &self.fanouts[number..=number],
                previous: (0..shards.len()).map(input).collect(),
                folder: folder.as_deref(),
                sweep_memory,
                stage: format!("{purpose}, layer {}/{layers}", number + 1),
            };
            if number + 1 == layers && !keeps_answer {
                layer.run(&mut |chunk, rows| {
                    let rows = device.download(rows)?;
                    self.problem.check_output(&rows)?;
                    sink(chunk.nodes, &rows)
                })?;
                break;
            }
            let start = |set: &RowOrder<'_>| {
                RowsWriter::new(set.nodes().len(), model.width(number), layer.folder)
            };
            let mut writers = layer.destinations.iter().map(start).collect::<Result<Vec<_>>>()?;
            layer.run(&mut |chunk, rows| {
                let writer = &mut writers[chunk.node_type];
                context.compute(|| writer.download(device, rows, chunk.nodes.len()))
            })?;
            previous = writers.into_iter().map(RowsWriter::finish).collect::<Result<_>>()?;
            sources = destinations;
        }
        inputs.release_buffers();
        if !keeps_answer {
            return Ok(());
        }
        let target = self.problem.spec.schema.target;
        self.hand_over((&previous[target], &sources[target]), model.width(layers - 1), sink)
    }

    /// Per node type, this rank's share of its embedding, which others read as they read a layer.
    fn shards(&self, model: &Model<D>) -> Result<Vec<Option<(LayerRows, NodeSet)>>> {
        let counts = &self.problem.graph.node_counts;
        let mut shards: Vec<_> = counts.iter().map(|_| None).collect();
        for (parameter, values) in model.parameters().iter().zip(model.values()) {
            if let Some((node_type, held)) = sharded_type(parameter).zip(parameter.held.as_ref()) {
                let Problem { context, device, .. } = *self.problem;
                let mut rows = RowsWriter::new(held.len(), parameter.width(), None)?;
                context.compute(|| rows.download(device, values, held.len()))?;
                shards[node_type] = Some((rows.finish()?, NodeSet::new(counts[node_type], held)));
            }
        }
        Ok(shards)
    }

    /// Brings each rank's `own` rows of the answer to rank 0's `sink`, in ascending order.
    fn hand_over(
        &self,
        (own, order): (&LayerRows, &RowOrder<'_>),
        width: usize,
        mut sink: impl FnMut(&[u32], &[f32]) -> Result,
    ) -> Result {
        let (context, target) = (self.problem.context, self.problem.spec.schema.target);
        let (owners, row_bytes) = (self.problem.owners(), width * size_of::<f32>());
        let (serve, pool) = (|asked: &[u32]| own.fetch(order.rows(asked)), Pool::default());
        for nodes in self.answer.nodes().chunks(VALUES_PER_PIECE.div_ceil(width)) {
            let wanted = if context.ranks().is_first() { nodes } else { &[] };
            let rows = context.compute(|| match owners {
                Some(owners) => owners.fetch(target, wanted, row_bytes, serve),
                None => serve(wanted).and_then(|(table, index)| {
                    let mut rows = pool.take(index.len(), row_bytes)?;
                    copy_rows(table.bytes(), row_bytes, &index, &mut rows);
                    Ok(Table::from_buffer(rows, table.dtype(), width))
                }),
            })?;
            let rows = bytemuck::cast_slice(rows.bytes());
            context
                .ranks()
                .on_first(|| self.problem.check_output(rows).and_then(|()| sink(nodes, rows)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
