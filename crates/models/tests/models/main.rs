//! What every model must satisfy, in both orders of its layers.

mod corners;
mod harness;
mod link_trial;
mod links;
mod pyg;
mod toys;

use graphmill_kernels::{Cpu, Loss};
use graphmill_models::Architecture::{self, Gat, Gcn, Rgat, Rgcn, Sage};
use graphmill_models::{Aggregation, Extras, Order, Spec};
use graphmill_sample::Fanout;

use crate::harness::{Toy, Trial};
use crate::toys::{CLASSES, ORDERS, every_stage, nodes, one_hot, plain, random_links};

fn device() -> Cpu {
    Cpu::default()
}

fn on_each_device(check: impl FnMut(&Cpu)) {
    Cpu::each_instruction_set().iter().for_each(check);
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
        (Rgat, typed()),
    ]
}

/// With sampling and dropout, which PyG's answers cannot cover.
#[test]
fn gradients_match_finite_differences() {
    for (architecture, toy) in models() {
        for (order, layer_norm) in [(ORDERS[0], false), (ORDERS[1], false), (ORDERS[0], true)] {
            let spec =
                Spec { layer_norm, hidden: 8, ..toy.spec(architecture, 3, Fanout::AtMost(2)) };
            check_finite_differences(&toy, spec, order);
        }
    }
}

#[test]
fn gradients_of_deep_models_and_dropped_inputs_match_finite_differences() {
    for (architecture, toy) in models() {
        let mut aggregations = vec![Aggregation::Mean];
        if matches!(architecture, Sage | Rgcn) {
            aggregations.extend([Aggregation::Sum, Aggregation::Max]);
        }
        for aggregation in aggregations {
            let plain = toy.spec(architecture, 2, Fanout::AtMost(2));
            let dropped = Extras { aggregation, drops_inputs: true, ..Extras::default() };
            check_finite_differences(&toy, plain.clone().with_extras(dropped), ORDERS[1]);
            for (order, layer_norm) in ORDERS.into_iter().zip([true, false]) {
                let deep = Extras { aggregation, drops_inputs: true, ..every_stage() };
                let spec = Spec { layer_norm, hidden: 6, ..plain.clone() };
                check_finite_differences(&toy, spec.with_extras(deep), order);
            }
        }
    }
}

fn check_finite_differences(toy: &Toy, spec: Spec, order: Order) {
    const STEP: f32 = 1e-3;
    let cpu = Cpu::default();
    let targets = one_hot(4);
    let what = format!("{:?} {:?}", spec.architecture, spec.extras);
    let input_dropout = if spec.extras.drops_inputs { 0.25 } else { 0.0 };
    let mut trial = Trial::new(&cpu, toy, spec, order, &[3, 0, 7, 11]);
    trial.noise.dropout = 0.25;
    trial.noise.input_dropout = input_dropout;
    // Zero biases would put the rows that dropout has emptied right on ReLU's kink.
    for id in 0..trial.model.parameters().len() {
        trial.set(id, &trial.values(id).iter().map(|value| value + 0.03).collect::<Vec<_>>());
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
            assert!(enclosed.contains(&found), "{what} {name}[{at}]: {found} {enclosed:?}");
        }
        trial.set(id, &values);
    }
}
