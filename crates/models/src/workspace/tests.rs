use graphmill_base::{Key, Purpose};
use graphmill_kernels::Cpu;
use graphmill_sample::{Edges, Fanout};

use super::*;
use crate::{Architecture, BlockLoader, NodeSpec, Order, RelationSpec, Schema, Spec, families};

/// Two layers of SAGE over three nodes that learn their inputs, with no activation between them.
fn linear_model(cpu: &Cpu) -> Model<Cpu> {
    let nodes = NodeSpec { name: "n".into(), count: 3, width: 2, nonzeros: None, learned: true };
    let relation = RelationSpec { source: 0, name: "r".into(), destination: 0 };
    let spec = Spec {
        architecture: Architecture::Sage,
        schema: Schema {
            node_types: vec![nodes],
            relations: vec![relation],
            target: 0,
            outputs: 2,
        },
        fanouts: vec![vec![Fanout::All]; 2],
        hidden: 3,
        heads: 1,
        layer_norm: false,
    };
    let mut first = families::build(&spec).convs.remove(0);
    first.function = None;
    let mut model = Model::zeroed(cpu, spec).unwrap();
    model.stages[0] = Arc::new(first);
    model.initialize(cpu, 1).unwrap();
    model
}

#[test]
fn the_gradient_passes_through_an_inner_stage_without_an_activation() {
    let cpu = &Cpu::default();
    let mut model = linear_model(cpu);
    let orders = Orders::all(&model, Order::AggregateFirst);
    let ring = graphmill_sample::Block {
        nodes: vec![vec![0, 1, 2]],
        destinations: vec![3],
        edges: vec![Edges { offsets: vec![0, 1, 2, 3], sources: vec![1, 2, 0], degrees: None }],
    };
    let blocks = BlockLoader::new(&model, Some(&orders)).load(cpu, 0, vec![ring; 2]).unwrap();
    let batch = Batch { blocks, features: vec![None] };
    let noise = Noise { dropout: 0.0, key: Key::new(Purpose::Dropout, 0) };
    let mut targets = Default::default();
    cpu.upload(&[1.0, 0.0, 0.0, 1.0, 1.0, 0.0], 2, &mut targets).unwrap();

    let mut workspace = Workspace::new(cpu, &model, &orders).unwrap();
    let mut step = |model: &Model<Cpu>| {
        workspace.forward(cpu, model, &batch, Some(noise)).unwrap();
        let losses = workspace.loss(cpu, model, Loss::Softmax, &targets, 1.0).unwrap();
        let loss: f32 = cpu.download(losses).unwrap().iter().sum();
        let gradients = workspace.backward(cpu, model, &batch, noise).unwrap();
        (loss, gradients.iter().map(|it| cpu.download(it).unwrap()).collect::<Vec<_>>())
    };
    let (_, gradients) = step(&model);
    for (id, gradient) in gradients.iter().enumerate() {
        let values = cpu.download(&model.values()[id]).unwrap();
        let mut loss_at = |change: f32| {
            model.set(cpu, id, &[&[values[0] + change], &values[1..]].concat()).unwrap();
            step(&model).0
        };
        let slope = (loss_at(0.01) - loss_at(-0.01)) / 0.02;
        loss_at(0.0);
        assert!((slope - gradient[0]).abs() < 1e-3, "{id}: {slope} and {}", gradient[0]);
    }
}
