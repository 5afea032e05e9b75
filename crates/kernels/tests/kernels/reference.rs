//! Each kernel as its definition reads: scalar, in `f64`, with a row per edge where that is plainer.

use graphmill_base::Key;
use graphmill_kernels::{AdamStep, Function, Loss, Weighting};
use graphmill_sample::Edges;

pub type Matrix = Vec<Vec<f64>>;

pub fn matrix(rows: usize, width: usize, value: impl Fn(usize, usize) -> f64) -> Matrix {
    (0..rows).map(|row| (0..width).map(|column| value(row, column)).collect()).collect()
}

pub fn transposed(values: &Matrix, width: usize) -> Matrix {
    matrix(width, values.len(), |row, column| values[column][row])
}

pub fn sum(a: &Matrix, b: &Matrix) -> Matrix {
    a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(|(a, b)| a + b).collect()).collect()
}

/// The sum of the products of all elements.
pub fn inner(a: &Matrix, b: &Matrix) -> f64 {
    a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| a * b).sum()
}

/// `input * weight^T`.
pub fn linear(input: &Matrix, weight: &Matrix) -> Matrix {
    let dot =
        |row: usize, out: usize| input[row].iter().zip(&weight[out]).map(|(a, b)| a * b).sum();
    matrix(input.len(), weight.len(), dot)
}

/// An edge, with a coefficient per head.
#[derive(Clone)]
pub struct Message {
    pub source: usize,
    pub destination: usize,
    pub weights: Vec<f64>,
}

/// The edges that a weighting sums over, where all nodes are distinct.
pub fn messages(edges: &Edges, weighting: Weighting) -> Vec<Message> {
    let mut messages = Vec::new();
    for destination in 0..edges.offsets.len() - 1 {
        let picks = edges.of(destination).len() as f64;
        let mut sources: Vec<_> = edges.of(destination).iter().map(|&it| it as usize).collect();
        if matches!(weighting, Weighting::Degree | Weighting::Attention) {
            sources.retain(|&source| source != destination);
            sources.push(destination);
        }
        let degrees = edges.degrees.as_ref().unwrap();
        let degree = |node: usize| 1.0 + f64::from(degrees.without_loops[node]);
        let weight = |source| match weighting {
            Weighting::Degree if source == destination => 1.0 / degree(source),
            Weighting::Degree => {
                f64::from(degrees.stored[destination])
                    / picks
                    / (degree(source) * degree(destination)).sqrt()
            }
            Weighting::Sum => f64::from(degrees.stored[destination]) / picks,
            _ => 1.0 / picks,
        };
        messages.extend(sources.into_iter().map(|source| Message {
            source,
            destination,
            weights: vec![weight(source)],
        }));
    }
    messages
}

pub fn reversed(messages: &[Message]) -> Vec<Message> {
    messages
        .iter()
        .map(|it| Message { source: it.destination, destination: it.source, ..it.clone() })
        .collect()
}

/// Each head sums `each` columns. A row that is only `each` wide is shared by all heads.
pub fn aggregate(messages: &[Message], input: &Matrix, [rows, width, each]: [usize; 3]) -> Matrix {
    let mut out = vec![vec![0.0; width]; rows];
    for Message { source, destination, weights } in messages {
        for (head, weight) in weights.iter().enumerate() {
            for column in head * each..(head + 1) * each {
                out[*destination][column % width] +=
                    weight * input[*source][column % input[*source].len()];
            }
        }
    }
    out
}

/// `messages` with the softmax of their scores as coefficients.
pub fn attend(messages: &[Message], scores: &Matrix, heads: usize, scale: f64) -> Vec<Message> {
    let power = |it: &Message, head: usize| {
        let logit = scores[it.source][head] + scores[it.destination][heads + head];
        logit.max(0.2 * logit).exp()
    };
    let mut totals = matrix(scores.len(), heads, |_, _| 0.0);
    for (it, head) in messages.iter().flat_map(|it| (0..heads).map(move |head| (it, head))) {
        totals[it.destination][head] += power(it, head);
    }
    let weights = |it: &Message| {
        (0..heads).map(|head| scale * power(it, head) / totals[it.destination][head]).collect()
    };
    messages.iter().map(|it| Message { weights: weights(it), ..it.clone() }).collect()
}

pub fn fold_attention(weight: &Matrix, vectors: [&Matrix; 2]) -> Matrix {
    let (heads, each) = (vectors[0].len(), vectors[0][0].len());
    matrix(2 * heads, weight[0].len(), |row, column| {
        let head = row % heads;
        (0..each).map(|at| vectors[row / heads][head][at] * weight[head * each + at][column]).sum()
    })
}

/// For each of `rows` destinations, the largest value of each column among its sources.
pub fn maxima(messages: &[Message], input: &Matrix, rows: usize, width: usize) -> Matrix {
    let mut largest = matrix(rows, width, |_, _| f64::NEG_INFINITY);
    for Message { source, destination, .. } in messages {
        for (largest, value) in largest[*destination].iter_mut().zip(&input[*source]) {
            *largest = largest.max(*value);
        }
    }
    matrix(rows, width, |row, column| {
        Some(largest[row][column]).filter(|it| it.is_finite()).unwrap_or(0.0)
    })
}

fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()
}

/// By its power series, whose terms all have one sign.
fn normal_below(x: f64) -> f64 {
    let x = x.clamp(-8.0, 8.0);
    let mut term = x;
    let mut sum = 0.0_f64;
    let mut divisor = 1.0;
    while term.abs() > 1e-17 * sum.abs() {
        sum += term;
        divisor += 2.0;
        term *= x * x / divisor;
    }
    0.5 + normal_density(x) * sum
}

#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub function: Function,
    pub dropout: f32,
    pub key: Key,
}

impl Activation {
    /// The result and its slope for one element of `node`'s row.
    pub fn at(self, node: u32, column: usize, input: f64) -> (f64, f64) {
        let drawn = f64::from(self.key.with(node.into()).column(column as u32)) / 2_f64.powi(32);
        let mask = if drawn >= f64::from(self.dropout) {
            1.0 / (1.0 - f64::from(self.dropout))
        } else {
            0.0
        };
        match self.function {
            Function::Identity => (mask * input, mask),
            Function::Gelu => {
                let below = normal_below(input);
                (mask * input * below, mask * (below + input * normal_density(input)))
            }
            _ if input > 0.0 => (mask * input, mask),
            Function::LeakyRelu => (mask * 0.01 * input, mask * 0.01),
            Function::Relu => (0.0, 0.0),
            Function::Elu => (mask * input.exp_m1(), mask * input.exp()),
        }
    }

    pub fn apply(self, nodes: &[u32], input: &Matrix, width: usize) -> Matrix {
        matrix(input.len(), width, |row, column| self.at(nodes[row], column, input[row][column]).0)
    }
}

pub fn layer_norm(input: &Matrix, weight: &[f64], bias: &[f64]) -> Matrix {
    let normalize = |row: &Vec<f64>| {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        let variance = row.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / row.len() as f64;
        (0..row.len())
            .map(|at| (row[at] - mean) / (variance + 1e-5).sqrt() * weight[at] + bias[at])
            .collect()
    };
    input.iter().map(normalize).collect()
}

/// Each row's loss, as a column.
pub fn losses(loss: Loss, logits: &Matrix, targets: &Matrix) -> Matrix {
    matrix(logits.len(), 1, |row, _| {
        let total: f64 = logits[row].iter().map(|logit| logit.exp()).sum();
        let term = |(logit, target): (&f64, &f64)| match loss {
            Loss::Softmax => -target * (logit.exp() / total).ln(),
            Loss::Sigmoid => target.abs() * (-logit * target.signum()).exp().ln_1p(),
            _ if *target == f64::from(Loss::UNKNOWN) => 0.0,
            Loss::Squared => (logit - target).powi(2),
            Loss::Absolute => (logit - target).abs(),
        };
        logits[row].iter().zip(&targets[row]).map(term).sum()
    })
}

pub fn adam(step: AdamStep, gradient: f64, [value, mean, square]: [f64; 3]) -> [f64; 3] {
    let [step_size, correction, epsilon, decay, first, second] = [
        step.step_size,
        step.correction,
        step.epsilon,
        step.weight_decay,
        step.rates[0],
        step.rates[1],
    ]
    .map(f64::from);
    let gradient = gradient + decay * value;
    let mean = (1.0 - first) * mean + first * gradient;
    let square = (1.0 - second) * square + second * gradient * gradient;
    [
        f64::from(step.shrink) * value - step_size * mean / (square.sqrt() / correction + epsilon),
        mean,
        square,
    ]
}

/// The gradient of `function` at `at`, by central differences.
pub fn gradient(at: &Matrix, function: impl Fn(&Matrix) -> f64) -> Matrix {
    const STEP: f64 = 1e-7;
    matrix(at.len(), at.first().map_or(0, Vec::len), |row, column| {
        let moved = |by: f64| {
            let mut moved = at.clone();
            moved[row][column] += by;
            function(&moved)
        };
        (moved(STEP) - moved(-STEP)) / (2.0 * STEP)
    })
}
