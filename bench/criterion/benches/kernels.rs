//! The CPU's products, gathers and attention, at the shapes of a first layer. The elements of a
//! product are the operations that a dense one takes.

#![allow(missing_docs)]

mod common;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use graphmill_base::{Key, Purpose};
use graphmill_dataset::Table;
use graphmill_kernels::{
    Combine, Cpu, Device, Gather, Route, Rows, Source, Term, WeightGradient, Weighting,
};
use graphmill_sample::{BlockBuilder, NeighborSampler};

type Buffer = <Cpu as Device>::Buffer;

const INPUTS: usize = 100;
const HIDDEN: usize = 256;

/// Random values, of which about `density` are not zero.
fn values(count: usize, density: f32) -> Vec<f32> {
    let value = |at| Key::new(Purpose::Generate, 1).with(at).signed_unit();
    (0..count as u64).map(value).map(|it| if it.abs() <= density { it } else { 0.0 }).collect()
}

fn matrix(cpu: &Cpu, rows: usize, width: usize, density: f32) -> Buffer {
    let mut buffer = Buffer::default();
    cpu.upload(&values(rows * width, density), width, &mut buffer).unwrap();
    buffer
}

fn products(criterion: &mut Criterion) {
    let (rows, mut group) = (61_440, criterion.benchmark_group("products"));
    group.throughput(Throughput::Elements((2 * rows * INPUTS * HIDDEN) as u64));
    let f32_cases = [1.0, 0.5, 0.25].map(|it| (format!("f32 at density {it}"), Cpu::default(), it));
    let bf16 = ("bf16".into(), Cpu::default().in_bf16(), 1.0);
    for (name, cpu, density) in f32_cases.into_iter().chain([bf16]) {
        let (input, mut gradient) =
            (matrix(&cpu, rows, INPUTS, 1.0), matrix(&cpu, rows, HIDDEN, density));
        let (thinned, weight) =
            (matrix(&cpu, rows, INPUTS, density), matrix(&cpu, HIDDEN, INPUTS, 1.0));
        let (mut out, mut of_weight) = (Buffer::default(), matrix(&cpu, HIDDEN, INPUTS, 1.0));
        group.bench_function(format!("forward, {name}"), |bencher| {
            bencher.iter(|| {
                let term = Term::new(Rows::of(&thinned), Gather::Own).times(&weight, 1);
                cpu.combine(Combine::sum(rows, HIDDEN, vec![term]), &mut out).unwrap();
            });
        });
        group.bench_function(format!("weight's gradient, {name}"), |bencher| {
            bencher.iter(|| {
                let weight =
                    WeightGradient { input: Rows::of(&input), heads: 1, out: &mut of_weight };
                cpu.combine_backward(&mut gradient, None, vec![weight], None).unwrap();
            });
        });
    }
}

fn over_edges(criterion: &mut Criterion) {
    let (cpu, edges) = (Cpu::default(), common::edges());
    let graph = common::graph(&edges);
    let block = common::batch(&mut BlockBuilder::new(&graph, &NeighborSampler, false), 1024, 0)
        .swap_remove(0);
    let (rows, nodes) = (block.destinations[0], &block.nodes[0]);
    let table = Table::from_values(&values(common::NODES as usize * INPUTS, 1.0), INPUTS);
    let table = cpu.load_features(table, None).unwrap();
    let input = Rows::new(Source::Features(&table), Some(nodes));
    let [mean, attention] = [Weighting::Mean, Weighting::Attention]
        .map(|it| cpu.load_edges(block.edges[0].clone(), nodes, it, false).unwrap());
    let (weight, scores) = (matrix(&cpu, HIDDEN, INPUTS, 1.0), matrix(&cpu, nodes.len(), 8, 1.0));
    let neighbors = || Term::new(input, Gather::Sources(Route { edges: &mean, attention: None }));

    let (mut group, mut out) = (criterion.benchmark_group("edges"), Buffer::default());
    group.throughput(Throughput::Elements(block.edges[0].sources.len() as u64));
    group.bench_function("mean", |bencher| {
        bencher
            .iter(|| cpu.combine(Combine::sum(rows, INPUTS, vec![neighbors()]), &mut out).unwrap());
    });
    group.bench_function("mean and product", |bencher| {
        let terms = || vec![neighbors().times(&weight, 1)];
        bencher.iter(|| cpu.combine(Combine::sum(rows, HIDDEN, terms()), &mut out).unwrap());
    });
    group.bench_function("softmax of four heads", |bencher| {
        bencher.iter(|| cpu.edge_softmax(&attention, Rows::of(&scores), 1.0, &mut out).unwrap());
    });
}

criterion_group!(benches, products, over_edges);
criterion_main!(benches);
