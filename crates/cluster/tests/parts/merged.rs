//! A graph with merged lists has the lists and the samples that separate lists would give, whole
//! and in parts.

use std::sync::Arc;

use graphmill_base::{Error, Key, Purpose};
use graphmill_cluster::{RemoteSampler, share};
use graphmill_dataset::{CscBuf, Dataset, Graph, NodeSet, Relation};
use graphmill_partition::random_owners;
use graphmill_sample::Fanout::{All, AtMost};
use graphmill_sample::{
    Block, BlockBuilder, Degrees, Draw, Edge, Fanout, LaborSampler, LeftOut, NeighborSampler,
    Sampler, Seeds, with_neighbors,
};
use graphmill_testing::ManyRelations;

use crate::on_parts;

const GRAPH: ManyRelations =
    ManyRelations { items: 300, relations: 150, edges: 4000, has_tags: true };
const SEEDS: [u32; 6] = [0, 7, 299, 44, 7, 45];

/// The graph of `data`, with `lists` in place of its own.
fn with_lists<'a>(data: &'a Dataset, lists: &'a [CscBuf]) -> Graph<'a> {
    let mut graph = data.graph();
    graph.relations.iter_mut().zip(lists).for_each(|(it, lists)| it.lists = lists.view().into());
    graph
}

fn hops() -> Vec<Vec<Fanout>> {
    let mixed = (0..GRAPH.relations).map(|relation| [AtMost(2), All, AtMost(0)][relation % 3]);
    vec![mixed.collect(), vec![AtMost(0); GRAPH.relations], vec![AtMost(1); GRAPH.relations]]
}

fn samplers() -> [Arc<dyn Sampler + Send>; 2] {
    [Arc::new(NeighborSampler), Arc::new(LaborSampler::default())]
}

fn sample(graph: &Graph<'_>, sampler: &dyn Sampler, seeds: &Seeds, degrees: bool) -> Vec<Block> {
    let draw = Draw { key: Key::new(Purpose::Sample, 3), step: 5 };
    BlockBuilder::new(graph, sampler, degrees).sample(seeds, &hops(), draw).unwrap()
}

fn edges_of(lists: &CscBuf) -> Vec<(u32, u32)> {
    let nodes = 0..lists.view().offsets.len() as u32 - 1;
    let into = |node| lists.view().neighbors(node).unwrap().iter().map(move |&it| (it, node));
    nodes.flat_map(into).collect()
}

#[test]
fn merged_lists_hold_the_edges_that_were_written() {
    let folder = tempfile::tempdir().unwrap();
    // The first relation is longer than the buffers that it goes through.
    let graph = ManyRelations { edges: 300_000, ..GRAPH };
    let writer = graph.writer(&folder.path().join("data")).unwrap();
    let expected = graph.lists();
    for (number, lists) in expected.iter().enumerate() {
        let mut edges = Vec::new();
        let visit = |source, destination| {
            edges.push((source, destination));
            Ok::<_, Error>(())
        };
        writer.for_each_edge(number, visit).unwrap();
        assert!(edges == edges_of(lists), "relation {number}");
    }
    let preview = writer.preview().unwrap();
    let finished = writer.finish(true).unwrap();
    assert_eq!(preview.fingerprint(), finished.fingerprint());
    for data in [preview, finished] {
        assert!(data.graph().is_merged());
        for (number, lists) in expected.iter().enumerate() {
            let relation = data.relation(number);
            let edges = edges_of(lists);
            let has_loop = edges.iter().any(|(source, destination)| source == destination);
            assert!(relation.lists.to_separate().as_ref() == Some(lists), "relation {number}");
            assert_eq!(data.edge_count(number), edges.len() as u64);
            assert_eq!(relation.has_self_loops, has_loop && graph.ends(number) == [0, 0]);
        }
    }
}

#[test]
fn listed_blocks_have_the_picks_and_degrees_of_separate_lists_with_edges_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let data = GRAPH.write(&folder.path().join("data")).unwrap();
    let lists = GRAPH.lists();
    let merged = data.graph();
    let separate = with_lists(&data, &lists);
    let destination_types: Vec<_> = merged.relations.iter().map(|it| it.destination).collect();

    let first_into_hub = |(number, relation): (u32, &Relation<'_>)| {
        Some(Edge { relation: number, destination: 0, source: *relation.neighbors(0)?.first()? })
    };
    let hidden = (0..).zip(&merged.relations).filter_map(first_into_hub).collect();
    let plain = Seeds::of_type(0, SEEDS);
    let without = plain.clone().without(LeftOut::new(hidden));
    for sampler in samplers() {
        assert!(
            sample(&merged, &*sampler, &plain, false)
                != sample(&merged, &*sampler, &without, false)
        );
        for seeds in [&plain, &without] {
            let expected = sample(&separate, &*sampler, seeds, true);
            assert!(sample(&merged, &*sampler, seeds, true) == expected);

            let found = sample(&merged, &*sampler, seeds, false);
            let blocks = found.into_iter().zip(expected).zip(hops().into_iter().rev());
            for ((mut found, mut expected), fanouts) in blocks {
                let lists: usize = found.edges.iter().map(|it| it.offsets.len() - 1).sum();
                assert!(lists <= GRAPH.edges + SEEDS.len(), "{lists} lists");
                found.list_all_destinations(&destination_types);
                for (edges, fanout) in expected.edges.iter_mut().zip(fanouts) {
                    let Degrees { without_loops, stored } = edges.degrees.as_mut().unwrap();
                    without_loops.clear();
                    if fanout == AtMost(0) {
                        stored.fill(0);
                    }
                }
                assert!(found == expected);
            }
        }
    }
}

#[test]
fn a_hop_without_fan_outs_has_no_list_in_any_relation() {
    let folder = tempfile::tempdir().unwrap();
    let data = GRAPH.write(&folder.path().join("data")).unwrap();
    let blocks = sample(&data.graph(), &NeighborSampler, &Seeds::of_type(0, SEEDS), false);
    assert!(blocks[1].destinations[0] > SEEDS.len());
    assert!(blocks[1].edges.iter().all(|edges| edges.offsets == [0]));
}

#[test]
fn exact_inference_reaches_the_same_nodes_over_merged_lists() {
    let folder = tempfile::tempdir().unwrap();
    let data = GRAPH.write(&folder.path().join("data")).unwrap();
    let lists = GRAPH.lists();
    let fanouts = &hops()[0];
    let seeds = &SEEDS[1..];
    let mut expected = [seeds.to_vec(), Vec::new()];
    for (number, lists) in lists.iter().enumerate().filter(|it| fanouts[it.0] != AtMost(0)) {
        if let [source, 0] = GRAPH.ends(number) {
            expected[source]
                .extend(seeds.iter().flat_map(|&it| lists.view().neighbors(it).unwrap()));
        }
    }
    let graph = data.graph();
    let sets = [NodeSet::new(GRAPH.items, seeds), NodeSet::new(graph.node_counts[1], &[])];
    for (found, mut expected) in
        with_neighbors(&sets, &graph, fanouts).unwrap().iter().zip(expected)
    {
        expected.sort_unstable();
        expected.dedup();
        assert_eq!(found.nodes(), expected);
    }
}

#[test]
fn parts_with_merged_lists_draw_the_blocks_of_the_whole_graph() {
    let folder = tempfile::tempdir().unwrap();
    let whole = GRAPH.write(&folder.path().join("data")).unwrap();
    // Of seven ranks, one has no seed node.
    for count in [1, 3, 7] {
        let assignment = random_owners(&whole, count, 1).unwrap();
        let agreements = on_parts(&whole, (&assignment, count), |owners, part| {
            let seeds = Seeds::of_type(0, &SEEDS[share(SEEDS.len(), owners.ranks.rank(), count)]);
            samplers().map(|local| {
                let expected = sample(&whole.graph(), &*local, &seeds, false);
                sample(&part.graph(), &RemoteSampler { owners, local }, &seeds, false) == expected
            })
        });
        assert_eq!(agreements, vec![[true; 2]; count]);
    }
}
