//! The ways in which the CPU saves work, each against the plain way.

use graphmill_dataset::Table;
use graphmill_kernels::{
    Attended, AttentionGradients, Combine, Cpu, Device, Gather, Route, Rows, Source, Term,
    WeightGradient, Weighting,
};
use graphmill_sample::Edges;
use half::bf16;

use crate::cases::{Random, Storage, assert_close, node_ids, on_device, upload, used};
use crate::on_each_device;
use crate::reference::{Matrix, linear, matrix, transposed};

type Buffer = <Cpu as Device>::Buffer;

/// Rows, inputs and outputs: several tiles, panels and depths, and none of them whole.
const SHAPES: [[usize; 3]; 3] = [[1, 1, 1], [301, 131, 277], [77, 300, 100]];

fn values(cpu: &Cpu, buffer: &Buffer, width: usize) -> Matrix {
    let values = cpu.download(buffer).unwrap();
    values.chunks(width).map(|row| row.iter().map(|&it| it.into()).collect()).collect()
}

fn map(values: &Matrix, change: impl Fn(f64) -> f64) -> Matrix {
    values.iter().map(|row| row.iter().map(|&it| change(it)).collect()).collect()
}

fn product(cpu: &Cpu, input: &Matrix, weight: &Matrix) -> Buffer {
    let (rows, width, mut out) = (input.len(), weight.len(), Buffer::default());
    let [input, weight] = [input, weight].map(|it| upload(cpu, it, it[0].len()));
    let term = Term::new(Rows::of(&input), Gather::Own).times(&weight, 1);
    cpu.combine(Combine::sum(rows, width, vec![term]), &mut out).unwrap();
    out
}

fn weight_gradient(cpu: &Cpu, gradient: &Matrix, input: &Matrix) -> Buffer {
    let mut out = used(cpu, gradient[0].len(), input[0].len());
    let [mut gradient, input] = [gradient, input].map(|it| upload(cpu, it, it[0].len()));
    let weights = vec![WeightGradient { input: Rows::of(&input), heads: 1, out: &mut out }];
    cpu.combine_backward(&mut gradient, None, weights, None).unwrap();
    out
}

#[test]
fn skipping_zeros_gives_the_bits_of_the_dense_product() {
    for [rows, inputs, outputs] in SHAPES {
        let random = &mut Random::new(1);
        let thinned = |it: f64| if it < 0.5 { 0.0 } else { it };
        let (thin, weight) =
            (map(&random.matrix(rows, inputs), thinned), random.matrix(outputs, inputs));
        let (gradient, input) =
            (map(&random.matrix(rows, outputs), thinned), random.matrix(rows, inputs));
        // Among so many full rows, the same ones go through the dense kernel.
        let mixed = [thin.clone(), random.matrix(4 * rows, inputs)].concat();
        on_each_device(|cpu| {
            let skipped = product(cpu, &thin, &weight);
            assert_close(cpu, &skipped, &linear(&thin, &weight));
            let dense = values(cpu, &product(cpu, &mixed, &weight), outputs);
            assert!(values(cpu, &skipped, outputs) == dense[..rows]);
            // Only the dense kernel multiplies a zero by NaN, which tells which one ran.
            if let Some(row) = thin.iter().position(|row| row[0] == 0.0).filter(|_| outputs > 1) {
                let mut spoilt = weight.clone();
                spoilt[0][0] = f64::NAN;
                let is_nan =
                    |input| values(cpu, &product(cpu, input, &spoilt), outputs)[row][0].is_nan();
                assert_eq!([&thin, &mixed].map(is_nan), [false, true]);
            }

            let expected = linear(&transposed(&gradient, outputs), &transposed(&input, inputs));
            assert_close(cpu, &weight_gradient(cpu, &gradient, &input), &expected);
        });
    }
}

#[test]
fn large_weights_get_their_gradients_one_by_one() {
    let (random, [rows, inputs, outputs]) = (&mut Random::new(4), [131, 1030, 520]);
    let (gradient, inputs_of) =
        (random.matrix(rows, outputs), [(); 2].map(|()| random.matrix(rows, inputs)));
    let cpu = &Cpu::default();
    let [mut first, mut second, mut bias] = [(); 3].map(|()| used(cpu, outputs, inputs));
    let loaded = inputs_of.each_ref().map(|it| upload(cpu, it, inputs));
    let weights = loaded.iter().zip([&mut first, &mut second]);
    let weights = weights.map(|(it, out)| WeightGradient { input: Rows::of(it), heads: 1, out });
    cpu.combine_backward(
        &mut upload(cpu, &gradient, outputs),
        None,
        weights.collect(),
        Some(&mut bias),
    )
    .unwrap();
    // Each by itself is small enough for the shared pass.
    for (found, input) in [first, second].iter().zip(&inputs_of) {
        assert_close(cpu, found, &values(cpu, &weight_gradient(cpu, &gradient, input), inputs));
    }
    assert_close(cpu, &bias, &linear(&transposed(&gradient, outputs), &vec![vec![1.0; rows]]));
}

#[test]
fn in_bf16_both_factors_are_rounded_and_the_sums_are_not() {
    let rounded = |values: &Matrix| map(values, |it| bf16::from_f32(it as f32).into());
    for [rows, inputs, outputs] in SHAPES {
        let random = &mut Random::new(2);
        let (input, weight) = (random.matrix(rows, inputs), random.matrix(outputs, inputs));
        let gradient = random.matrix(rows, outputs);
        for cpu in Cpu::each_instruction_set().into_iter().map(Cpu::in_bf16) {
            let expected = linear(&rounded(&input), &rounded(&weight));
            assert_close(&cpu, &product(&cpu, &input, &weight), &expected);
            let [left, right] = [(&gradient, outputs), (&input, inputs)];
            let [left, right] = [left, right].map(|(it, width)| transposed(&rounded(it), width));
            assert_close(&cpu, &weight_gradient(&cpu, &gradient, &input), &linear(&left, &right));
            let nan = vec![vec![f64::NAN]];
            assert!(values(&cpu, &product(&cpu, &nan, &vec![vec![1.0]]), 1)[0][0].is_nan());
        }
    }
}

#[test]
fn a_chained_gradient_is_that_of_its_two_steps() {
    for (seed, [destinations, inputs, width]) in (0..12).zip(SHAPES.into_iter().cycle()) {
        on_each_device(|cpu| {
            let (random, sources) = (&mut Random::new(seed), 2 * destinations);
            let (ids, nodes) = node_ids(cpu, sources);
            let edges = random.edges(destinations, sources);
            let edges = cpu.load_edges(edges, &ids, Weighting::Mean, true).unwrap();
            let [later, root, input, before] =
                [[destinations, width], [width, width], [sources, inputs], [sources, width]]
                    .map(|[rows, width]| upload(cpu, &random.matrix(rows, width), width));
            let (activation, mut result) =
                (on_device(random.activation(), &nodes), Buffer::default());
            let own = vec![Term::new(Rows::of(&before), Gather::Own)];
            let forward =
                Combine { activation: Some(activation), ..Combine::sum(sources, width, own) };
            cpu.combine(forward, &mut result).unwrap();
            let incoming = || {
                let back = Gather::Destinations(Route { edges: &edges, attention: None });
                let own = Term::new(Rows::of(&later), Gather::Own).back_through(&root, 1);
                Combine::sum(sources, width, vec![own, Term::new(Rows::of(&later), back)])
            };
            let weights = |out| vec![WeightGradient { input: Rows::of(&input), heads: 1, out }];

            let [mut gradient, mut of_weight, mut of_bias, mut chained_weight, mut chained_bias] =
                [(); 5].map(|()| used(cpu, width, inputs));
            cpu.combine(incoming(), &mut gradient).unwrap();
            let through = Some((activation, &result));
            cpu.combine_backward(
                &mut gradient,
                through,
                weights(&mut of_weight),
                Some(&mut of_bias),
            )
            .unwrap();
            let (buffers, bias) = ([&mut result, &mut Buffer::default()], Some(&mut chained_bias));
            cpu.chain_backward(incoming(), activation, buffers, weights(&mut chained_weight), bias)
                .unwrap();
            for (chained, plain) in
                [(result, gradient), (chained_weight, of_weight), (chained_bias, of_bias)]
            {
                assert!(cpu.download(&chained).unwrap() == cpu.download(&plain).unwrap());
            }
        });
    }
}

#[test]
fn a_chained_gradient_of_attention_is_that_of_its_three_steps() {
    let storages = [Storage::F32, Storage::F16, Storage::Standardized, Storage::Sparse];
    for ((storage, heads), are_all_read) in
        storages.into_iter().zip(1..).zip([true, false].repeat(2))
    {
        on_each_device(|cpu| {
            let (random, [destinations, sources, inputs, each]) =
                (&mut Random::new(3), [300, 500, 37, 9]);
            let mut edges = random.edges(destinations, sources);
            // The last destination becomes a hub, whose list takes several pieces.
            edges.sources.extend(0..400);
            edges.offsets[destinations] += 400;
            let ids = node_ids(cpu, sources).0;
            let edges = &cpu.load_edges(edges, &ids, Weighting::Attention, true).unwrap();
            let (table, index, _) = random.features(cpu, storage, [sources, inputs]);
            let input = Rows::new(Source::Features(&table), Some(&index));
            let [scores, later, weight] =
                [[sources, 2 * heads], [destinations, heads * each], [heads * each, inputs]]
                    .map(|[rows, width]| upload(cpu, &random.matrix(rows, width), width));
            let mut attention = Buffer::default();
            cpu.edge_softmax(edges, Rows::of(&scores), 0.5, &mut attention).unwrap();
            let attended = Attended {
                edges,
                scores: &scores,
                scale: 0.5,
                attention: &attention,
                values: input,
            };
            let incoming = || {
                let term = Term::new(Rows::of(&later), Gather::Own).back_through(&weight, heads);
                Combine::sum(destinations, heads * inputs, vec![term])
            };

            let [mut plain, mut chained] =
                [(); 2].map(|()| [(); 3].map(|()| used(cpu, 2 * heads, inputs)));
            let [sums, scores, folded] = &mut plain;
            cpu.combine(incoming(), sums).unwrap();
            cpu.edge_softmax_backward(attended, sums, scores).unwrap();
            let weights = vec![WeightGradient { input, heads: 1, out: folded }];
            cpu.combine_backward(scores, None, weights, None).unwrap();
            let [sums, scores, folded] = &mut chained;
            let out = AttentionGradients { sums, scores, folded, are_all_read };
            cpu.chain_attention_backward(attended, incoming(), out).unwrap();
            for (chained, plain) in
                chained.iter().zip(&plain).skip(if are_all_read { 0 } else { 2 })
            {
                assert_close(cpu, chained, &values(cpu, plain, 1));
            }
        });
    }
}

#[test]
fn the_sum_of_a_hub_does_not_drift() {
    let (count, width) = (100_000, 20);
    let rows =
        matrix(count, width, |row, column| f64::from(0.1 + ((row + column) % 7) as f32 * 0.01));
    let flat: Vec<f32> = rows.iter().flatten().map(|&it| it as f32).collect();
    let nodes: Vec<u32> = (0..count as u32).collect();
    let edges = Edges::new(vec![0, count as u32], nodes.clone());
    let expected = |column: usize| rows.iter().map(|row| row[column]).sum::<f64>() / count as f64;
    on_each_device(|cpu| {
        let table = cpu.load_features(Table::from_values(&flat, width), None).unwrap();
        let edges = cpu.load_edges(edges.clone(), &nodes, Weighting::Mean, false).unwrap();
        let input = Rows::new(Source::Features(&table), None);
        let term = Term::new(input, Gather::Sources(Route { edges: &edges, attention: None }));
        let mut mean = Buffer::default();
        cpu.combine(Combine::sum(1, width, vec![term]), &mut mean).unwrap();
        for (found, expected) in values(cpu, &mean, width)[0].iter().zip((0..width).map(expected)) {
            assert!((found / expected - 1.0).abs() < 5e-6, "{found}, expected {expected}");
        }
    });
}
