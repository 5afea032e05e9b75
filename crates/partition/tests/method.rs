//! The method finds what was planted, and keeps the balance on awkward graphs.

use graphmill_base::{Key, Monitor, Purpose};
use graphmill_dataset::{CscBuf, Dataset, DatasetWriter, Labels, NewTask, Split};
use graphmill_partition::{Multilevel, Resources, random_owners};
use graphmill_testing::Papers;
use tempfile::TempDir;

/// So few that the graphs here are clustered over several levels, as large ones are.
const FEW_SAMPLES: u64 = 4000;

struct Case {
    root: TempDir,
    data: Dataset,
}

/// The cut as a share of the edges, and the most that a part has over the mean.
#[derive(Debug)]
struct Score {
    cut: f64,
    nodes: Vec<f64>,
    edges: f64,
    train: f64,
}

impl Case {
    fn new(nodes: u32, edges: impl IntoIterator<Item = (u32, u32)>, train: &[u32]) -> Self {
        let root = TempDir::new().unwrap();
        let mut writer = DatasetWriter::create(&root.path().join("data"), "graph").unwrap();
        writer.add_node_type("node", nodes);
        let mut relation = writer.relation(0, "to", 0).unwrap();
        relation.append(CscBuf::from_edges(nodes, edges).view()).unwrap();
        writer.add_relation(relation).unwrap();
        let (labels, splits) = (Labels::Classes(&vec![0; nodes as usize]), [train, &[], &[]]);
        let task = NewTask { node_type: 0, classes: 1, class_names: None, labels, splits };
        writer.set_task(task).unwrap();
        Self { data: writer.finish(true).unwrap(), root }
    }

    fn owners(&self, method: Multilevel, threads: usize, buffer_bytes: u64) -> Vec<Vec<u16>> {
        let (scratch, monitor) = (self.root.path(), Monitor::silent());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let owners = pool
            .install(|| method.owners(&self.data, Resources { scratch, buffer_bytes, monitor }));
        assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 1, "only the data set is left");
        owners.unwrap()
    }

    fn score(&self, owners: &[Vec<u16>], parts: usize) -> Score {
        let balance = |owners: &[u16]| {
            let of_part = |part| owners.iter().filter(|&&it| usize::from(it) == part).count();
            (0..parts).map(of_part).max().unwrap() as f64 * parts as f64
                / owners.len().max(1) as f64
        };
        let (mut cut, mut of_edges) = (0, Vec::new());
        for relation in self.data.graph().relations {
            for (node, &owner) in (0..).zip(&owners[relation.destination]) {
                for &source in relation.neighbors(node).unwrap() {
                    cut += u32::from(owners[relation.source][source as usize] != owner);
                    of_edges.push(owner);
                }
            }
        }
        let train = self.data.task().unwrap().split(Split::Train).unwrap();
        Score {
            cut: f64::from(cut) / of_edges.len().max(1) as f64,
            nodes: owners.iter().map(|it| balance(it)).collect(),
            edges: balance(&of_edges),
            train: balance(&train.iter().map(|&it| owners[0][it as usize]).collect::<Vec<_>>()),
        }
    }

    /// With and without clustering.
    fn scores(&self, parts: usize) -> [Score; 2] {
        let whole = Multilevel::new(parts, 0);
        [whole, Multilevel { samples: FEW_SAMPLES, ..whole }]
            .map(|method| self.score(&self.owners(method, 1, 1 << 20), parts))
    }
}

fn both_ways(edges: impl IntoIterator<Item = (u32, u32)>) -> impl Iterator<Item = (u32, u32)> {
    edges.into_iter().flat_map(|(a, b)| [(a, b), (b, a)])
}

/// Node n is in community n mod 40, and a tenth of its edges go anywhere.
fn planted(nodes: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..u64::from(nodes) * 6).map(move |edge| {
        let (key, node) = (Key::new(Purpose::Generate, 1).with(edge), (edge / 6) as u32);
        let other = key.below(nodes.into()) as u32;
        (node, if key.with(0).below(10) == 0 { other } else { other - other % 40 + node % 40 })
    })
}

fn every(step: usize, nodes: u32) -> Vec<u32> {
    (0..nodes).step_by(step).collect()
}

#[track_caller]
fn assert_even(score: &Score) {
    assert!(score.nodes[0] <= 1.03 && score.edges <= 1.05 && score.train <= 1.03, "{score:?}");
}

#[test]
fn planted_communities_stay_together() {
    let case = Case::new(4000, both_ways(planted(4000)), &every(7, 4000));
    // Whole communities cut three quarters of the tenth that goes anywhere.
    for score in case.scores(4) {
        assert!(score.cut < 0.085, "{score:?}");
        assert_even(&score);
    }
    let random = case.score(&random_owners(&case.data, 4, 0).unwrap(), 4);
    assert!(random.cut > 0.7 && random.nodes == [1.0] && random.train == 1.0, "{random:?}");
}

#[test]
fn nodes_that_only_send_go_with_their_receivers_whatever_the_threads_and_the_buffer() {
    let edges = planted(2000).map(|(a, b)| (a + 2000, b));
    let case = Case::new(4000, edges, &every(7, 4000));
    let method = Multilevel { samples: FEW_SAMPLES, ..Multilevel::new(4, 0) };
    let owners = case.owners(method, 1, 1 << 20);
    assert!(owners == case.owners(method, 3, 4000));
    let score = case.score(&owners, 4);
    assert!(score.cut < 0.09, "{score:?}");
    assert_even(&score);
}

#[test]
fn training_nodes_are_spread_although_they_lie_in_one_community() {
    for score in Case::new(2000, both_ways(planted(2000)), &every(40, 2000)).scores(5) {
        assert!(score.cut < 0.15, "{score:?}");
        assert_even(&score);
    }
}

#[test]
fn a_sparse_ring_is_cut_into_arcs() {
    let edges = (0..12_000).map(|edge| {
        let (key, node) = (Key::new(Purpose::Generate, 2).with(edge), edge as u32 / 2);
        let reach = if key.with(0).below(10) == 0 { 6000 } else { 30 };
        (node, (node + 1 + key.below(reach) as u32) % 6000)
    });
    // Four arcs cut three quarters of the far edges and 1% of the near ones: 8.4% of all.
    for score in Case::new(6000, both_ways(edges), &[]).scores(4) {
        assert!(score.cut < 1.25 * 0.084, "{score:?}");
    }
}

#[test]
fn each_large_type_is_balanced() {
    let root = TempDir::new().unwrap();
    Papers { typed: true, ..Papers::new(900) }.write(&root.path().join("data")).unwrap();
    let case = Case { data: Dataset::open(&root.path().join("data")).unwrap(), root };
    for score in case.scores(2) {
        assert!(score.cut < 0.3 && score.nodes[..2].iter().all(|&it| it < 1.04), "{score:?}");
    }
}

#[test]
fn a_hub_does_not_upset_the_balance_of_nodes() {
    let star = || (1..3000).map(|leaf| (leaf, 0));
    for edges in [star().collect::<Vec<_>>(), both_ways(star()).collect()] {
        for score in Case::new(3000, edges, &every(5, 3000)).scores(4) {
            assert!(score.nodes[0] <= 1.03 && score.train <= 1.03, "{score:?}");
        }
    }
}

#[test]
fn isolated_nodes_and_self_loops_only_fill_the_parts() {
    let loops = (0..5000).map(|node| (node, node));
    let pairs = both_ways((0..100).map(|node| (node, node + 100)));
    for edges in [vec![], loops.collect(), pairs.collect()] {
        for score in Case::new(5000, edges, &[]).scores(4) {
            assert_eq!(score.cut, 0.0);
            assert_even(&score);
        }
    }
}

#[test]
fn tiny_graphs_leave_no_part_empty() {
    for seed in 0..12 {
        let draw = |what: u64, bound: u32| {
            Key::new(Purpose::Generate, seed).with(what).below(bound.into()) as u32
        };
        let nodes = 2 + draw(0, 20);
        let parts = 2 + draw(1, nodes - 1) as usize;
        let edges = (0..draw(2, 40).into()).map(|it| (draw(10 + it, nodes), draw(99 + it, nodes)));
        let case = Case::new(nodes, edges, &every(3, nodes));
        let samples = [1, FEW_SAMPLES][seed as usize % 2];
        let mut owners = case.owners(Multilevel { parts, seed, samples }, 1, 8).remove(0);
        assert_eq!(owners.len(), nodes as usize);
        owners.sort_unstable();
        owners.dedup();
        assert!(owners.into_iter().eq(0..parts as u16), "seed {seed}");
    }
}
