//! Small graphs that are easy to get wrong. The GPU crate runs these too.

use graphmill_kernels::Loss;
use graphmill_models::Architecture::{Gat, Gcn, Rgat, Rgcn, Sage};
use graphmill_models::{Aggregation, Extras, Model, Order, Orders, Role, Spec, Workspace};
use graphmill_sample::{BlockBuilder, Draw, Fanout, NeighborSampler, Seeds};

use crate::device;
use crate::harness::{Toy, Trial, assert_close};
use crate::toys::{CLASSES, ORDERS, every_stage, links, nodes, one_hot, plain, random_links};

#[test]
fn a_repeated_seed_node_gets_a_row_each_time() {
    let (device, toy) = (device(), plain(3, &[(0, 1), (1, 2), (1, 1)]));
    for (architecture, order) in
        [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let logits = |seeds| {
            Trial::new(&device, &toy, toy.spec(architecture, 2, Fanout::All), order, seeds).logits()
        };
        let once = logits(&[1, 2]);
        assert_close(&logits(&[1, 1, 2]), &[&once[..CLASSES], &once].concat(), 1e-6, "logits");
    }
}

#[test]
fn without_edges_the_neighbour_term_is_zero_and_all_is_finite() {
    let (device, toy) = (device(), plain(2, &[]));
    for (architecture, order) in
        [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let mut trial =
            Trial::new(&device, &toy, toy.spec(architecture, 2, Fanout::AtMost(5)), order, &[0, 1]);
        let logits = trial.logits();
        assert!(trial.loss(Loss::Softmax, &one_hot(2)).is_finite());
        for (id, gradient) in trial.gradients().into_iter().enumerate() {
            assert!(gradient.iter().all(|value| value.is_finite()));
            let name = &trial.model.parameters()[id].name;
            if name.ends_with("lin_l.weight") || name.contains("node:to:node") {
                assert!(gradient.iter().all(|&value| value == 0.0), "{name}");
                trial.set(id, &vec![9.0; gradient.len()]);
            }
        }
        assert_eq!(trial.logits(), logits);
    }
}

#[test]
fn an_isolated_target_keeps_its_row() {
    let types = vec![nodes("paper", 2, 3), nodes("author", 1, 2)];
    let (device, toy) =
        (device(), Toy::new(types, vec![links(["author", "writes", "paper"], &[(0, 0)])], CLASSES));
    for (architecture, order) in
        [Sage, Rgcn, Rgat].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let logits = |seeds| {
            Trial::new(&device, &toy, toy.spec(architecture, 2, Fanout::All), order, seeds).logits()
        };
        assert_close(&logits(&[1]), &logits(&[0, 1])[CLASSES..], 1e-6, "paper 1");
    }
}

#[test]
fn a_relation_that_cannot_reach_the_seed_nodes_is_left_out() {
    let relations =
        vec![links(["a", "aa", "a"], &[(0, 1), (1, 0)]), links(["a", "ab", "b"], &[(0, 0)])];
    let (device, toy) =
        (device(), Toy::new(vec![nodes("a", 2, 3), nodes("b", 1, 2)], relations, CLASSES));
    for (architecture, order) in
        [Sage, Rgcn, Rgat].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let mut trial =
            Trial::new(&device, &toy, toy.spec(architecture, 2, Fanout::All), order, &[0, 1]);
        assert!(trial.loss(Loss::Softmax, &one_hot(2)).is_finite());
        assert!(trial.gradients().concat().iter().all(|value| value.is_finite()));
        for parameter in trial.model.parameters() {
            let is_of_b = parameter.name.contains("ab") || parameter.name.contains(".b.");
            assert_eq!(parameter.role == Role::Unused, is_of_b, "{}", parameter.name);
        }
    }
}

#[test]
fn gcn_uses_the_whole_graphs_degrees_at_any_batch_size() {
    let path = links(["node", "to", "node"], &[(0, 1), (1, 0), (1, 2), (2, 1)]);
    let (device, toy) =
        (device(), Toy::new(vec![("node".into(), [3, 1], Some(vec![1.0; 3]))], vec![path], 1));
    for (size, order) in (1..=3).flat_map(|size| ORDERS.map(|order| (size, order))) {
        let logits = [0, 1, 2].chunks(size).flat_map(|seeds| {
            let mut trial = Trial::new(&device, &toy, toy.spec(Gcn, 1, Fanout::All), order, seeds);
            trial.set(0, &[1.0]);
            trial.logits()
        });
        assert_close(&logits.collect::<Vec<_>>(), &[0.9082, 1.1498, 0.9082], 1e-4, "outputs");
    }
}

#[test]
fn a_sampled_sum_is_scaled_up_to_all_neighbours() {
    let writers: Vec<_> = (0..6).map(|author| (author, 0)).collect();
    let authors = ("author".into(), [6, 2], Some(vec![1.0; 12]));
    let relations = vec![links(["author", "writes", "paper"], &writers)];
    let toy = Toy::new(vec![nodes("paper", 1, 3), authors], relations, CLASSES);
    let device = device();
    for order in ORDERS {
        let logits = |aggregation, fanout| {
            let extras = Extras { aggregation, ..Extras::default() };
            let spec = toy.spec(Sage, 1, fanout).with_extras(extras);
            Trial::new(&device, &toy, spec, order, &[0]).logits()
        };
        let of_all = logits(Aggregation::Sum, Fanout::All);
        assert_close(&logits(Aggregation::Sum, Fanout::AtMost(2)), &of_all, 1e-5, "logits");
        assert_ne!(logits(Aggregation::Mean, Fanout::All), of_all);
    }
}

/// That many `relations` among three node types, with about 1,400 edges. One relation has more lists
/// than a task takes, and one has none. Tags learn an embedding, and only send.
fn with_relations(relations: u64) -> Toy {
    let types = vec![nodes("paper", 600, 19), nodes("author", 40, 5), ("tag".into(), [9, 2], None)];
    let mut all = vec![
        random_links(["paper", "cites", "paper"], [600, 600, 1200]),
        links(["author", "edits", "paper"], &[]),
    ];
    for number in 2..relations {
        let name = format!("r{number}");
        let edges = 200 / relations + 1;
        all.push(match number % 3 {
            0 => random_links(["author", &name, "paper"], [40, 600, edges]),
            1 => random_links(["paper", &name, "author"], [600, 40, edges]),
            _ => random_links(["tag", &name, "paper"], [9, 600, edges]),
        });
    }
    Toy::new(types, all, CLASSES)
}

#[test]
fn bundled_relations_give_the_logits_and_gradients_of_separate_ones() {
    let device = device();
    let toy = with_relations(8);
    let seeds: Vec<_> = (0..600).rev().collect();
    let summed = Extras { aggregation: Aggregation::Sum, drops_inputs: true, ..Extras::default() };
    for (architecture, extras) in [(Sage, Extras::default()), (Rgcn, summed), (Rgcn, every_stage())]
    {
        let input_dropout = if extras.drops_inputs { 0.25 } else { 0.0 };
        let spec = Spec { hidden: 18, ..toy.spec(architecture, 2, Fanout::AtMost(2)) };
        let spec = spec.with_extras(extras);
        let [found, expected] = [Order::Bundled, Order::TransformFirst].map(|order| {
            let mut trial = Trial::new(&device, &toy, spec.clone(), order, &seeds);
            trial.noise.dropout = 0.25;
            trial.noise.input_dropout = input_dropout;
            // The second batch is smaller, and finds the buffers as the first has left them.
            let mut results = Vec::new();
            for seeds in [&seeds[..], &seeds[..3]] {
                trial.sample(&toy, seeds, 1);
                results.push(trial.logits());
                trial.loss(Loss::Softmax, &one_hot(seeds.len()));
                results.extend(trial.gradients());
            }
            results
        });
        for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let largest = expected.iter().fold(0.0, |largest, it| it.abs().max(largest));
            assert_close(found, expected, 1e-4 * largest, &format!("{architecture:?} {number}"));
        }
    }
}

#[test]
fn the_buffers_of_a_step_follow_the_edges_and_not_the_relations() {
    let bytes = |relations| {
        let toy = with_relations(relations);
        let spec = toy.spec(Sage, 2, Fanout::All);
        let seeds = Seeds::of_type(0, (0..600).collect::<Vec<_>>());
        let graph = toy.graph();
        let mut builder = BlockBuilder::new(&graph, &NeighborSampler, false);
        let blocks = builder.sample(&seeds, &spec.fanouts, Draw::unused()).unwrap();
        let model = Model::zeroed(&device(), spec).unwrap();
        let orders = Orders::for_batches(&model, 600, &vec![1; relations as usize]);
        Workspace::bytes_for(&model, &orders, &blocks)
    };
    let [few, many] = [5, 200].map(bytes);
    assert!(many <= 3 * few, "{many} bytes against {few}");
}
