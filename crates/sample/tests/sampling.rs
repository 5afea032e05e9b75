//! What every sampler must do, and what LABOR does besides.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU32;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::{Csc, CscBuf, Graph, NodeSet, Relation};
use graphmill_sample::Fanout::{All, AtMost};
use graphmill_sample::{
    Block, BlockBuilder, Draw, Error, Fanout, LaborSampler, NeighborSampler, Sampler, Seeds,
    check_seed, communities, with_neighbors,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LABOR: LaborSampler =
    LaborSampler { layer_dependency: false, batch_dependency: NonZeroU32::MIN };
const SAMPLERS: [&dyn Sampler; 2] = [&NeighborSampler, &LABOR];

fn try_sample(
    graph: &Graph,
    sampler: &dyn Sampler,
    seeds: &[u32],
    fanouts: &[Fanout],
    step: u64,
) -> Result<Vec<Block>, Error> {
    let fanouts: Vec<_> = fanouts.iter().map(|&it| vec![it; graph.relations.len()]).collect();
    let draw = Draw { key: Key::new(Purpose::Sample, 0), step };
    BlockBuilder::new(graph, sampler, true).sample(&Seeds::of_type(0, seeds), &fanouts, draw)
}

fn sample(
    graph: &Graph,
    sampler: &dyn Sampler,
    seeds: &[u32],
    fanouts: &[Fanout],
    step: u64,
) -> Vec<Block> {
    try_sample(graph, sampler, seeds, fanouts, step).unwrap()
}

/// The ids that `destination` hears from in a block of a homogeneous graph.
fn heard(block: &Block, destination: usize) -> Vec<u32> {
    block.edges[0].of(destination).iter().map(|&at| block.nodes[0][at as usize]).collect()
}

/// Nodes 0 to `hubs` - 1 each hear from the same `degree` later nodes.
fn hubs(hubs: u32, degree: u32) -> CscBuf {
    let edges = (0..hubs).flat_map(|hub| (hubs..hubs + degree).map(move |leaf| (leaf, hub)));
    CscBuf::from_edges(hubs + degree, edges)
}

fn random_edges(nodes: u32, edges: u64, seed: u64) -> CscBuf {
    let end =
        |edge, side| Key::new(Purpose::Generate, seed).with(edge).with(side).below(nodes.into());
    CscBuf::from_edges(nodes, (0..edges).map(|edge| (end(edge, 0) as u32, end(edge, 1) as u32)))
}

fn relation(source: usize, destination: usize, csc: &CscBuf) -> Relation<'_> {
    Relation {
        name: "to",
        source,
        destination,
        has_self_loops: true,
        lists: csc.view().into(),
        held: None,
    }
}

#[test]
fn every_pair_of_four_neighbours_is_equally_likely() {
    let csc = hubs(1, 4);
    let graph = Graph::homogeneous(csc.view());
    for sampler in SAMPLERS {
        let mut counts = HashMap::new();
        for step in 0..60_000 {
            let block = &sample(&graph, sampler, &[0], &[AtMost(2)], step)[0];
            *counts.entry(heard(block, 0)).or_insert(0_i32) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| (count - 10_000).abs() <= 400), "{counts:?}");
    }
}

#[test]
fn fifteen_of_a_thousand_neighbours_pass_a_chi_square_test() {
    let csc = hubs(1, 1000);
    let graph = Graph::homogeneous(csc.view());
    // A fan-out of 3 takes the neighbour sampler's other path, the one for hubs.
    for (sampler, picks) in SAMPLERS.into_iter().flat_map(|it| [(it, 15), (it, 3)]) {
        let mut counts = [0.0; 1000];
        for step in 0..60_000 {
            let block = &sample(&graph, sampler, &[0], &[AtMost(picks)], step)[0];
            heard(block, 0).iter().for_each(|&leaf| counts[leaf as usize - 1] += 1.0);
        }
        let expected = 60.0 * f64::from(picks);
        let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        // 999 degrees of freedom: the mean is 999, and these bounds are 3.5 deviations out.
        assert!((840.0..1156.0).contains(&statistic), "{statistic}");
    }
}

#[test]
fn repeated_seed_nodes_keep_their_rows() {
    let csc = CscBuf::from_edges(3, [(0, 1), (1, 2)]);
    let block =
        &sample(&Graph::homogeneous(csc.view()), &NeighborSampler, &[1, 1, 2], &[All], 0)[0];
    assert_eq!((&block.nodes[0], block.destinations[0]), (&vec![1, 1, 2, 0], 3));
    assert_eq!(block.edges[0].sources, [3, 3, 0]);
}

#[test]
fn samples_do_not_depend_on_threads() {
    // The hubs have three relations of 100 neighbours, and are enough to be split among threads.
    let csc = hubs(5000, 100);
    let graph = Graph { node_counts: vec![5100], relations: vec![relation(0, 0, &csc); 3] };
    let seeds: Vec<u32> = (0..5000).collect();
    for sampler in SAMPLERS {
        let [one, two, eight] = [1, 2, 8].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| sample(&graph, sampler, &seeds, &[AtMost(3); 2], 7))
        });
        assert_eq!(one[1].edges[2].sources.len(), 15_000);
        assert!(one == two && one == eight);
    }
}

#[test]
fn a_seed_node_out_of_range_is_named_with_the_range() {
    let csc = CscBuf::from_edges(8, []);
    let error = try_sample(&Graph::homogeneous(csc.view()), &NeighborSampler, &[9], &[All], 0);
    let expected = "seed node 9 is out of range: there are 8 nodes, with ids from 0 to 7";
    assert_eq!(error.unwrap_err().to_string(), expected);
    assert_eq!(check_seed(-1, 8).unwrap_err().to_string(), expected.replace('9', "-1"));
}

#[test]
fn damaged_lists_are_errors() {
    for (offsets, sources) in [([0, 1, 2], [7, 0]), ([0, 9, 2], [1, 0]), ([2, 1, 2], [1, 0])] {
        let csc = Csc { offsets: &offsets, sources: &sources };
        let graph = Graph::homogeneous(csc);
        for sampler in SAMPLERS {
            let error = try_sample(&graph, sampler, &[0], &[All], 0).unwrap_err();
            assert_eq!(error, Error::Damaged { relation: 0 });
        }
        assert!(with_neighbors(&[NodeSet::new(2, &[0])], &graph, &[All]).is_err());
    }
}

#[test]
fn relations_that_cannot_reach_the_seed_nodes_are_not_sampled() {
    // Type 2 -> type 1 -> type 0, and 0 -> 3, which leads nowhere.
    let csc = CscBuf::from_edges(1, [(0, 0)]);
    let relations = vec![relation(1, 0, &csc), relation(2, 1, &csc), relation(0, 3, &csc)];
    let graph = Graph { node_counts: vec![1; 4], relations };
    let blocks = sample(&graph, &NeighborSampler, &[0], &[All, All], 0);
    let picked = |block: &Block| block.edges.iter().map(|it| it.sources.len()).collect::<Vec<_>>();
    assert_eq!([picked(&blocks[1]), picked(&blocks[0])], [[1, 0, 0], [1, 1, 0]]);
}

#[test]
fn labor_shares_picks_between_destinations_and_neighbour_sampling_does_not() {
    let csc = hubs(50, 1000);
    let graph = Graph::homogeneous(csc.view());
    let seeds: Vec<u32> = (0..50).collect();
    let reached = |sampler| sample(&graph, sampler, &seeds, &[AtMost(5)], 0)[0].nodes[0].len() - 50;
    assert_eq!(reached(&LABOR), 5);
    assert!(reached(&NeighborSampler) > 200);
}

#[test]
fn layer_dependency_repeats_the_picks_at_every_hop() {
    let csc = hubs(1, 1000);
    let graph = Graph::homogeneous(csc.view());
    for layer_dependency in [true, false] {
        let sampler = LaborSampler { layer_dependency, ..LABOR };
        let blocks = sample(&graph, &sampler, &[0], &[AtMost(5); 2], 3);
        assert_eq!(heard(&blocks[0], 0) == heard(&blocks[1], 0), layer_dependency);
    }
}

#[test]
fn batch_dependency_renews_one_node_in_k_per_step() {
    let csc = hubs(1, 10_000);
    let graph = Graph::homogeneous(csc.view());
    let sampler = LaborSampler { batch_dependency: NonZeroU32::new(8).unwrap(), ..LABOR };
    let picks = |step| {
        BTreeSet::from_iter(heard(&sample(&graph, &sampler, &[0], &[AtMost(1000)], step)[0], 0))
    };
    let shared = |a, b| picks(a).intersection(&picks(b)).count();
    for step in 0..20 {
        // 7 in 8 stay, and a tenth of the others are picked again by chance.
        assert!((850..925).contains(&shared(step, step + 1)));
        assert!((60..140).contains(&shared(step, step + 8)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn blocks_are_well_formed(
        nodes in 1..3000u32, density in 0..12u64, most in 0..6u32, which in 0..2usize, seed: u64,
        seeds in prop::collection::vec(any::<u32>(), 0..20),
    ) {
        let csc = random_edges(nodes, u64::from(nodes) * density, seed);
        let graph = Graph::homogeneous(csc.view());
        let mut frontier = Vec::from_iter(BTreeSet::from_iter(seeds.iter().map(|it| it % nodes)));
        let fanouts = [AtMost(most), All];
        let blocks = sample(&graph, SAMPLERS[which], &frontier, &fanouts, seed);
        for (block, fanout) in blocks.iter().rev().zip(fanouts) {
            let mut seen = frontier.clone();
            let degrees = block.edges[0].degrees.as_ref().unwrap();
            for (at, &node) in frontier.iter().enumerate() {
                let (list, picks) = (csc.view().neighbors(node).unwrap(), heard(block, at));
                prop_assert_eq!(picks.len(), fanout.picks(list.len()));
                let mut remaining = list.iter();
                prop_assert!(picks.iter().all(|pick| remaining.any(|source| source == pick)));
                prop_assert_eq!(degrees.stored[at] as usize, list.len());
                let others = list.iter().filter(|&&source| source != node).count();
                prop_assert_eq!(degrees.without_loops[at] as usize, others);
                for pick in picks {
                    if !seen.contains(&pick) {
                        seen.push(pick);
                    }
                }
            }
            prop_assert_eq!(&block.nodes[0], &seen);
            if fanout == All {
                let start = [NodeSet::new(nodes, &frontier)];
                let set = &with_neighbors(&start, &graph, &[All]).unwrap()[0];
                prop_assert_eq!(set.nodes().len(), seen.len());
                prop_assert!(seen.iter().all(|&it| set.nodes()[set.rank(it) as usize] == it));
            }
            frontier = seen;
        }
    }

    #[test]
    fn a_nodes_sample_does_not_depend_on_its_batch(which in 0..2usize, seed: u64) {
        let csc = random_edges(50, 600, seed);
        let graph = Graph::homogeneous(csc.view());
        let alone = sample(&graph, SAMPLERS[which], &[7], &[AtMost(3)], seed);
        let together = sample(&graph, SAMPLERS[which], &[30, 2, 7], &[AtMost(3)], seed);
        prop_assert_eq!(heard(&alone[0], 0), heard(&together[0], 2));
    }
}

#[test]
fn planted_communities_are_found() {
    let (nodes, groups, key) = (3000, 30, Key::new(Purpose::Generate, 0));
    let edges = (0..60_000).flat_map(|edge| {
        let draw = |part, bound: u32| key.with(edge).with(part).below(bound.into()) as u32;
        let (one, inside) = (draw(0, nodes), draw(1, nodes / groups) * groups);
        let other = if draw(2, 5) == 0 { draw(3, nodes) } else { inside + one % groups };
        [(one, other), (other, one)]
    });
    let (csc, all) = (CscBuf::from_edges(nodes, edges), Vec::from_iter(0..nodes));
    let labels =
        communities(&[NodeSet::new(nodes, &all)], &Graph::homogeneous(csc.view())).remove(0);
    let alike = |gap| labels.iter().zip(&labels[gap..]).filter(|(a, b)| a == b).count();
    let [inside, across] = [groups as usize, 1].map(alike);
    assert!(inside > 2000 && across < 600, "{inside} and {across} of {nodes}");
}
