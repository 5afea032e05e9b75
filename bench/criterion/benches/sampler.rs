//! Seed nodes into blocks.

#![allow(missing_docs)]

mod common;

use std::num::NonZeroU32;

use criterion::{Criterion, criterion_group, criterion_main};
use graphmill_sample::{BlockBuilder, LaborSampler, NeighborSampler, Sampler};

fn blocks(criterion: &mut Criterion) {
    let edges = common::edges();
    let graph = common::graph(&edges);
    let labor = LaborSampler { layer_dependency: false, batch_dependency: NonZeroU32::MIN };
    let samplers: [(_, &dyn Sampler, _); 3] = [
        ("neighbor", &NeighborSampler, false),
        ("neighbor with degrees", &NeighborSampler, true),
        ("labor", &labor, false),
    ];
    let mut group = criterion.benchmark_group("a batch of 1024");
    for (name, sampler, with_degrees) in samplers {
        let (mut builder, mut step) = (BlockBuilder::new(&graph, sampler, with_degrees), 0);
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                step += 1;
                common::batch(&mut builder, 1024, step)
            });
        });
    }
}

criterion_group!(benches, blocks);
criterion_main!(benches);
