//! A check per kernel against its reference, written once for any device.

use graphmill_kernels::{
    AdamStep, Attended, Combine, Device, Gather, Loss, Maxima, Route, Rows, Source, Term,
    WeightGradient, Weighting,
};

use crate::cases::{Random, Storage, assert_close, node_ids, on_device, upload, used};
use crate::reference::{self, Matrix, gradient, inner, linear, matrix, sum, transposed};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub destinations: usize,
    pub sources: usize,
    pub inputs: usize,
    pub outputs: usize,
}

/// `activation(bias + own rows * root + summed neighbours * weight)`, and its parameters' gradients.
pub fn fused_layer<D: Device>(
    device: &D,
    shape: Shape,
    storage: Storage,
    weighting: Weighting,
    seed: u64,
) {
    let (Shape { destinations, sources, inputs, outputs }, random) =
        (shape, &mut Random::new(seed));
    let (table, index, x) = random.features(device, storage, [sources, inputs]);
    let (edges, activation) = (random.edges(destinations, sources), random.activation());
    let [root, weight] = [(); 2].map(|()| random.matrix(outputs, inputs));
    let (bias, upstream) = (random.matrix(1, outputs), random.matrix(destinations, outputs));
    let (ids, nodes) = node_ids(device, sources);

    let own = x[..destinations].to_vec();
    let summed = reference::aggregate(
        &reference::messages(&edges, weighting),
        &x,
        [destinations, inputs, inputs],
    );
    let before = sum(
        &sum(&linear(&own, &root), &linear(&summed, &weight)),
        &vec![bias[0].clone(); destinations],
    );

    let edges = device.load_edges(edges, &ids, weighting, false).unwrap();
    let input = Rows::new(Source::Features(&table), Some(&index));
    let [root, weight] = [root, weight].map(|it| upload(device, &it, inputs));
    let (mut kept, mut out) = (used(device, sources, inputs), used(device, sources, outputs));
    let neighbors = Term::new(input, Gather::Sources(Route { edges: &edges, attention: None }))
        .times(&weight, 1);
    let terms = vec![
        Term::new(input, Gather::Own).times(&root, 1),
        Term { keep: Some(&mut kept), ..neighbors },
    ];
    let (bias, loaded) = (upload(device, &bias, outputs), on_device(activation, &nodes));
    let operation = Combine {
        bias: Some(&bias),
        activation: Some(loaded),
        ..Combine::sum(destinations, outputs, terms)
    };
    device.combine(operation, &mut out).unwrap();
    assert_close(device, &out, &activation.apply(&ids, &before, outputs));
    assert_close(device, &kept, &summed);

    // Rounding may put a sum on either side of ReLU's kink, so no gradient arrives there.
    let upstream =
        matrix(
            destinations,
            outputs,
            |r, c| if before[r][c].abs() < 1e-3 { 0.0 } else { upstream[r][c] },
        );
    let through = matrix(destinations, outputs, |r, c| {
        upstream[r][c] * activation.at(ids[r], c, before[r][c]).1
    });
    let mut gradient = upload(device, &upstream, outputs);
    if activation.function.needs_input() {
        out = upload(device, &before, outputs);
    }
    let [mut of_root, mut of_weight, mut of_bias] = [(); 3].map(|()| used(device, outputs, inputs));
    let weights = vec![
        WeightGradient { input, heads: 1, out: &mut of_root },
        WeightGradient { input: Rows::of(&kept), heads: 1, out: &mut of_weight },
    ];
    device
        .combine_backward(&mut gradient, Some((loaded, &out)), weights, Some(&mut of_bias))
        .unwrap();
    let by_output = transposed(&through, outputs);
    assert_close(device, &gradient, &through);
    assert_close(device, &of_root, &linear(&by_output, &transposed(&own, inputs)));
    assert_close(device, &of_weight, &linear(&by_output, &transposed(&summed, inputs)));
    assert_close(device, &of_bias, &linear(&by_output, &vec![vec![1.0; destinations]]));
}

/// The gradient of a layer's input: over reversed edges, and back through a weight.
pub fn input_gradient<D: Device>(device: &D, shape: Shape, weighting: Weighting, seed: u64) {
    let (Shape { destinations, sources, inputs, outputs }, random) =
        (shape, &mut Random::new(seed));
    let (edges, root) = (random.edges(destinations, sources), random.matrix(outputs, inputs));
    let (of_result, of_sums) =
        (random.matrix(destinations, outputs), random.matrix(destinations, inputs));
    let mut through_root = linear(&of_result, &transposed(&root, inputs));
    through_root.resize(sources, vec![0.0; inputs]);
    let backwards = reference::reversed(&reference::messages(&edges, weighting));
    let expected =
        sum(&through_root, &reference::aggregate(&backwards, &of_sums, [sources, inputs, inputs]));

    let edges = device.load_edges(edges, &node_ids(device, sources).0, weighting, true).unwrap();
    let (root, of_sums) = (upload(device, &root, inputs), upload(device, &of_sums, inputs));
    let (of_result, mut out) = (upload(device, &of_result, outputs), used(device, sources, inputs));
    let terms = vec![
        Term::new(Rows::of(&of_result), Gather::Own).back_through(&root, 1),
        Term::new(
            Rows::of(&of_sums),
            Gather::Destinations(Route { edges: &edges, attention: None }),
        ),
    ];
    device.combine(Combine::sum(sources, inputs, terms), &mut out).unwrap();
    assert_close(device, &out, &expected);
}

/// A product of input rows with dropout, and its weight's gradient.
pub fn dropped_inputs<D: Device>(device: &D, shape: Shape, storage: Storage, seed: u64) {
    let Shape { destinations: rows, sources, inputs, outputs } = shape;
    let random = &mut Random::new(seed);
    let (table, index, x) = random.features(device, storage, [sources, inputs]);
    let (ids, nodes) = node_ids(device, sources);
    let dropout = random.input_dropout();
    let dropped = dropout.apply(&ids, &x[..rows].to_vec(), inputs);
    let weight = random.matrix(outputs, inputs);
    let upstream = random.matrix(rows, outputs);

    let dropout = on_device(dropout, &nodes).dropout;
    let input = Rows { dropout, ..Rows::new(Source::Features(&table), Some(&index)) };
    let loaded = upload(device, &weight, inputs);
    let mut out = used(device, outputs, inputs);
    let term = Term::new(input, Gather::Own).times(&loaded, 1);
    device.combine(Combine::sum(rows, outputs, vec![term]), &mut out).unwrap();
    assert_close(device, &out, &linear(&dropped, &weight));

    let mut of_weight = used(device, outputs, inputs);
    let request = vec![WeightGradient { input, heads: 1, out: &mut of_weight }];
    device.combine_backward(&mut upload(device, &upstream, outputs), None, request, None).unwrap();
    let expected = linear(&transposed(&upstream, outputs), &transposed(&dropped, inputs));
    assert_close(device, &of_weight, &expected);
}

/// The maxima over edges, and their gradient. Zeros, repeated rows and repeated edges make ties.
pub fn maxima<D: Device>(device: &D, shape: Shape, storage: Storage, seed: u64) {
    let Shape { destinations, sources, inputs: width, .. } = shape;
    let random = &mut Random::new(seed);
    let (table, index, x) = random.features(device, storage, [sources, width]);
    let (ids, nodes) = node_ids(device, sources);
    let dropout = random.input_dropout();
    let x = dropout.apply(&ids, &x, width);
    let edges = random.edges(destinations, sources);
    let upstream = random.matrix(destinations, width);

    let messages = reference::messages(&edges, Weighting::Mean);
    let largest = reference::maxima(&messages, &x, destinations, width);
    let mut expected = matrix(sources, width, |_, _| 0.0);
    for of_row in messages.chunk_by(|a, b| a.destination == b.destination) {
        let row = of_row[0].destination;
        for column in 0..width {
            let ties = of_row.iter().filter(|it| x[it.source][column] == largest[row][column]);
            let share = upstream[row][column] / ties.clone().count() as f64;
            ties.for_each(|it| expected[it.source][column] += share);
        }
    }

    let edges = &device.load_edges(edges, &ids, Weighting::Mean, true).unwrap();
    let dropout = on_device(dropout, &nodes).dropout;
    let input = Rows { dropout, ..Rows::new(Source::Features(&table), Some(&index)) };
    let [mut values, mut out] = [(); 2].map(|()| used(device, sources, width));
    device.edge_max(edges, input, &mut values).unwrap();
    assert_close(device, &values, &largest);
    let gradient = &mut upload(device, &upstream, width);
    device.edge_max_backward(Maxima { edges, input, values: &values }, gradient, &mut out).unwrap();
    assert_close(device, &out, &expected);
}

pub fn clip<D: Device>(device: &D, rows: &[usize], width: usize, limit: f64, seed: u64) {
    let random = &mut Random::new(seed);
    let gradients: Vec<_> = rows.iter().map(|&rows| random.matrix(rows, width)).collect();
    let norm = gradients.iter().map(|it| inner(it, it)).sum::<f64>().sqrt();
    let factor = f64::min(1.0, limit / norm);
    let mut buffers: Vec<_> = gradients.iter().map(|it| upload(device, it, width)).collect();
    device.clip(buffers.iter_mut().collect(), limit as f32).unwrap();
    for (found, gradient) in buffers.iter().zip(&gradients) {
        let expected = matrix(gradient.len(), width, |row, column| factor * gradient[row][column]);
        assert_close(device, found, &expected);
    }
}

/// The edge softmax, the sum that uses it, and the gradients of scores and values. The heads share
/// their input, their output, or neither, as `layout` is 0, 1 or 2.
pub fn attention<D: Device>(
    device: &D,
    shape: Shape,
    weighting: Weighting,
    heads: usize,
    layout: usize,
    seed: u64,
) {
    let (Shape { destinations, sources, inputs: each, .. }, random) =
        (shape, &mut Random::new(seed));
    let [inputs, outputs] = [0, 1].map(|shared| if layout == shared { each } else { heads * each });
    let edges = random.edges(destinations, sources);
    let scores = random.matrix(sources.max(destinations), 2 * heads);
    let scale = 0.5;
    let (values, upstream) = (random.matrix(sources, inputs), random.matrix(destinations, outputs));
    let messages = reference::messages(&edges, weighting);
    let attend = |scores: &Matrix| reference::attend(&messages, scores, heads, scale);
    let result = |scores: &Matrix| {
        reference::aggregate(&attend(scores), &values, [destinations, outputs, each])
    };

    let edges = device.load_edges(edges, &node_ids(device, sources).0, weighting, true).unwrap();
    let [loaded_scores, loaded_values, loaded_upstream] =
        [(&scores, 2 * heads), (&values, inputs), (&upstream, outputs)]
            .map(|(it, width)| upload(device, it, width));
    let [mut attention, mut out] = [(); 2].map(|()| used(device, 200, heads * each));
    device.edge_softmax(&edges, Rows::of(&loaded_scores), scale as f32, &mut attention).unwrap();
    assert_close(device, &attention, &attend(&scores).into_iter().map(|it| it.weights).collect());

    let route = Route { edges: &edges, attention: Some(&attention) };
    let term = Term::new(Rows::of(&loaded_values), Gather::Sources(route));
    device.combine(Combine::sum(destinations, outputs, vec![term]), &mut out).unwrap();
    assert_close(device, &out, &result(&scores));
    let term = Term::new(Rows::of(&loaded_upstream), Gather::Destinations(route));
    device.combine(Combine::sum(sources, inputs, vec![term]), &mut out).unwrap();
    let backwards = reference::reversed(&attend(&scores));
    assert_close(
        device,
        &out,
        &reference::aggregate(&backwards, &upstream, [sources, inputs, each]),
    );

    let operands = Attended {
        edges: &edges,
        scores: &loaded_scores,
        scale: scale as f32,
        attention: &attention,
        values: Rows::of(&loaded_values),
    };
    device.edge_softmax_backward(operands, &loaded_upstream, &mut out).unwrap();
    assert_close(device, &out, &gradient(&scores, |scores| inner(&result(scores), &upstream)));
}

/// A product in which each head multiplies its own columns, and its weight's gradient.
pub fn product_per_head<D: Device>(
    device: &D,
    shape: Shape,
    heads: usize,
    averages: bool,
    seed: u64,
) {
    let (Shape { destinations: rows, inputs: each, outputs, .. }, random) =
        (shape, &mut Random::new(seed));
    let (edges, width) =
        (random.edges(rows, shape.sources), if averages { outputs } else { heads * outputs });
    let (x, scores) = (random.matrix(shape.sources, each), random.matrix(shape.sources, 2 * heads));
    let (weight, upstream) = (random.matrix(heads * outputs, each), random.matrix(rows, width));
    let messages =
        reference::attend(&reference::messages(&edges, Weighting::Attention), &scores, heads, 1.0);
    let result = |weight: &Matrix| {
        reference::aggregate(&messages, &linear(&x, weight), [rows, width, outputs])
    };

    let edges = device
        .load_edges(edges, &node_ids(device, shape.sources).0, Weighting::Attention, false)
        .unwrap();
    let [mut attention, mut kept, mut out, mut of_weight] =
        [(); 4].map(|()| used(device, heads * outputs, each));
    device
        .edge_softmax(&edges, Rows::of(&upload(device, &scores, 2 * heads)), 1.0, &mut attention)
        .unwrap();
    let [input, loaded] = [&x, &weight].map(|it| upload(device, it, each));
    let gather = Gather::Sources(Route { edges: &edges, attention: Some(&attention) });
    let term =
        Term { keep: Some(&mut kept), ..Term::new(Rows::of(&input), gather).times(&loaded, heads) };
    device.combine(Combine::sum(rows, width, vec![term]), &mut out).unwrap();
    assert_close(device, &out, &result(&weight));

    let request = WeightGradient { input: Rows::of(&kept), heads, out: &mut of_weight };
    device
        .combine_backward(&mut upload(device, &upstream, width), None, vec![request], None)
        .unwrap();
    assert_close(
        device,
        &of_weight,
        &gradient(&weight, |weight| inner(&result(weight), &upstream)),
    );
}

pub fn folded_attention<D: Device>(device: &D, [heads, each, inputs]: [usize; 3], seed: u64) {
    let random = &mut Random::new(seed);
    let [weight, earlier] = [(); 2].map(|()| random.matrix(heads * each, inputs));
    let ([a, b], upstream) =
        ([(); 2].map(|()| random.matrix(heads, each)), random.matrix(2 * heads, inputs));
    let loss = |weight: &Matrix, a: &Matrix, b: &Matrix| {
        inner(&reference::fold_attention(weight, [a, b]), &upstream)
    };

    let ([loaded, mut of_weight], vectors) = (
        [&weight, &earlier].map(|it| upload(device, it, inputs)),
        [&a, &b].map(|it| upload(device, it, each)),
    );
    let [mut out, mut of_a, mut of_b] = [(); 3].map(|()| used(device, heads, each));
    device.fold_attention(&loaded, [&vectors[0], &vectors[1]], &mut out).unwrap();
    assert_close(device, &out, &reference::fold_attention(&weight, [&a, &b]));
    let vectors = [(&vectors[0], &mut of_a), (&vectors[1], &mut of_b)];
    device
        .fold_attention_backward(
            &upload(device, &upstream, inputs),
            (&loaded, &mut of_weight),
            vectors,
        )
        .unwrap();
    assert_close(device, &of_weight, &sum(&earlier, &gradient(&weight, |it| loss(it, &a, &b))));
    assert_close(device, &of_a, &gradient(&a, |it| loss(&weight, it, &b)));
    assert_close(device, &of_b, &gradient(&b, |it| loss(&weight, &a, it)));
}

pub fn layer_norm<D: Device>(device: &D, rows: usize, width: usize, seed: u64) {
    let random = &mut Random::new(seed);
    let ([input, upstream], activation) =
        ([(); 2].map(|()| random.matrix(rows, width)), random.activation());
    let ([weight, bias], (ids, nodes)) =
        ([(); 2].map(|()| random.matrix(1, width)), node_ids(device, rows));
    let result = |input: &Matrix, weight: &Matrix, bias: &Matrix| {
        activation.apply(&ids, &reference::layer_norm(input, &weight[0], &bias[0]), width)
    };

    let [x, w, b, mut found] =
        [&input, &weight, &bias, &upstream].map(|it| upload(device, it, width));
    let [mut out, mut of_weight, mut of_bias] = [(); 3].map(|()| used(device, 1, width));
    let loaded = on_device(activation, &nodes);
    device.layer_norm(&x, [&w, &b], loaded, &mut out).unwrap();
    assert_close(device, &out, &result(&input, &weight, &bias));
    if activation.function.needs_input() {
        out = upload(device, &reference::layer_norm(&input, &weight[0], &bias[0]), width);
    }
    device
        .layer_norm_backward(&mut found, (loaded, &out), &x, &w, [&mut of_weight, &mut of_bias])
        .unwrap();
    assert_close(
        device,
        &found,
        &gradient(&input, |it| inner(&result(it, &weight, &bias), &upstream)),
    );
    assert_close(
        device,
        &of_weight,
        &gradient(&weight, |it| inner(&result(&input, it, &bias), &upstream)),
    );
    assert_close(
        device,
        &of_bias,
        &gradient(&bias, |it| inner(&result(&input, &weight, it), &upstream)),
    );
}

pub fn loss<D: Device>(device: &D, loss: Loss, [rows, width]: [usize; 2], spread: f64, seed: u64) {
    let random = &mut Random::new(seed);
    let [logits, weights] = [(); 2].map(|()| random.matrix(rows, width));
    let logits =
        matrix(rows, width, |row, column| f64::from((spread * logits[row][column]) as f32));
    let targets = matrix(rows, width, |row, column| match loss {
        Loss::Softmax => f64::from(column == row % width) * weights[row][column].abs(),
        Loss::Sigmoid => f64::from((row + column) % 5 > 0) * weights[row][column],
        _ if (row + column) % 5 == 0 => Loss::UNKNOWN.into(),
        Loss::Squared | Loss::Absolute => weights[row][column],
    });
    let [mut losses, mut found] = [(); 2].map(|()| used(device, rows, width));
    let [a, b] = [&logits, &targets].map(|it| upload(device, it, width));
    device.loss(loss, [&a, &b], 0.25, &mut losses, &mut found).unwrap();
    assert_close(device, &losses, &reference::losses(loss, &logits, &targets));
    let total = |logits: &Matrix| {
        0.25 * reference::losses(loss, logits, &targets).concat().iter().sum::<f64>()
    };
    assert_close(device, &found, &gradient(&logits, total));
}

pub fn adam<D: Device>(device: &D, [rows, width]: [usize; 2], is_sparse: bool, seed: u64) {
    let random = &mut Random::new(seed);
    let step = AdamStep {
        step_size: 0.1,
        correction: 0.3,
        epsilon: 1e-3,
        weight_decay: 0.05,
        shrink: 0.9,
        rates: [0.1, 0.01],
    };
    let mut chosen: Vec<u32> = (0..rows as u32).collect();
    if is_sparse {
        random.key().shuffle(&mut chosen);
        chosen.truncate(rows / 2);
    }
    let (gradient, mut state) =
        (random.matrix(chosen.len(), width), [(); 3].map(|()| random.matrix(rows, width)));
    state[2].iter_mut().flatten().for_each(|square| *square = square.abs());
    let mut buffers = state.each_ref().map(|it| upload(device, it, width));
    let index = is_sparse.then(|| device.load_index(chosen.clone()).unwrap());
    device
        .adam(step, &upload(device, &gradient, width), index.as_ref(), buffers.each_mut())
        .unwrap();

    for (&row, gradient) in chosen.iter().zip(&gradient) {
        for (column, &gradient) in gradient.iter().enumerate() {
            let updated = reference::adam(
                step,
                gradient,
                state.each_ref().map(|it| it[row as usize][column]),
            );
            state.iter_mut().zip(updated).for_each(|(it, value)| it[row as usize][column] = value);
        }
    }
    buffers.iter().zip(&state).for_each(|(found, expected)| assert_close(device, found, expected));
}
