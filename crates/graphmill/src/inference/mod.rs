//! Exact inference, a layer at a time, over only the nodes that the answer needs.
//!
//! If the layers do not fit in memory, each is written to a temporary file. The next one then goes
//! in sweeps: as many of its nodes as memory allows have their sources read in one ascending pass.

mod chunks;
mod layer;
mod layer_rows;
mod operand;

use std::cell::Cell;
use std::path::PathBuf;

use graphmill_dataset::{NodeSet, Size};
use graphmill_kernels::Device;
use graphmill_models::{LayerPass, Model};
use graphmill_sample::{Fanout, with_neighbors};

use self::layer::Layer;
pub(crate) use self::layer_rows::RowsWriter;
use self::layer_rows::prepare_folder;
use crate::problem::Problem;
use crate::{Error, Result};

/// What the chunks that are under way hold, and the rows that wait for the disk.
const WORKING_BYTES: u64 = 384 << 20;

/// The nodes that each layer must compute for some nodes of the labelled type.
pub(crate) struct Inference<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    /// Per layer, the nodes of each type that it reads; and then those of the answer.
    needed: Vec<Vec<NodeSet>>,
    /// Per layer, all of a relation's edges or none.
    fanouts: Vec<Vec<Fanout>>,
    /// Whether the user has been told of the temporary files.
    has_spilled: Cell<bool>,
    /// Memory that the caller has yet to fill.
    pub reserved: u64,
}

impl<'a, D: Device> Inference<'a, D> {
    /// Plans for the output of the first `layers` layers at `nodes`.
    pub fn new(problem: &'a Problem<'a, D>, nodes: &[u32], layers: usize) -> Result<Self> {
        let Problem { context, dataset, graph, spec, .. } = problem;
        let all_or_none = |&it: &Fanout| if it == Fanout::AtMost(0) { it } else { Fanout::All };
        let hops = spec.fanouts.iter().rev().take(layers);
        let fanouts: Vec<Vec<_>> = hops.map(|hop| hop.iter().map(all_or_none).collect()).collect();
        let answer = graph.node_counts.iter().enumerate().map(|(node_type, &count)| {
            NodeSet::new(count, if node_type == spec.schema.target { nodes } else { &[] })
        });
        let mut needed = vec![answer.collect::<Vec<_>>()];
        for fanouts in fanouts.iter().rev() {
            let wider = context.compute(|| with_neighbors(&needed[0], graph, fanouts));
            needed.insert(0, wider.map_err(|error| Error::from_sampling(error, dataset))?);
        }
        Ok(Self { problem, needed, fanouts, has_spilled: Cell::new(false), reserved: 0 })
    }

    /// The most bytes of rows that exist at once: a layer's input, projections and output.
    fn peak_bytes(&self, model: &Model<D>) -> u64 {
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
            input + projected + if layer < last { rows(layer + 1) * model.width(layer) } else { 0 }
        };
        ((0..=last).map(values).max().unwrap_or(0) * size_of::<f32>()) as u64
    }

    /// A folder for `bytes` of rows, unless they fit in memory.
    pub fn spill_folder(&self, bytes: u64) -> Result<Option<PathBuf>> {
        let Problem { context, inputs, .. } = self.problem;
        // Features on disk are swept through memory too, and get at least half of it.
        let swept = if inputs.is_on_disk() { inputs.bytes().min(bytes) } else { 0 };
        if self.reserved + bytes + swept + WORKING_BYTES.min(16 * bytes)
            <= inputs.spare_memory(context).bytes
        {
            return Ok(None);
        }
        let folder = context.temp_dir()?;
        prepare_folder(&folder, bytes).map(|()| Some(folder))
    }

    /// Gives `sink` the nodes in ascending order, each once, with a row of output each.
    pub fn run(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut sink: impl FnMut(&[u32], &[f32]) -> Result,
    ) -> Result {
        let Problem { context, device, ref inputs, .. } = *self.problem;
        inputs.release_buffers();
        let (layers, bytes) = (self.fanouts.len(), self.peak_bytes(model));
        let folder = self.spill_folder(bytes)?;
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
        let (sweep_memory, mut previous) =
            (inputs.spare_memory(context).bytes.saturating_sub(held), Vec::new());
        for number in 0..layers {
            let layer = Layer {
                problem: self.problem,
                model,
                number,
                sources: &self.needed[number],
                destinations: &self.needed[number + 1],
                fanouts: &self.fanouts[number..=number],
                previous: &previous,
                folder: folder.as_deref(),
                sweep_memory,
                stage: format!("{purpose}, layer {}/{layers}", number + 1),
            };
            if number + 1 == layers {
                layer.run(&mut |chunk, rows| {
                    let rows = device.download(rows)?;
                    self.problem.check_output(&rows)?;
                    sink(chunk.nodes, &rows)
                })?;
                break;
            }
            let start = |set: &NodeSet| {
                RowsWriter::new(set.nodes().len(), model.width(number), layer.folder)
            };
            let mut writers = layer.destinations.iter().map(start).collect::<Result<Vec<_>>>()?;
            layer.run(&mut |chunk, rows| {
                let writer = &mut writers[chunk.node_type];
                context.compute(|| writer.download(device, rows, chunk.nodes.len()))
            })?;
            previous = writers.into_iter().map(RowsWriter::finish).collect::<Result<_>>()?;
        }
        inputs.release_buffers();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use graphmill_dataset::Split;
    use graphmill_kernels::Cpu;
    use graphmill_testing::{Features, Papers};

    use super::Inference;
    use crate::Model::{Gat, Gcn, Rgcn, Sage};
    use crate::data::Data;
    use crate::setup::Setup;
    use crate::trainer::Trainer;
    use crate::{Context, Featureless, Norm, Options};

    /// Compares the logits of an epoch that learns nothing with those of layer-wise inference.
    fn compare(papers: &Papers, options: Options) {
        let (folder, cpu) = (tempfile::tempdir().unwrap(), Cpu::default());
        let context = Context::new(Some(2)).unwrap().with_cache(folder.path().join("cache"));
        papers.write(&folder.path().join("data")).unwrap();
        let data = Data::open(&context, &folder.path().join("data")).unwrap();
        let options = Options {
            lr: Some(1e-30),
            dropout: Some(0.0),
            num_neighbors: Some(vec![-1; 3]),
            ..options
        };
        let setup = Setup::new(&context, &cpu, &data, &options, |_| Ok(())).unwrap();
        let (mut trainer, mut sampled) = (Trainer::new(&setup).unwrap(), HashMap::new());
        let steps = trainer.take_steps(0..setup.steps_per_epoch(), |_, step| {
            sampled
                .extend(step.seeds.iter().copied().zip(step.logits.chunks(3).map(<[f32]>::to_vec)));
            Ok(())
        });
        steps.unwrap();

        let inference =
            Inference::new(&setup.problem, setup.task.split(Split::Train).unwrap(), 3).unwrap();
        let result = inference.run(&trainer.model, "test", |nodes, logits| {
            for (node, exact) in nodes.iter().zip(logits.chunks(3)) {
                let sampled = sampled.remove(node).expect("each node comes once");
                let is_close = sampled.iter().zip(exact).all(|(a, b)| (a - b).abs() <= 1e-5);
                assert!(is_close, "{options:?}, node {node}: {sampled:?} and {exact:?}");
            }
            Ok(())
        });
        result.unwrap();
        assert!(sampled.is_empty());
    }

    #[test]
    fn sampling_every_neighbour_equals_layer_wise_inference() {
        for (model, features) in [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|model| {
            [Features::Prepared, Features::Raw, Features::OneHot, Features::None]
                .map(|it| (model, it))
        }) {
            for (batch_size, norm) in [(7, Norm::None), (1000, Norm::Layer)] {
                let (model, batch_size, norm) = (Some(model), Some(batch_size), Some(norm));
                let options =
                    Options { model, batch_size, norm, hidden: Some(8), ..Options::default() };
                compare(&Papers { features, connected: 110, ..Papers::new(120) }, options);
            }
        }
    }

    #[test]
    fn on_a_typed_graph_too_and_with_a_relation_switched_off() {
        for (model, featureless) in [(Sage, Featureless::Mean), (Rgcn, Featureless::Embedding)] {
            for relation_neighbors in [None, Some([("writes".into(), vec![0, -1, 0])].into())] {
                let (model, featureless) = (Some(model), Some(featureless));
                let options = Options {
                    model,
                    featureless,
                    relation_neighbors,
                    batch_size: Some(9),
                    ..Options::default()
                };
                compare(&Papers { typed: true, ..Papers::new(120) }, options);
            }
        }
    }

    #[test]
    fn and_when_a_layer_takes_several_chunks() {
        // 4096 columns make a chunk of 1024 nodes.
        let options = Options {
            model: Some(Gcn),
            hidden: Some(4096),
            batch_size: Some(2000),
            ..Options::default()
        };
        compare(&Papers::new(1100), options);
    }
}
