//! What each policy costs per row. The examples of `graphmill-features` measure misses and reads.

#![allow(missing_docs)]

mod common;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use graphmill_features::{Access, CachePolicy, Directory};
use graphmill_sample::{BlockBuilder, NeighborSampler};

const BATCHES: u64 = 64;

fn policies(criterion: &mut Criterion) {
    let edges = common::edges();
    let graph = common::graph(&edges);
    let mut builder = BlockBuilder::new(&graph, &NeighborSampler, false);
    let trace: Vec<_> = (0..BATCHES)
        .map(|step| common::batch(&mut builder, 128, step).swap_remove(0).nodes)
        .collect();
    let mut group = criterion.benchmark_group("rows through a cache of a fifth");
    group.throughput(Throughput::Elements(
        trace.iter().map(|it| it[0].len() as u64).sum::<u64>() / BATCHES,
    ));
    for name in CachePolicy::NAMES {
        let policy = name.parse().expect("it is a policy's name");
        let mut cache = Directory::new(&[common::NODES], u64::from(common::NODES) / 5, policy);
        let (mut coming, mut due) = (trace.iter().cycle(), trace.iter().cycle());
        coming.by_ref().take(cache.window()).for_each(|batch| cache.foresee(batch));
        group.bench_function(*name, |bencher| {
            bencher.iter(|| {
                let (coming, due) = coming.next().zip(due.next()).expect("they go round");
                cache.foresee(coming);
                cache.visit(due, Access::Foreseen)
            });
        });
    }
}

criterion_group!(benches, policies);
criterion_main!(benches);
