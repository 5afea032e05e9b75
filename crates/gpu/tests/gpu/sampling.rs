//! The blocks that the GPU samples are the CPU's, wherever the graph lies.

use std::num::NonZeroU32;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Csc, CscBuf, Graph, NodeSet};
use graphmill_features::Hits;
use graphmill_gpu::{Error, Gpu, GpuSampler, GraphCache, GraphPlace, Method, Placement};
use graphmill_kernels::Loss;
use graphmill_models::Architecture::{Gat, Gcn, Rgat, Rgcn, Sage};
use graphmill_models::{Aggregation, Batch, Extras, Order};
use graphmill_sample::Fanout::{self, All, AtMost};
use graphmill_sample::{BlockBuilder, Draw, LaborSampler, NeighborSampler, Sampler, Seeds};

use crate::harness::{Toy, Trial};
use crate::toys::one_hot;
use crate::training::{BATCH, papers, seeds, spec, typed_papers};
use crate::{ANY_COPIES, device, features, with_buffers_of};

pub fn draw(step: u64) -> Draw {
    Draw { key: Key::new(Purpose::Sample, 0), step }
}

fn labor(layer_dependency: bool, batch_dependency: u32) -> Method {
    let batch_dependency = NonZeroU32::new(batch_dependency).unwrap();
    Method::Labor(LaborSampler { layer_dependency, batch_dependency })
}

pub fn cache(edges: u64, threshold: u32) -> Option<GraphCache> {
    Some(GraphCache { edges, threshold: NonZeroU32::new(threshold).unwrap() })
}

/// Its blocks carry degrees.
pub fn new_sampler<'a>(
    gpu: &Gpu,
    graph: &Graph<'a>,
    placement: Placement,
    cache: Option<GraphCache>,
    method: Method,
) -> Result<GpuSampler<'a>, Error> {
    GpuSampler::new(gpu, graph, GraphPlace { placement, cache, copies: &ANY_COPIES }, method, true)
}

/// A sampler on the GPU, and what the CPU needs to draw the same.
struct Pair<'a> {
    gpu: &'a Gpu,
    graph: &'a Graph<'a>,
    method: Method,
    sampler: GpuSampler<'a>,
}

impl<'a> Pair<'a> {
    fn new(
        gpu: &'a Gpu,
        graph: &'a Graph<'a>,
        (placement, cache): (Placement, Option<GraphCache>),
        method: Method,
    ) -> Self {
        let sampler = new_sampler(gpu, graph, placement, cache, method).unwrap();
        Self { gpu, graph, method, sampler }
    }

    #[track_caller]
    fn assert_same(&self, seeds: &[u32], fanouts: &[Vec<Fanout>], step: u64) {
        let on_cpu: &dyn Sampler = match &self.method {
            Method::Neighbor => &NeighborSampler,
            Method::Labor(sampler) => sampler,
        };
        let expected = BlockBuilder::new(self.graph, on_cpu, true).sample(
            &Seeds::of_type(0, seeds),
            fanouts,
            draw(step),
        );
        let found = self.sampler.sample(&Seeds::of_type(0, seeds), fanouts, draw(step)).unwrap();
        let found: Vec<_> = found.iter().map(|block| block.download(self.gpu).unwrap()).collect();
        assert!(found == expected.unwrap(), "{:?} {fanouts:?} at step {step}", self.method);
    }
}

const ON_GPU: (Placement, Option<GraphCache>) = (Placement::Gpu, None);

#[test]
fn each_method_on_a_typed_graph() {
    let (gpu, toy) = (device(), typed_papers(50));
    let (graph, mixed) = (toy.graph(), vec![AtMost(2), All, AtMost(0), AtMost(1)]);
    for method in [Method::Neighbor, labor(false, 1), labor(true, 1), labor(false, 4)] {
        let pair = Pair::new(&gpu, &graph, ON_GPU, method);
        pair.assert_same(&seeds(0), &[vec![AtMost(3); 4], mixed.clone(), vec![AtMost(5); 4]], 6);
        pair.assert_same(&[7, 3, 7, 7], &[mixed.clone(), vec![AtMost(2); 4]], u64::MAX - 2);
        pair.assert_same(&[], std::slice::from_ref(&mixed), 0);
    }
}

/// Node 0 is a hub, node 1 has one neighbour 3000 times, and then come degrees up to 96.
#[test]
fn hubs_repeated_edges_and_fan_outs_near_the_degree() {
    let hubs =
        (0..100_000).map(|source| (source, 0)).chain((0..3002).map(|at: u32| (at.min(2), 1)));
    let others = (2..99).flat_map(|node| (2..node).map(move |at| (at * at % 1000, node)));
    let (gpu, csc) = (device(), CscBuf::from_edges(100_000, hubs.chain(others)));
    let (graph, seeds) = (Graph::homogeneous(csc.view()), (0..100).collect::<Vec<_>>());
    for method in [Method::Neighbor, labor(false, 1)] {
        let pair = Pair::new(&gpu, &graph, ON_GPU, method);
        for (step, fanout) in (0..).zip([AtMost(1), AtMost(15), AtMost(64), AtMost(2000), All]) {
            pair.assert_same(&seeds, &[vec![fanout]], step);
        }
    }
}

/// Over 131,072 items, a unit of a prefix sum takes several. The small batch in between gets the
/// large one's table for its nodes.
#[test]
fn batches_of_very_different_sizes_from_one_sampler() {
    let key = Key::new(Purpose::Generate, 1);
    let edges = (0..600_000).map(|at| (key.with(at).below(200_000) as u32, at as u32 % 150_000));
    let gpu = device();
    let csc = CscBuf::from_edges(200_000, edges);
    let graph = Graph::homogeneous(csc.view());
    let pair = Pair::new(&gpu, &graph, ON_GPU, Method::Neighbor);
    for (step, count) in (0..).zip([127, 128, 30_000, 1, 30_000]) {
        let seeds: Vec<_> = (0..count).map(|at| at * 6).collect();
        pair.assert_same(&seeds, &[vec![AtMost(3)], vec![AtMost(1)], vec![AtMost(2)]], step);
    }
}

/// 30,000 edges, in buffers of 4096.
fn dense_graph() -> CscBuf {
    let key = Key::new(Purpose::Generate, 0);
    CscBuf::from_edges(600, (0..30_000).map(|at| (key.with(at).below(600) as u32, at as u32 % 600)))
}

#[test]
fn each_placement_and_cache_of_a_graph_larger_than_a_buffer() {
    let (gpu, csc) = (with_buffers_of(16 << 10), dense_graph());
    let graph = Graph::homogeneous(csc.view());
    let hosted = [(Placement::Cpu, None), (Placement::Pinned, None)];
    let cached = [(Placement::Cpu, cache(9000, 1)), (Placement::Pinned, cache(u64::MAX, 2))];
    for place in [ON_GPU].into_iter().chain(hosted).chain(cached) {
        for method in [Method::Neighbor, labor(false, 1)] {
            let pair = Pair::new(&gpu, &graph, place, method);
            for step in 0..3 {
                pair.assert_same(&seeds(step), &[vec![AtMost(5)], vec![AtMost(3)]], step.into());
            }
            assert_eq!(pair.sampler.take_hits().hits > 0, place.1.is_some());
        }
    }
}

#[test]
fn a_list_is_cached_at_the_threshold_while_there_is_room() {
    let (gpu, csc) = (device(), dense_graph());
    let graph = Graph::homogeneous(csc.view());
    // Each list has 50 edges.
    let pair = Pair::new(&gpu, &graph, (Placement::Cpu, cache(520, 2)), Method::Neighbor);
    for (step, hits) in (0..).zip([0, 0, 10, 10]) {
        pair.assert_same(&seeds(0), &[vec![AtMost(5)]], step);
        assert_eq!(pair.sampler.take_hits(), Hits { hits, misses: u64::from(BATCH) - hits });
    }
}

#[test]
fn threads_share_a_sampler_and_its_cache() {
    let (gpu, csc) = (device(), dense_graph());
    let graph = Graph::homogeneous(csc.view());
    let pair = &Pair::new(&gpu, &graph, (Placement::Pinned, cache(20_000, 1)), Method::Neighbor);
    std::thread::scope(|scope| {
        for step in 0..4 {
            let fanouts = [vec![AtMost(5)], vec![AtMost(3)]];
            scope.spawn(move || pair.assert_same(&seeds(step), &fanouts, step.into()));
        }
    });
}

/// Samples and fetches on the GPU what [`Trial::sample`] does on the CPU.
pub fn batch_on_gpu(gpu: &Gpu, toy: &Toy, trial: &Trial<'_, Gpu>) -> Batch<Gpu> {
    let spec = trial.model.spec();
    let graph = toy.graph();
    let sampler = new_sampler(gpu, &graph, Placement::Gpu, None, Method::Neighbor).unwrap();
    let blocks = sampler.sample(&Seeds::of_type(0, seeds(0)), &spec.fanouts, draw(0)).unwrap();
    let features = toy.features.iter().zip(&blocks[0].nodes).map(|(table, nodes)| {
        let placed = features::place(gpu, table.as_ref()?, None, Placement::Gpu, 0);
        Some(placed.unwrap().fetch(nodes).unwrap())
    });
    let features = features.collect();
    let weightings: Vec<_> = (0..graph.relations.len()).map(|id| spec.weighting(id)).collect();
    let reversible = vec![false; graph.relations.len()];
    let blocks =
        blocks.into_iter().map(|block| block.prepare(gpu, &weightings, &reversible).unwrap());
    Batch { blocks: blocks.collect(), features }
}

#[test]
fn a_batch_made_on_the_gpu_gives_the_same_gradients() {
    let gpu = device();
    let ring: Vec<_> = (0..2000).map(|at| ((at + 1 + at / 100) % 100, at % 100)).collect();
    let looped = [&ring[..], &(0..100).flat_map(|it| [(it, it); 5]).collect::<Vec<_>>()].concat();
    let [ring, looped] = [ring, looped].map(|pairs| crate::toys::plain(100, &pairs));
    let typed = typed_papers(50);
    let cases = [
        (Sage, &typed),
        (Rgcn, &typed),
        (Rgat, &typed),
        (Gat, &papers()),
        (Gcn, &looped),
        (Gcn, &ring),
    ];
    for (architecture, toy) in cases {
        let aggregation = if architecture == Rgcn { Aggregation::Sum } else { Aggregation::Mean };
        let spec =
            spec(toy, architecture, 2).with_extras(Extras { aggregation, ..Extras::default() });
        let mut trial = Trial::new(&gpu, toy, spec, Order::AggregateFirst, &seeds(0));
        let targets = one_hot(BATCH as usize);
        let expected = (trial.loss(Loss::Softmax, &targets), trial.gradients());
        trial.batch = batch_on_gpu(&gpu, toy, &trial);
        assert!(
            (trial.loss(Loss::Softmax, &targets), trial.gradients()) == expected,
            "{architecture:?}"
        );
    }
}

#[test]
fn bad_seeds_and_damaged_graphs_are_the_cpus_errors() {
    let gpu = device();
    let damaged = [(&[0, 1, 2], &[0, u32::MAX]), (&[0, 1, 2], &[0, 2]), (&[0, 3, 2], &[0, 1])];
    for ((offsets, sources), seed) in damaged.into_iter().zip([1; 3]).chain([(damaged[0], 2)]) {
        let (graph, fanouts) = (Graph::homogeneous(Csc { offsets, sources }), [vec![All]]);
        let expected = BlockBuilder::new(&graph, &NeighborSampler, false).sample(
            &Seeds::of_type(0, [seed]),
            &fanouts,
            draw(0),
        );
        for placement in [Placement::Gpu, Placement::Cpu] {
            let found = new_sampler(&gpu, &graph, placement, None, Method::Neighbor)
                .and_then(|sampler| sampler.sample(&Seeds::of_type(0, [seed]), &fanouts, draw(0)));
            assert_eq!(found.unwrap_err().to_string(), expected.as_ref().unwrap_err().to_string());
        }
    }
}

#[test]
fn what_cannot_be_placed_is_refused() {
    let (gpu, csc, held) = (with_buffers_of(160), dense_graph(), NodeSet::new(600, &[1]));
    let mut graph = Graph::homogeneous(csc.view());
    let refusal = |graph: &Graph<'_>, cache| {
        new_sampler(&gpu, graph, Placement::Gpu, cache, Method::Neighbor).err().unwrap()
    };
    assert!(matches!(refusal(&graph, cache(9, 1)), Error::NeedlessGraphCache));
    assert!(refusal(&graph, None).to_string().contains("needs 200 bytes in one buffer"));
    graph.relations[0].held = Some(&held);
    assert!(matches!(refusal(&graph, None), Error::Partitioned));
}
