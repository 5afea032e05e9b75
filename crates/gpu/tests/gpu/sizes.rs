//! Sizes at which the GPU takes another path: hubs, deep sums, and tables beyond one buffer.

use graphmill_dataset::Table;
use graphmill_kernels::{Attended, Combine, Device, Gather, Route, Rows, Source, Term, Weighting};
use graphmill_sample::{Degrees, Edges};
use half::f16;

use crate::cases::{Random, Storage, assert_close, node_ids, upload};
use crate::checks::{self, Shape};
use crate::reference::{self, Matrix, Message, matrix};
use crate::{device, relative_error, with_buffers_of};

pub fn read<D: Device>(
    device: &D,
    (table, index): &(D::Features, D::Index),
    [rows, width]: [usize; 2],
) -> D::Buffer {
    let input = Rows::new(Source::Features(table), Some(index));
    let mut out = D::Buffer::default();
    let operation = Combine::sum(rows, width, vec![Term::new(input, Gather::Own)]);
    device.combine(operation, &mut out).unwrap();
    out
}

/// The first and the last node hear from all others, and they all hear from the first.
fn two_hubs(count: u32) -> Edges {
    let sources = (1..count).chain((1..count - 1).map(|_| 0)).chain(0..count - 1).collect();
    let offsets = [0].into_iter().chain(count - 1..2 * count - 2).chain([3 * count - 4]).collect();
    let mut degrees = vec![1; count as usize];
    (degrees[0], degrees[count as usize - 1]) = (count - 1, count - 1);
    Edges {
        degrees: Some(Degrees { without_loops: degrees.clone(), stored: degrees }),
        ..Edges::new(offsets, sources)
    }
}

#[track_caller]
fn assert_relatively_close(found: &[f32], expected: &Matrix) {
    let expected: Vec<_> = expected.iter().flatten().map(|&it| it as f32).collect();
    let error = relative_error(found, &expected);
    println!("{error:e}");
    assert!(error <= 2e-5, "{error}");
}

/// Against `f64`, so that the CPU's own rounding over so many terms plays no part.
#[test]
fn hubs_of_100_000_neighbours() {
    const NODES: usize = 100_001;
    let (gpu, edges, random) = (device(), two_hubs(NODES as u32), &mut Random::new(1));
    let (noise, scores) = (random.matrix(NODES, 4), random.matrix(NODES, 2));
    let values = matrix(NODES, 4, |row, column| 1.0 + noise[row][column]);
    let (input, loaded_scores) = (upload(&gpu, &values, 4), upload(&gpu, &scores, 2));
    let (mut attention, mut out) = Default::default();
    for weighting in [Weighting::Mean, Weighting::Degree, Weighting::Attention] {
        let loaded =
            gpu.load_edges(edges.clone(), &node_ids(&gpu, NODES).0, weighting, true).unwrap();
        let (mut messages, attends) =
            (reference::messages(&edges, weighting), weighting == Weighting::Attention);
        if attends {
            gpu.edge_softmax(&loaded, Rows::of(&loaded_scores), 1.0, &mut attention).unwrap();
            messages = reference::attend(&messages, &scores, 1, 1.0);
        }
        let route = Route { edges: &loaded, attention: attends.then_some(&attention) };
        let backwards = reference::reversed(&messages);
        for (gather, messages) in
            [(Gather::Sources(route), &messages), (Gather::Destinations(route), &backwards)]
        {
            let sum = Combine::sum(NODES, 4, vec![Term::new(Rows::of(&input), gather)]);
            gpu.combine(sum, &mut out).unwrap();
            let expected = reference::aggregate(messages, &values, [NODES, 4, 4]);
            assert_relatively_close(&gpu.download(&out).unwrap(), &expected);
        }
        if attends {
            let operands = Attended {
                edges: &loaded,
                scores: &loaded_scores,
                scale: 1.0,
                attention: &attention,
                values: Rows::of(&input),
            };
            gpu.edge_softmax_backward(operands, &input, &mut out).unwrap();
            let expected = score_gradients(&messages, &scores, &values);
            assert_relatively_close(&gpu.download(&out).unwrap(), &expected);
        }
    }
}

/// For one head, where the gradient of the sums is `values` too.
fn score_gradients(attended: &[Message], scores: &Matrix, values: &Matrix) -> Matrix {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let sums = reference::aggregate(attended, values, [values.len(), 4, 4]);
    let mut gradients = matrix(scores.len(), 2, |_, _| 0.0);
    for &Message { source, destination, ref weights } in attended {
        let leak = if scores[source][0] + scores[destination][1] > 0.0 { 1.0 } else { 0.2 };
        let upstream = &values[destination];
        let slope = dot(upstream, &values[source]) - dot(upstream, &sums[destination]);
        gradients[source][0] += leak * weights[0] * slope;
        gradients[destination][1] += leak * weights[0] * slope;
    }
    gradients
}

#[test]
fn a_weights_gradient_over_many_rows() {
    let shape = Shape { destinations: 9000, sources: 9100, inputs: 12, outputs: 68 };
    checks::fused_layer(&device(), shape, Storage::F16, Weighting::Mean, 1);
}

#[test]
fn features_of_each_type_span_buffers() {
    let gpu = with_buffers_of(4096);
    for storage in [Storage::F32, Storage::F16, Storage::Bf16, Storage::Standardized] {
        for width in [7, 12] {
            let (table, index, mut expected) = Random::new(1).features(&gpu, storage, [900, width]);
            assert!(table.buffers() >= 4);
            expected.truncate(70);
            assert_close(&gpu, &read(&gpu, &(table, index), [70, width]), &expected);
        }
    }
}

/// With no setting: lavapipe's largest buffer is 128 MiB.
#[test]
fn features_of_160_mib() {
    const WIDTH: usize = 1024;
    let (gpu, rows) = (device(), 40 << 10);
    let mut values = vec![0.0_f32; rows * WIDTH];
    (0..rows).for_each(|row| values[row * WIDTH + row % WIDTH] = row as f32);
    let index = vec![40_959, 1, 32_767, 32_768, 16_384];
    let row = |&row: &u32| &values[row as usize * WIDTH..][..WIDTH];
    let expected = index.iter().map(row).collect::<Vec<_>>().concat();
    let table = gpu.load_features(Table::from_values(&values, WIDTH), None).unwrap();
    assert!(table.buffers() > 1 || gpu.info().kind != graphmill_gpu::Kind::Software);
    let found = read(&gpu, &(table, gpu.load_index(index).unwrap()), [5, WIDTH]);
    assert_eq!(gpu.download(&found).unwrap(), expected);
}

#[test]
fn a_matrix_over_several_buffers_is_copied_and_comes_back() {
    let (gpu, values) = (with_buffers_of(256), (0..300_u16).map(f32::from).collect::<Vec<_>>());
    let (mut rows, mut table) = (Default::default(), gpu.zeros(130, 3).unwrap());
    gpu.upload(&values, 3, &mut rows).unwrap();
    gpu.copy_rows(&rows, &mut table, 25).unwrap();
    assert_eq!((rows.buffers(), table.buffers()), (5, 7));
    assert_eq!(gpu.download(&table).unwrap(), [&[0.0; 75][..], &values, &[0.0; 15]].concat());
}

#[test]
fn every_half_precision_value_is_read_exactly() {
    let (gpu, halves) = (device(), (0..=u16::MAX).map(f16::from_bits).collect::<Vec<_>>());
    let rows = gpu.load_rows(Table::from_values(&halves, 16), None, (0..4096).collect()).unwrap();
    let found = gpu.download(&read(&gpu, &rows, [4096, 16])).unwrap();
    for (found, half) in found.iter().zip(halves) {
        assert!(*found == half.to_f32() || found.is_nan() && half.is_nan(), "{found}, {half}");
    }
}
