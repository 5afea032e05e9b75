//! What a batch of training sees, and what it does not.

use graphmill_base::{Key, Purpose};
use graphmill_batches::{Examples, Share};
use graphmill_dataset::End;
use graphmill_models::Negatives;
use graphmill_sample::{Block, BlockBuilder, Draw, Fanout, NeighborSampler};

use super::fixture::Fixture;
use super::{Hidden, LinkExamples, Neighbors};
use crate::config::{Decoder, LinkSettings, Loss, NegativeSampler};

fn examples(
    fixture: &Fixture,
    negative_sampler: NegativeSampler,
    negatives: u32,
) -> LinkExamples<'_> {
    let settings = LinkSettings {
        decoder: Decoder::Dot,
        temperature: None,
        popularity: None,
        common_neighbors: false,
        loss: Loss::Binary,
        negative_sampler,
        num_negatives: (negative_sampler != NegativeSampler::InBatch).then_some(negatives),
    };
    LinkExamples::new(fixture.links(), settings, None, 0)
}

fn share<'a>(own: &'a [u32], all: &'a [u32], step: u64) -> Share<'a> {
    Share { own, all, draw: Draw { key: Key::new(Purpose::Sample, 0), step } }
}

/// The number of the training pair between two ids.
fn example_of(fixture: &Fixture, ids: [&str; 2]) -> u32 {
    let examples = examples(fixture, NegativeSampler::Uniform, 1);
    let places = ids.map(|id| fixture.place(id));
    let is_it = |pair: graphmill_base::Result<_>| {
        let asked = examples.links.ask(pair.unwrap(), End::Destination);
        [[asked.query.node, asked.answer], [asked.answer, asked.query.node]].contains(&places)
    };
    examples.train().iter().position(is_it).unwrap() as u32
}

/// Three layers with every neighbour.
fn blocks(fixture: &Fixture, share: Share<'_>) -> Vec<Block> {
    let graph = fixture.data.dataset.graph();
    let fanouts = vec![vec![Fanout::All; graph.relations.len()]; 3];
    let seeds = examples(fixture, NegativeSampler::Shared, 100).seeds(share);
    BlockBuilder::new(&graph, &NeighborSampler, true).sample(&seeds, &fanouts, share.draw).unwrap()
}

/// The messages of a block, each as the ids of its source and its destination, in order.
fn messages(fixture: &Fixture, block: &Block) -> Vec<String> {
    let dataset = &fixture.data.dataset;
    let id = |node_type: usize, at: usize| {
        dataset.node_types()[node_type].ids.get(block.nodes[node_type][at]).unwrap()
    };
    let mut messages = Vec::new();
    for (relation, edges) in dataset.graph().relations.iter().zip(&block.edges) {
        for destination in 0..block.destinations[relation.destination] {
            let to = id(relation.destination, destination);
            messages.extend(
                edges
                    .of(destination)
                    .iter()
                    .map(|&it| format!("{}{to}", id(relation.source, it as usize))),
            );
        }
    }
    messages.sort();
    messages
}

#[test]
fn a_target_carries_no_message_either_way_and_counts_in_no_degree() {
    let fixture = Fixture::new("src,dst,split a,b,train b,c,train c,d,valid", |_| {});
    let target = [example_of(&fixture, ["a", "b"])];
    // It is hidden from the ranks whose example it is not, too.
    for own in [&target[..], &[]] {
        for block in blocks(&fixture, share(own, &target, 0)) {
            assert_eq!(messages(&fixture, &block), ["bc", "cb"]);
            let degrees = &block.edges[0].degrees.as_ref().unwrap().stored;
            let of = |id| {
                degrees[block.nodes[0].iter().position(|&it| it == fixture.place(id)).unwrap()]
            };
            assert_eq!(["a", "b", "c", "d"].map(of), [0, 1, 1, 0]);
        }
    }
}

#[test]
fn a_target_leaves_its_reverse_relation_too() {
    let fixture = Fixture::of_purchases("src,dst,split u,i,train u,j,train v,i,train v,j,valid");
    let target = [example_of(&fixture, ["u", "i"])];
    let blocks = blocks(&fixture, share(&target, &target, 0));
    assert_eq!(messages(&fixture, &blocks[0]), ["iv", "ju", "uj", "vi"]);
    assert_eq!(messages(&fixture, &blocks[2]), ["ju", "uj", "vi"]);
}

const PURCHASES: &str =
    "src,dst,split u,i,train u,j,train v,k,train v,l,train w,m,train w,i,valid u,m,test";

/// The ids of the negatives of each of the `own` examples, in order.
fn negatives(fixture: &Fixture, examples: &LinkExamples<'_>, share: Share<'_>) -> Vec<Vec<String>> {
    let seeds = examples.seeds(share);
    let types = fixture.data.dataset.node_types().iter().enumerate();
    let ids: Vec<_> = types
        .flat_map(|(number, nodes)| {
            seeds.nodes(number).iter().map(|&it| nodes.ids.get(it).unwrap().to_string())
        })
        .collect();
    let pairs = examples.pairs(share, None).unwrap();
    let of_edge = |edge: usize| {
        let rows = match &pairs.negatives {
            Negatives::Shared(rows) => &rows[..],
            Negatives::Listed(each) => &pairs.answers[share.own.len() + edge * each..][..*each],
        };
        let counted = pairs.counted[edge];
        let places = (counted.first..counted.end).filter(|it| !counted.skipped.contains(it));
        let mut found: Vec<_> = places.map(|it| ids[rows[it as usize] as usize].clone()).collect();
        found.sort();
        found
    };
    (0..share.own.len()).map(of_edge).collect()
}

#[test]
fn negatives_are_of_the_type_of_the_destination_and_may_be_test_edges() {
    let fixture = Fixture::of_purchases(PURCHASES);
    let target = [example_of(&fixture, ["u", "i"])];
    let uniform = examples(&fixture, NegativeSampler::Uniform, 100);
    let mut drawn = negatives(&fixture, &uniform, share(&target, &target, 0)).concat();
    drawn.dedup();
    assert_eq!(drawn, ["i", "j", "k", "l", "m"]);

    // A shared negative does not count against the edge whose own answer it is.
    let shared = examples(&fixture, NegativeSampler::Shared, 100);
    assert_eq!(negatives(&fixture, &shared, share(&target, &target, 0)), [["j", "k", "l", "m"]]);
}

#[test]
fn negatives_follow_the_step_and_the_example_but_not_the_rank() {
    let fixture = Fixture::of_purchases(PURCHASES);
    let all = [0, 2, 4];
    for sampler in [NegativeSampler::Uniform, NegativeSampler::Shared, NegativeSampler::InBatch] {
        let examples = examples(&fixture, sampler, 2);
        let at = |own: &[u32], step| negatives(&fixture, &examples, share(own, &all, step));
        assert_eq!(at(&all, 3), [at(&all[..1], 3), at(&all[1..], 3)].concat(), "{sampler}");
        let varies = (0..9).any(|step| at(&all, step) != at(&all, 9));
        assert_eq!(varies, sampler != NegativeSampler::InBatch, "{sampler}");
    }
}

#[test]
fn the_rows_of_a_pair_lead_back_to_its_own_nodes() {
    let fixture = Fixture::of_purchases(PURCHASES);
    let examples = examples(&fixture, NegativeSampler::InBatch, 1);
    let own = [["w", "m"], ["v", "k"]].map(|ids| example_of(&fixture, ids));
    let seeds = examples.seeds(share(&own, &own, 0));
    let first_item = examples.links.places_of(1).start;
    let places =
        [seeds.nodes(0).to_vec(), seeds.nodes(1).iter().map(|it| first_item + it).collect()]
            .concat();
    let pairs = examples.pairs(share(&own, &own, 0), None).unwrap();
    let places_of = |rows: &[u32]| [0, 1].map(|edge| places[rows[edge] as usize]);
    assert_eq!(places_of(&pairs.queries), ["w", "v"].map(|id| fixture.place(id)));
    assert_eq!(places_of(&pairs.answers), ["m", "k"].map(|id| fixture.place(id)));
}

#[test]
fn common_neighbours_count_no_held_out_edge_and_none_of_the_batch() {
    let edges = "src,dst,split a,x,train x,b,train a,y,train b,y,train y,z,train \
                 a,z,valid b,z,train a,w,train b,w,test";
    let fixture = Fixture::new(edges, |_| {});
    let links = fixture.links();
    let neighbors = Neighbors::new(&links).unwrap();
    let ends = ["a", "b"].map(|id| fixture.place(id));
    assert_eq!(neighbors.in_common(ends), 2);
    let [ln_2, ln_3] = [2.0_f32, 3.0].map(f32::ln);
    let expected = [2.0, 1.0 / ln_2 + 1.0 / ln_3, 1.0 / 2.0 + 1.0 / 3.0, 3.0, 3.0];
    assert_eq!(neighbors.evidence(ends, &Hidden::default()), expected.map(f32::ln_1p));

    let train = links.stored.pairs(graphmill_dataset::Split::Train);
    let ask = |ids| links.ask(train.get(example_of(&fixture, ids) as usize).unwrap(), End::Source);
    let hidden = Hidden::new(&[ask(["a", "x"]), ask(["y", "z"])]);
    assert_eq!(neighbors.evidence(ends, &hidden), [1.0, 1.0 / ln_2, 0.5, 2.0, 3.0].map(f32::ln_1p));
}
