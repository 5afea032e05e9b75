//! What every model must satisfy, in both orders of its layers.

mod harness;
mod pyg;

use graphmill_kernels::{Cpu, Loss};
use graphmill_models::Architecture::{self, Gat, Gcn, Rgcn, Sage};
use graphmill_models::{Order, Role, Spec};
use graphmill_sample::{Fanout, Key, Purpose};

use crate::harness::{Links, Nodes, Toy, Trial, assert_close};

const ORDERS: [Order; 2] = [Order::AggregateFirst, Order::TransformFirst];
const CLASSES: usize = 3;

fn nodes(name: &str, count: usize, width: usize) -> Nodes {
    let key = Key::new(Purpose::Generate, 0).with_name(name);
    let features = (0..count * width).map(|at| key.with(at as u64).signed_unit());
    (name.into(), [count, width], Some(features.collect()))
}

fn links(names: [&str; 3], pairs: &[(u32, u32)]) -> Links {
    (names.map(Into::into), pairs.into())
}

fn random_links(names: [&str; 3], [sources, destinations, edges]: [u64; 3]) -> Links {
    let key = Key::new(Purpose::Generate, 1).with_name(names[1]);
    let pair = |edge| {
        (
            key.with(2 * edge).below(sources) as u32,
            key.with(2 * edge + 1).below(destinations) as u32,
        )
    };
    links(names, &(0..edges).map(pair).collect::<Vec<_>>())
}

fn plain(count: usize, pairs: &[(u32, u32)]) -> Toy {
    Toy::new(vec![nodes("node", count, 3)], vec![links(["node", "to", "node"], pairs)], CLASSES)
}

/// Each architecture with a graph that it can take. Tags learn an embedding, and only send.
fn models() -> Vec<(Architecture, Toy)> {
    let plain = || plain(12, &random_links(["node", "to", "node"], [12, 12, 50]).1);
    let typed = || {
        let types =
            vec![nodes("paper", 12, 3), nodes("author", 7, 5), ("tag".into(), [4, 2], None)];
        let relations = vec![
            random_links(["paper", "cites", "paper"], [12, 12, 30]),
            random_links(["author", "writes", "paper"], [7, 12, 25]),
            random_links(["paper", "is_by", "author"], [12, 7, 25]),
            random_links(["tag", "marks", "paper"], [4, 12, 15]),
        ];
        Toy::new(types, relations, CLASSES)
    };
    vec![
        (Sage, plain()),
        (Gcn, plain()),
        (Gat, plain()),
        (Rgcn, plain()),
        (Sage, typed()),
        (Rgcn, typed()),
    ]
}

fn one_hot(rows: usize) -> Vec<f32> {
    (0..rows * CLASSES).map(|at| f32::from(at % CLASSES == at / CLASSES % CLASSES)).collect()
}

/// With sampling and dropout, which PyG's answers cannot cover.
#[test]
fn gradients_match_finite_differences() {
    const STEP: f32 = 1e-3;
    let (cpu, seeds, targets) = (Cpu::default(), [3, 0, 7, 11], one_hot(4));
    for (architecture, toy) in models() {
        for (order, layer_norm) in [(ORDERS[0], false), (ORDERS[1], false), (ORDERS[0], true)] {
            let spec =
                Spec { layer_norm, hidden: 8, ..toy.spec(architecture, 3, Fanout::AtMost(2)) };
            let mut trial = Trial::new(&cpu, &toy, spec, order, &seeds);
            trial.noise.dropout = 0.25;
            // Zero biases would put the rows that dropout has emptied right on ReLU's kink.
            for id in 0..trial.model.parameters().len() {
                trial.set(
                    id,
                    &trial.values(id).iter().map(|value| value + 0.03).collect::<Vec<_>>(),
                );
            }
            let loss = trial.loss(Loss::Softmax, &targets);
            for (id, gradient) in trial.gradients().into_iter().enumerate() {
                let values = trial.values(id);
                for (at, &found) in gradient.iter().enumerate() {
                    let [below, above] = [-STEP, STEP].map(|step| {
                        let mut moved = values.clone();
                        moved[at] += step;
                        trial.set(id, &moved);
                        ((trial.loss(Loss::Softmax, &targets) - loss) / f64::from(step)) as f32
                    });
                    // The two slopes enclose the gradient, across a kink as well as on a curve.
                    let enclosed = below.min(above) - 5e-4..=below.max(above) + 5e-4;
                    let name = &trial.model.parameters()[id].name;
                    assert!(
                        enclosed.contains(&found),
                        "{architecture:?} {name}[{at}]: {found} {enclosed:?}"
                    );
                }
                trial.set(id, &values);
            }
        }
    }
}

#[test]
fn a_repeated_seed_node_gets_a_row_each_time() {
    let (cpu, toy) = (Cpu::default(), plain(3, &[(0, 1), (1, 2), (1, 1)]));
    for (architecture, order) in
        [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let logits = |seeds| {
            Trial::new(&cpu, &toy, toy.spec(architecture, 2, Fanout::All), order, seeds).logits()
        };
        let once = logits(&[1, 2]);
        assert_close(&logits(&[1, 1, 2]), &[&once[..CLASSES], &once].concat(), 1e-6, "logits");
    }
}

#[test]
fn without_edges_the_neighbour_term_is_zero_and_all_is_finite() {
    let (cpu, toy) = (Cpu::default(), plain(2, &[]));
    for (architecture, order) in
        [Sage, Gcn, Gat, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let mut trial =
            Trial::new(&cpu, &toy, toy.spec(architecture, 2, Fanout::AtMost(5)), order, &[0, 1]);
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
    let (cpu, toy) = (
        Cpu::default(),
        Toy::new(types, vec![links(["author", "writes", "paper"], &[(0, 0)])], CLASSES),
    );
    for (architecture, order) in
        [Sage, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let logits = |seeds| {
            Trial::new(&cpu, &toy, toy.spec(architecture, 2, Fanout::All), order, seeds).logits()
        };
        assert_close(&logits(&[1]), &logits(&[0, 1])[CLASSES..], 1e-6, "paper 1");
    }
}

#[test]
fn a_relation_that_cannot_reach_the_seed_nodes_is_left_out() {
    let relations =
        vec![links(["a", "aa", "a"], &[(0, 1), (1, 0)]), links(["a", "ab", "b"], &[(0, 0)])];
    let (cpu, toy) =
        (Cpu::default(), Toy::new(vec![nodes("a", 2, 3), nodes("b", 1, 2)], relations, CLASSES));
    for (architecture, order) in
        [Sage, Rgcn].into_iter().flat_map(|it| ORDERS.map(|order| (it, order)))
    {
        let mut trial =
            Trial::new(&cpu, &toy, toy.spec(architecture, 2, Fanout::All), order, &[0, 1]);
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
    let (cpu, toy) = (
        Cpu::default(),
        Toy::new(vec![("node".into(), [3, 1], Some(vec![1.0; 3]))], vec![path], 1),
    );
    for (size, order) in (1..=3).flat_map(|size| ORDERS.map(|order| (size, order))) {
        let logits = [0, 1, 2].chunks(size).flat_map(|seeds| {
            let mut trial = Trial::new(&cpu, &toy, toy.spec(Gcn, 1, Fanout::All), order, seeds);
            trial.set(0, &[1.0]);
            trial.logits()
        });
        assert_close(&logits.collect::<Vec<_>>(), &[0.9082, 1.1498, 0.9082], 1e-4, "outputs");
    }
}
