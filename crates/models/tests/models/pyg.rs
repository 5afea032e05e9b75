//! Logits, gradients and ten steps of Adam against PyG's, which `pyg_answers.py` stored.

use std::collections::{BTreeMap, BTreeSet};

use graphmill_kernels::{Device, Loss};
use graphmill_models::{Adam, Architecture, Order, Role, Spec};
use graphmill_sample::Fanout;
use serde::Deserialize;

use crate::harness::{Toy, Trial, assert_close};
use crate::on_each_device;

const TOLERANCE: f32 = 1e-4;

#[derive(Deserialize)]
struct Answers {
    hidden: usize,
    heads: usize,
    classes: usize,
    learning_rate: f64,
    weight_decay: f64,
    seeds: Vec<u32>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    layers: usize,
    multilabel: bool,
    node_types: Vec<NodeType>,
    relations: Vec<Relation>,
    targets: Vec<f32>,
    logits: Vec<f32>,
    losses: Vec<f32>,
    parameters: BTreeMap<String, Tensor>,
}

#[derive(Deserialize)]
struct NodeType {
    name: String,
    shape: [usize; 2],
    features: Option<Vec<f32>>,
}

#[derive(Deserialize)]
struct Relation {
    names: [String; 3],
    edges: [Vec<u32>; 2],
}

#[derive(Deserialize)]
struct Tensor {
    shape: Vec<usize>,
    first: Vec<f32>,
    /// Absent where the loss does not depend on it.
    gradient: Option<Vec<f32>>,
    last: Vec<f32>,
}

fn check(name: &str, architecture: Architecture) {
    let answers: Answers = serde_json::from_str(include_str!("pyg_answers.json")).unwrap();
    let case = answers.cases.iter().find(|case| case.name == name).unwrap();
    let nodes = case.node_types.iter().map(|it| (it.name.clone(), it.shape, it.features.clone()));
    let pairs =
        |[sources, destinations]: [Vec<u32>; 2]| sources.into_iter().zip(destinations).collect();
    let links = case.relations.iter().map(|it| (it.names.clone(), pairs(it.edges.clone())));
    let toy = Toy::new(nodes.collect(), links.collect(), answers.classes);
    let (hidden, heads, layer_norm) = (answers.hidden, answers.heads, name.ends_with("norm"));
    let spec =
        Spec { hidden, heads, layer_norm, ..toy.spec(architecture, case.layers, Fanout::All) };
    on_each_device(|device| {
        for order in [Order::AggregateFirst, Order::TransformFirst] {
            let trial = Trial::new(device, &toy, spec.clone(), order, &answers.seeds);
            let adam = Adam::new(device, &trial.model, answers.learning_rate, answers.weight_decay);
            compare(case, trial, adam.unwrap());
        }
    });
}

fn compare<D: Device>(case: &Case, mut trial: Trial<'_, D>, mut adam: Adam<D>) {
    let parameters = trial.model.parameters().to_vec();
    let ours: BTreeSet<_> = parameters.iter().map(|it| (&it.name, &it.shape)).collect();
    assert_eq!(ours, case.parameters.iter().map(|(name, it)| (name, &it.shape)).collect());
    let expected = |id: usize| &case.parameters[&parameters[id].name];
    (0..parameters.len()).for_each(|id| trial.set(id, &expected(id).first));
    assert_close(&trial.logits(), &case.logits, TOLERANCE, "logits");

    let loss = if case.multilabel { Loss::Sigmoid } else { Loss::Softmax };
    trial.loss(loss, &case.targets);
    for (id, found) in trial.gradients().iter().enumerate() {
        let (name, gradient) = (&parameters[id].name, &expected(id).gradient);
        assert_eq!(gradient.is_none(), parameters[id].role == Role::Unused, "{name}");
        gradient.iter().for_each(|expected| assert_close(found, expected, TOLERANCE, name));
    }

    let mut losses = Vec::new();
    for step in 0..10 {
        losses.push(trial.loss(loss, &case.targets) as f32);
        trial.update(&mut adam, step);
    }
    assert_close(&losses, &case.losses, TOLERANCE, "losses");
    for (id, parameter) in parameters.iter().enumerate() {
        assert_close(&trial.values(id), &expected(id).last, TOLERANCE, &parameter.name);
    }
}

#[test]
fn sage() {
    check("sage", Architecture::Sage);
}

#[test]
fn sage_with_layer_norm_and_several_labels() {
    check("sage-norm", Architecture::Sage);
}

#[test]
fn gcn_with_class_weights() {
    check("gcn", Architecture::Gcn);
}

#[test]
fn gat() {
    check("gat", Architecture::Gat);
}

#[test]
fn typed_sage_with_an_embedding() {
    check("typed-sage", Architecture::Sage);
    check("typed-sage-norm", Architecture::Sage);
}

#[test]
fn rgcn_with_an_embedding() {
    check("rgcn", Architecture::Rgcn);
}
