//! Small graphs that are easy to get wrong. The GPU crate runs these too.

use graphmill_kernels::Loss;
use graphmill_models::Architecture::{Gat, Gcn, Rgat, Rgcn, Sage};
use graphmill_models::{Aggregation, Extras, Role};
use graphmill_sample::Fanout;

use crate::device;
use crate::harness::{Toy, Trial, assert_close};
use crate::toys::{CLASSES, ORDERS, links, nodes, one_hot, plain};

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
