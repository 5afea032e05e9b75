//! Logits, gradients and ten steps of Adam against PyG's, which `pyg_answers.py` stored.

use std::collections::{BTreeMap, BTreeSet};

use graphmill_kernels::{Device, Loss};
use graphmill_models::{
    Adam, AdamSettings, Aggregation, Architecture, Extras, Order, Role, Schedule, SideKind, Spec,
};
use graphmill_sample::Fanout;
use serde::Deserialize;

use crate::harness::{Toy, Trial, assert_close};
use crate::on_each_device;
use crate::toys::every_stage;

const TOLERANCE: f32 = 1e-4;

#[derive(Deserialize)]
struct Answers {
    hidden: usize,
    heads: usize,
    classes: usize,
    learning_rate: f64,
    weight_decay: f64,
    decoupled_decay: f64,
    warmup_steps: u64,
    clip_norm: f32,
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
    /// The rows of each side input, by its kind.
    sides: BTreeMap<String, Vec<f32>>,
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

const STEPS: u64 = 10;

impl Answers {
    fn adam(&self, case: &Case) -> AdamSettings {
        let Self { learning_rate, weight_decay, warmup_steps, .. } = *self;
        if !case.name.ends_with("adamw") {
            return AdamSettings { learning_rate, weight_decay, ..AdamSettings::default() };
        }
        AdamSettings {
            learning_rate,
            schedule: Schedule { warmup_steps, cosine_until: Some(STEPS) },
            weight_decay: self.decoupled_decay,
            is_decoupled: true,
            decays_embeddings: false,
            clip_norm: Some(self.clip_norm),
        }
    }
}

fn check(name: &str, architecture: Architecture) {
    check_with(name, architecture, Extras::default());
}

fn check_with(name: &str, architecture: Architecture, extras: Extras) {
    let answers: Answers = serde_json::from_str(include_str!("pyg_answers.json")).unwrap();
    let case = answers.cases.iter().find(|case| case.name == name).unwrap();
    let nodes = case.node_types.iter().map(|it| (it.name.clone(), it.shape, it.features.clone()));
    let pairs =
        |[sources, destinations]: [Vec<u32>; 2]| sources.into_iter().zip(destinations).collect();
    let links = case.relations.iter().map(|it| (it.names.clone(), pairs(it.edges.clone())));
    let mut toy = Toy::new(nodes.collect(), links.collect(), answers.classes);
    for (kind, rows) in &case.sides {
        toy.add_side(if kind == "degrees" { SideKind::Degrees } else { SideKind::Labels }, rows);
    }
    let Answers { hidden, heads, .. } = answers;
    let layer_norm = name.ends_with("norm") || name.starts_with("deep");
    let spec =
        Spec { hidden, heads, layer_norm, ..toy.spec(architecture, case.layers, Fanout::All) };
    let spec = toy.with_extras(spec, extras);
    on_each_device(|device| {
        for order in [Order::AggregateFirst, Order::TransformFirst] {
            let trial = Trial::new(device, &toy, spec.clone(), order, &answers.seeds);
            let adam = Adam::new(device, &trial.model, answers.adam(case));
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
    for step in 0..STEPS {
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

#[test]
fn every_stage_at_once_with_adamw_a_schedule_and_clipping() {
    check_with("deep-adamw", Architecture::Sage, every_stage());
}

#[test]
fn every_stage_around_a_maximum_and_around_gcn() {
    let extras = Extras { aggregation: Aggregation::Max, ..every_stage() };
    check_with("deep-max", Architecture::Sage, extras);
    check_with("deep-gcn", Architecture::Gcn, every_stage());
}

#[test]
fn typed_residual_sums_with_an_embedding() {
    let extras = Extras { aggregation: Aggregation::Sum, ..every_stage() };
    check_with("typed-deep-adamw", Architecture::Sage, extras);
}

#[test]
fn rgat_on_types_of_unequal_widths() {
    check_with("typed-rgat", Architecture::Rgat, Extras { head: true, ..Extras::default() });
}
