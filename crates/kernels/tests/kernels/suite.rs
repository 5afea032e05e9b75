//! The cases that every device must pass. The GPU crate runs them too.

use graphmill_dataset::Table;
use graphmill_kernels::{Combine, Device, Gather, Loss, Route, Rows, Source, Term, Weighting};
use graphmill_sample::Edges;
use half::f16;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::cases::Storage;
use crate::checks::{self, Shape};
use crate::on_each_device;

const STORAGES: &[Storage] =
    &[Storage::F32, Storage::F16, Storage::Bf16, Storage::Standardized, Storage::Sparse];
const FIXED_WEIGHTINGS: &[Weighting] = &[Weighting::Mean, Weighting::Sum, Weighting::Degree];

/// From no row at all to several tiles, at widths that fit no vector.
fn shapes() -> impl Strategy<Value = Shape> {
    (
        prop_oneof![0..3_usize, 3..400_usize],
        0..60_usize,
        select(&[1, 7, 16, 63, 602][..]),
        select(&[1, 5, 47, 64][..]),
    )
        .prop_map(|(destinations, more, inputs, outputs)| Shape {
            destinations,
            sources: destinations + more,
            inputs,
            outputs,
        })
}

/// Small enough for finite differences.
fn small_shapes() -> impl Strategy<Value = Shape> {
    (0..12_usize, 0..8_usize, select(&[1, 7, 8, 21][..]), 1..5_usize).prop_map(
        |(destinations, more, inputs, outputs)| Shape {
            destinations,
            sources: destinations + more,
            inputs,
            outputs,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn fused_layer(shape in shapes(), storage in select(STORAGES), weighting in select(FIXED_WEIGHTINGS), seed: u64) {
        on_each_device(|device| checks::fused_layer(device, shape, storage, weighting, seed));
    }

    #[test]
    fn input_gradient(shape in shapes(), weighting in select(FIXED_WEIGHTINGS), seed: u64) {
        on_each_device(|device| checks::input_gradient(device, shape, weighting, seed));
    }

    #[test]
    fn attention(shape in small_shapes(), heads in 1..4_usize, layout in 0..3_usize, seed: u64) {
        on_each_device(|device| checks::attention(device, shape, Weighting::Attention, heads, layout, seed));
    }

    #[test]
    fn attention_between_types(shape in small_shapes(), sources in 1..12_usize, heads in 1..4_usize, layout in 0..3_usize, seed: u64) {
        let shape = Shape { sources, ..shape };
        on_each_device(|device| checks::attention(device, shape, Weighting::CrossAttention, heads, layout, seed));
    }

    #[test]
    fn dropped_inputs(shape in shapes(), storage in select(STORAGES), seed: u64) {
        on_each_device(|device| checks::dropped_inputs(device, shape, storage, seed));
    }

    #[test]
    fn maxima(shape in shapes(), storage in select(STORAGES), seed: u64) {
        on_each_device(|device| checks::maxima(device, shape, storage, seed));
    }

    #[test]
    fn clip(rows in prop::collection::vec(0..400_usize, 0..4), width in select(&[1, 7, 64][..]), limit in select(&[3.0, 1e3][..]), seed: u64) {
        on_each_device(|device| checks::clip(device, &rows, width, limit, seed));
    }

    #[test]
    fn product_per_head(shape in small_shapes(), heads in 1..4_usize, averages: bool, seed: u64) {
        on_each_device(|device| checks::product_per_head(device, shape, heads, averages, seed));
    }

    #[test]
    fn folded_attention(heads in 1..4_usize, each in 1..6_usize, inputs in 1..40_usize, seed: u64) {
        on_each_device(|device| checks::folded_attention(device, [heads, each, inputs], seed));
    }

    #[test]
    fn layer_norm(rows in prop_oneof![0..6_usize, Just(70)], width in select(&[1, 7, 12, 19][..]), seed: u64) {
        let rows = if width > 7 { rows.min(6) } else { rows };
        on_each_device(|device| checks::layer_norm(device, rows, width, seed));
    }

    #[test]
    fn losses(loss in select(&[Loss::Softmax, Loss::Sigmoid, Loss::Squared, Loss::Absolute][..]), rows in 0..6_usize, width in 1..40_usize, spread in select(&[1.0, 100.0][..]), seed: u64) {
        on_each_device(|device| checks::loss(device, loss, [rows, width], spread, seed));
    }

    #[test]
    fn adam(rows in 0..700_usize, width in select(&[1, 7, 8, 63][..]), is_sparse: bool, seed: u64) {
        on_each_device(|device| checks::adam(device, [rows, width], is_sparse, seed));
    }
}

#[test]
fn the_mean_of_many_half_precision_ones_is_one() {
    for neighbors in [4096, 70_000] {
        on_each_device(|device| {
            let nodes: Vec<u32> = (0..neighbors).collect();
            let table = device
                .load_features(Table::from_values(&vec![f16::ONE; nodes.len()], 1), None)
                .unwrap();
            let edges = Edges::new(vec![0, neighbors], nodes.clone());
            let edges = device.load_edges(edges, &nodes, Weighting::Mean, false).unwrap();
            let input = Rows::new(Source::Features(&table), None);
            let term = Term::new(input, Gather::Sources(Route { edges: &edges, attention: None }));
            let mut mean = Default::default();
            device.combine(Combine::sum(1, 1, vec![term]), &mut mean).unwrap();
            assert_eq!(device.download(&mean).unwrap(), [1.0]);
        });
    }
}

#[test]
fn a_nan_among_the_neighbours_is_their_maximum() {
    on_each_device(|device| {
        let edges = Edges::new(vec![0, 3], vec![0, 1, 2]);
        let edges = device.load_edges(edges, &[0, 1, 2], Weighting::Mean, false).unwrap();
        let [mut input, mut largest] = [(); 2].map(|()| Default::default());
        device.upload(&[1.0, f32::NAN, 2.0], 1, &mut input).unwrap();
        device.edge_max(&edges, Rows::of(&input), &mut largest).unwrap();
        assert!(device.download(&largest).unwrap()[0].is_nan());
    });
}

#[test]
fn operands_that_do_not_fit_are_an_error_that_gives_both_counts() {
    on_each_device(|device| {
        let edges = Edges::new(vec![0, 1], vec![127]);
        let edges = device.load_edges(edges, &[0; 128], Weighting::Mean, false).unwrap();
        let input = device.zeros(100, 4).unwrap();
        let term =
            Term::new(Rows::of(&input), Gather::Sources(Route { edges: &edges, attention: None }));
        let error =
            device.combine(Combine::sum(1, 4, vec![term]), &mut Default::default()).unwrap_err();
        assert_eq!(error.to_string(), "aggregation got 100 input rows, and expected 128");
    });
}
