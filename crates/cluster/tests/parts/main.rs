//! A partitioned graph gives each rank the blocks and the rows that the whole graph would.

mod merged;
mod threads;

use std::path::Path;
use std::sync::Arc;

use graphmill_base::{Error, Key, Monitor, Purpose};
use graphmill_cluster::{Owners, RemoteSampler, share};
use graphmill_dataset::{CscBuf, Dataset, DatasetWriter};
use graphmill_partition::{random_owners, write_parts};
use graphmill_sample::Fanout::{All, AtMost};
use graphmill_sample::{
    Block, BlockBuilder, Draw, Fanout, LaborSampler, NeighborSampler, Sampler, Seeds,
};
use graphmill_testing::Papers;

use crate::threads::on_ranks;

/// What `work` gives on each rank of `whole`, cut by `assignment`.
fn on_parts<T: Send>(
    whole: &Dataset,
    (assignment, count): (&[Vec<u16>], usize),
    work: impl Fn(Owners<'_>, &Dataset) -> T + Sync,
) -> Vec<T> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("parts");
    write_parts(whole, assignment, count, &path, Monitor::silent()).unwrap();
    on_ranks(count, |ranks| {
        let dataset = Dataset::open_part(&path, ranks.rank()).unwrap();
        work(Owners { ranks, part: dataset.part() }, &dataset)
    })
}

fn papers(folder: &Path) -> Dataset {
    Papers { typed: true, citations: 24, ..Papers::new(600) }.write(&folder.join("data")).unwrap();
    Dataset::open(&folder.join("data")).unwrap()
}

fn sample(
    data: &Dataset,
    sampler: &dyn Sampler,
    seeds: &[u32],
    hops: &[Vec<Fanout>],
) -> Vec<Block> {
    let draw = Draw { key: Key::new(Purpose::Sample, 3), step: 5 };
    BlockBuilder::new(&data.graph(), sampler, true)
        .sample(&Seeds::of_type(0, seeds), hops, draw)
        .unwrap()
}

/// Each destination's sources by their ids, per block and relation.
fn picks(data: &Dataset, blocks: &[Block]) -> Vec<(usize, usize, u32, Vec<u32>)> {
    let mut picks = Vec::new();
    for (layer, block) in blocks.iter().enumerate() {
        for (id, (edges, relation)) in block.edges.iter().zip(data.graph().relations).enumerate() {
            for at in 0..block.destinations[relation.destination] {
                let sources =
                    edges.of(at).iter().map(|&it| block.nodes[relation.source][it as usize]);
                picks.push((layer, id, block.nodes[relation.destination][at], sources.collect()));
            }
        }
    }
    picks.sort();
    picks
}

#[test]
fn any_number_of_ranks_draws_the_sample_of_one() {
    let folder = tempfile::tempdir().unwrap();
    let whole = papers(folder.path());
    let of_recipes = [&[5, 10, 15][..], &[15, 10, 5], &[30, 30], &[10, 10, 5], &[10, 25]];
    let mut all_hops =
        of_recipes.map(|it| it.iter().map(|&k| vec![AtMost(k); 4]).collect::<Vec<_>>()).to_vec();
    all_hops.push(vec![
        vec![AtMost(0), All, All, AtMost(1)],
        vec![AtMost(2), AtMost(0), AtMost(0), All],
    ]);
    let samplers: [Arc<dyn Sampler + Send>; 2] =
        [Arc::new(NeighborSampler), Arc::new(LaborSampler::default())];
    let cases: Vec<_> =
        samplers.iter().flat_map(|it| all_hops.iter().map(move |hops| (it, hops))).collect();
    let batch = [7, 599, 0, 312, 44, 45, 46];

    for count in 1..=4 {
        let assignment = random_owners(&whole, count, 1).unwrap();
        let drawn = on_parts(&whole, (&assignment, count), |owners, part| {
            // As in training, most seed nodes are with their owners, and some are not.
            let mut batch = batch;
            batch.sort_by_key(|&node| owners.of(0)(node));
            let seeds = batch[share(batch.len(), owners.ranks.rank(), count)].to_vec();
            let remote = |it: &Arc<_>| RemoteSampler { owners, local: Arc::clone(it) };
            let blocks = cases.iter().map(|(it, hops)| sample(part, &remote(it), &seeds, hops));
            (blocks.collect::<Vec<_>>(), seeds)
        });
        for (case, (sampler, hops)) in cases.iter().enumerate() {
            let mut together = Vec::new();
            for (blocks, seeds) in &drawn {
                // The right side is also what a rank with the whole graph draws.
                assert!(
                    blocks[case] == sample(&whole, &***sampler, seeds, hops),
                    "{count}: {hops:?}"
                );
                together.extend(picks(&whole, &blocks[case]));
            }
            together.sort();
            together.dedup();
            assert!(together == picks(&whole, &sample(&whole, &***sampler, &batch, hops)));
        }
    }
}

#[test]
fn a_frontier_that_is_all_remote_gives_the_blocks_of_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = DatasetWriter::create(&folder.path().join("data"), "chain").unwrap();
    writer.add_node_type("node", 4);
    let mut edges = writer.relation(0, "to", 0).unwrap();
    edges.append(CscBuf::from_edges(4, [(2, 0), (3, 2), (2, 2)]).view()).unwrap();
    writer.add_relation(edges).unwrap();
    let (whole, hops) = (writer.finish(true).unwrap(), vec![vec![AtMost(2)]; 2]);

    let drawn = on_parts(&whole, (&[vec![0, 1, 2, 3]], 4), |owners, part| {
        let sampler = RemoteSampler { owners, local: Arc::new(NeighborSampler) };
        sample(part, &sampler, &[0][share(1, owners.ranks.rank(), 4)], &hops)
    });
    assert_eq!(drawn[0], sample(&whole, &NeighborSampler, &[0], &hops));
    assert_eq!(drawn[0][0].nodes, [[0, 2, 3]]);
    assert!(drawn[1..].iter().flatten().all(|block| block.nodes[0].is_empty()));
}

#[test]
fn rows_come_in_the_order_asked_for_however_uneven_the_lists() {
    let folder = tempfile::tempdir().unwrap();
    let whole = papers(folder.path());
    let table = whole.node_types()[0].features.as_ref().unwrap();
    // Rank 1's list takes several rounds, through which the others go on serving.
    let lists = [vec![], (0..2_000_000).map(|it| it % 599).collect(), vec![5, 5, 599, 0]];
    let fetched = on_parts(&whole, (&random_owners(&whole, 3, 0).unwrap(), 3), |owners, part| {
        let own = part.node_types()[0].features.clone().unwrap();
        let serve = |asked: &[u32]| Ok::<_, Error>((own.clone(), owners.rows(0, asked)));
        owners.fetch(0, &lists[owners.ranks.rank()], own.row_bytes(), serve).unwrap()
    });
    let rows: Vec<_> = table.bytes().chunks(table.row_bytes()).collect();
    for (nodes, found) in lists.iter().zip(fetched) {
        assert!(
            found.bytes().chunks(table.row_bytes()).eq(nodes.iter().map(|&it| rows[it as usize]))
        );
    }
}
