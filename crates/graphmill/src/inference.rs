//! Exact inference, a layer at a time, over only the nodes that the answer needs.

use graphmill_kernels::{Device, Rows, Source};
use graphmill_models::{LayerPass, Model};
use graphmill_sample::{Draw, Fanout, Key, NeighborSampler, NodeSet, Purpose};

use crate::batches::{Loader, Request};
use crate::problem::Problem;
use crate::{Error, Result};

/// A chunk of destinations ends at this many edges, or at this many output values.
const CHUNK_EDGES: usize = 1 << 20;
const CHUNK_VALUES: usize = 4 << 20;

/// The nodes that each layer must compute for some nodes of the labelled type.
pub(crate) struct Inference<'a, D: Device> {
    problem: &'a Problem<'a, D>,
    /// Per layer, the nodes of each type that it reads; and then those of the answer.
    needed: Vec<Vec<NodeSet>>,
    /// Per layer, all of a relation's edges or none.
    fanouts: Vec<Vec<Fanout>>,
}

/// Consecutive nodes of one type among those that a layer computes.
struct Chunk<'a> {
    node_type: usize,
    first: usize,
    nodes: &'a [u32],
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
            let wider = context.compute(|| NodeSet::with_neighbors(&needed[0], graph, fanouts));
            needed.insert(0, wider.map_err(|error| Error::from_sampling(error, dataset))?);
        }
        Ok(Self { problem, needed, fanouts })
    }

    /// Gives `sink` the nodes in ascending order, each once, with a row of output each.
    pub fn run(
        &self,
        model: &Model<D>,
        purpose: &str,
        mut sink: impl FnMut(&[u32], &[f32]) -> Result,
    ) -> Result {
        let (device, last) = (self.problem.device, self.fanouts.len() - 1);
        let mut previous = Vec::new();
        for layer in 0..last {
            let sets = self.needed[layer + 1].iter();
            let tables = sets.map(|set| device.zeros(set.nodes().len(), model.width(layer)));
            let mut tables = tables.collect::<Result<Vec<_>, _>>()?;
            self.layer(model, layer, &previous, purpose, |chunk, rows| {
                let table = &mut tables[chunk.node_type];
                Ok(self.problem.context.compute(|| device.copy_rows(rows, table, chunk.first))?)
            })?;
            previous = tables;
        }
        self.layer(model, last, &previous, purpose, |chunk, rows| {
            let rows = device.download(rows)?;
            self.problem.check_output(&rows)?;
            sink(chunk.nodes, &rows)
        })
    }

    fn chunks(&self, layer: usize, width: usize) -> Vec<Chunk<'_>> {
        let mut chunks = Vec::new();
        for (node_type, set) in self.needed[layer + 1].iter().enumerate() {
            let relations = self.problem.graph.relations.iter().zip(&self.fanouts[layer]);
            let incoming: Vec<_> =
                relations.filter(|(it, _)| it.destination == node_type).collect();
            let (nodes, mut first, mut edges) = (set.nodes(), 0, 0);
            for (end, &node) in (1..).zip(nodes) {
                for (relation, fanout) in &incoming {
                    edges += fanout.picks(relation.csc.neighbors(node).map_or(0, <[u32]>::len));
                }
                if edges >= CHUNK_EDGES
                    || (end - first) * width >= CHUNK_VALUES
                    || end == nodes.len()
                {
                    chunks.push(Chunk { node_type, first, nodes: &nodes[first..end] });
                    (first, edges) = (end, 0);
                }
            }
        }
        chunks
    }

    /// Computes one layer from the `previous` one's table of each node type.
    fn layer(
        &self,
        model: &Model<D>,
        layer: usize,
        previous: &[D::Buffer],
        purpose: &str,
        mut sink: impl FnMut(&Chunk<'_>, &D::Buffer) -> Result,
    ) -> Result {
        let Problem { context, device, ref inputs, .. } = *self.problem;
        let (sources, mut pass) = (&self.needed[layer], LayerPass::for_inference(model, layer));
        let (chunks, counts) = (
            self.chunks(layer, model.width(layer)),
            sources.iter().map(|set| set.nodes().len()).collect::<Vec<_>>(),
        );
        let stage = format!("{purpose}, layer {}/{}", layer + 1, self.fanouts.len());
        context.advance(&stage, 0, chunks.len() as u64, None)?;
        context.compute(|| {
            if layer > 0 {
                let rows: Vec<_> = previous.iter().map(|table| Some(Rows::of(table))).collect();
                return Ok(pass.prepare(device, model, &rows, &counts)?);
            }
            let features = inputs.load(device, sources.iter().map(NodeSet::nodes))?;
            let nodes = sources.iter().map(|set| device.load_index(set.nodes().to_vec()));
            let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
            Ok::<_, Error>(pass.prepare(
                device,
                model,
                &model.inputs(&features, &nodes),
                &counts,
            )?)
        })?;

        let request = |item: u64| Request {
            node_type: chunks[item as usize].node_type,
            seeds: chunks[item as usize].nodes,
            // Nothing is left to chance when every neighbour is taken.
            draw: Draw { key: Key::new(Purpose::Validate, 0), step: 0 },
            fanouts: &self.fanouts[layer..=layer],
            first_layer: layer,
        };
        let positions = |_, nodes: &[Vec<u32>]| -> Result<Vec<D::Index>> {
            let ranks =
                sources.iter().zip(nodes).map(|(set, it)| it.iter().map(|&node| set.rank(node)));
            ranks.map(|ranks| Ok(device.load_index(ranks.collect())?)).collect()
        };
        let loader = Loader::new(self.problem, &NeighborSampler, model, None);
        loader.for_each(0..chunks.len() as u64, request, positions, |item, batch, positions| {
            let rows = match layer {
                0 => batch.inputs(model),
                _ => (previous.iter().zip(&positions))
                    .map(|(table, at)| {
                        Some(Rows { source: Source::Buffer(table), index: Some(at) })
                    })
                    .collect(),
            };
            let (chunk, pass) = (&chunks[item as usize], &mut pass);
            let results = context
                .compute(|| pass.infer(device, model, &batch.blocks[0], &rows, &positions))?;
            sink(chunk, &results[chunk.node_type])?;
            context.advance(&stage, item + 1, chunks.len() as u64, None)
        })?;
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
