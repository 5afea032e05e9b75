//! Training with sampling and dropout, on the GPU and on the CPU.

use graphmill_base::{Key, Purpose};
use graphmill_kernels::{Cpu, Device, Loss};
use graphmill_models::Architecture::{self, Gat, Gcn, Rgat, Rgcn, Sage};
use graphmill_models::{Adam, AdamSettings, Aggregation, Extras, Order, Spec};
use graphmill_sample::Fanout;

use crate::harness::{Toy, Trial};
use crate::toys::{CLASSES, ORDERS, every_stage, nodes, one_hot, random_links};
use crate::{device, relative_error, with_buffers_of};

pub const BATCH: u32 = 24;
pub const PAPERS: u32 = 480;

pub fn papers() -> Toy {
    let cites = random_links(["paper", "cites", "paper"], [PAPERS.into(), PAPERS.into(), 4000]);
    Toy::new(vec![nodes("paper", PAPERS as usize, 20)], vec![cites], CLASSES)
}

/// Tags learn an embedding.
pub fn typed_papers(tags: u64) -> Toy {
    let papers = PAPERS.into();
    let types = vec![
        nodes("paper", PAPERS as usize, 20),
        nodes("author", 200, 7),
        ("tag".into(), [tags as usize, 8], None),
    ];
    let relations = vec![
        random_links(["paper", "cites", "paper"], [papers, papers, 2000]),
        random_links(["author", "writes", "paper"], [200, papers, 1500]),
        random_links(["paper", "is_by", "author"], [papers, 200, 1500]),
        random_links(["tag", "marks", "paper"], [tags, papers, 900]),
    ];
    Toy::new(types, relations, CLASSES)
}

pub fn spec(toy: &Toy, architecture: Architecture, layers: usize) -> Spec {
    Spec { hidden: 32, heads: 4, ..toy.spec(architecture, layers, Fanout::AtMost(4)) }
}

pub fn seeds(step: u32) -> Vec<u32> {
    (step * BATCH..(step + 1) * BATCH).collect()
}

#[derive(PartialEq)]
pub struct Run {
    pub first_gradients: Vec<Vec<f32>>,
    pub losses: Vec<f32>,
}

pub fn train<D: Device>(device: &D, toy: &Toy, spec: &Spec, order: Order, steps: u32) -> Run {
    let mut trial = Trial::new(device, toy, spec.clone(), order, &seeds(0));
    let settings = AdamSettings { learning_rate: 0.01, weight_decay: 5e-4, ..Default::default() };
    let mut adam = Adam::new(device, &trial.model, settings).unwrap();
    trial.noise.input_dropout = if spec.extras.drops_inputs { 0.25 } else { 0.0 };
    let (targets, mut run) =
        (one_hot(BATCH as usize), Run { first_gradients: Vec::new(), losses: Vec::new() });
    for step in 0..steps {
        trial.sample(toy, &seeds(step), step.into());
        trial.noise.dropout = 0.5;
        trial.noise.key = Key::new(Purpose::Dropout, 0).with(step.into());
        if step == 0 {
            trial.loss(Loss::Softmax, &targets);
            run.first_gradients = trial.gradients();
        }
        run.losses.push(trial.loss(Loss::Softmax, &targets) as f32);
        trial.update(&mut adam, step.into());
    }
    run
}

/// The largest relative error in any parameter's gradient, and the largest error in a loss.
pub fn errors(found: &Run, expected: &Run) -> [f32; 2] {
    let gradients = found.first_gradients.iter().zip(&expected.first_gradients);
    let gradients = gradients.map(|(found, expected)| relative_error(found, expected));
    let losses = found.losses.iter().zip(&expected.losses).map(|(a, b)| (a - b).abs());
    [gradients.max_by(f32::total_cmp).unwrap(), losses.max_by(f32::total_cmp).unwrap()]
}

fn follows_the_cpu(gpu: &impl Device, toy: &Toy, spec: &Spec) {
    for order in ORDERS {
        let expected = train(&Cpu::default(), toy, spec, order, 20);
        let [gradients, losses] = errors(&train(gpu, toy, spec, order, 20), &expected);
        let report = format!("{:?} {order:?}: {gradients:e}, {losses:e}", spec.architecture);
        println!("{report}");
        assert!(gradients <= 1e-4 && losses <= 1e-3, "{report}");
    }
}

#[test]
fn sage() {
    let toy = papers();
    follows_the_cpu(&device(), &toy, &spec(&toy, Sage, 3));
}

#[test]
fn typed_sage_with_layer_norm() {
    let toy = typed_papers(50);
    follows_the_cpu(&device(), &toy, &Spec { layer_norm: true, ..spec(&toy, Sage, 2) });
}

#[test]
fn gcn() {
    let toy = papers();
    follows_the_cpu(&device(), &toy, &spec(&toy, Gcn, 2));
}

#[test]
fn gat() {
    let toy = papers();
    follows_the_cpu(&device(), &toy, &spec(&toy, Gat, 3));
}

#[test]
fn rgat() {
    let toy = typed_papers(50);
    let extras = Extras { head: true, ..Extras::default() };
    follows_the_cpu(&device(), &toy, &spec(&toy, Rgat, 2).with_extras(extras));
}

#[test]
fn deep_sums_and_maxima_with_input_dropout() {
    let toy = typed_papers(50);
    for aggregation in [Aggregation::Sum, Aggregation::Max] {
        let extras = Extras { aggregation, drops_inputs: true, ..every_stage() };
        let spec = Spec { layer_norm: true, ..spec(&toy, Sage, 2) }.with_extras(extras);
        let expected = train(&Cpu::default(), &toy, &spec, ORDERS[0], 5);
        let [gradients, losses] = errors(&train(&device(), &toy, &spec, ORDERS[0], 5), &expected);
        assert!(gradients <= 1e-4 && losses <= 1e-3, "{aggregation:?}: {gradients:e}, {losses:e}");
    }
}

#[test]
fn rgcn_with_an_embedding_larger_than_a_buffer() {
    let (gpu, toy) = (with_buffers_of(64 << 10), typed_papers(7000));
    assert_eq!(gpu.zeros(7000, 8).unwrap().buffers(), 4);
    follows_the_cpu(&gpu, &toy, &spec(&toy, Rgcn, 2));
}

#[test]
fn a_run_repeats_bit_for_bit_beside_another_thread_and_frees_its_memory() {
    let (gpu, toy) = (device(), papers());
    let run = || train(&gpu, &toy, &spec(&toy, Gat, 2), Order::AggregateFirst, 3);
    std::thread::scope(|scope| {
        let other = scope.spawn(run);
        assert!(run() == other.join().unwrap());
    });
    assert_eq!(gpu.used_memory(), 0);
}
