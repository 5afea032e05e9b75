//! The operations of models of links against their definitions, on any device.

use graphmill_kernels::{
    Combine, Counted, Device, Gather, Multiplication, PairLoss, Ranked, Route, Rows, Term,
    Weighting,
};

use crate::cases::{Random, assert_close, node_ids, upload, used};
use crate::on_each_device;
use crate::reference::{Matrix, gradient, matrix};

fn check_product<D: Device>(device: &D, how: Multiplication, rows: usize, width: usize) {
    let random = &mut Random::new(width as u64);
    let [left, right] = [(); 2].map(|()| random.matrix(rows, width));
    let half = width / 2;
    let sign = if how == Multiplication::Conjugate { -1.0 } else { 1.0 };
    let expected = matrix(rows, width, |row, column| {
        if how == Multiplication::Real {
            return left[row][column] * right[row][column];
        }
        let [a, b] = [0, half].map(|part| left[row][part + column % half]);
        let [c, d] = [0, half].map(|part| right[row][part + column % half]);
        if column < half { a * c - b * sign * d } else { a * sign * d + b * c }
    });
    let factors = [&left, &right].map(|it| upload(device, it, width));
    let mut out = used(device, 3, 5);
    device.multiply_values(how, factors.each_ref(), &mut out).unwrap();
    assert_close(device, &out, &expected);
}

#[test]
fn values_are_multiplied_as_real_or_complex_numbers() {
    for how in [Multiplication::Real, Multiplication::Complex, Multiplication::Conjugate] {
        for (rows, width) in [(0, 4), (1, 2), (300, 66)] {
            on_each_device(|device| check_product(device, how, rows, width));
        }
    }
}

/// The loss of an edge whose score comes first in `scores`.
fn loss_of(loss: PairLoss, scores: &[f64], counted: Counted) -> f64 {
    let softplus = |value: f64| value.max(0.0) + (-value.abs()).exp().ln_1p();
    let places = (counted.first..counted.end).filter(|place| !counted.skipped.contains(place));
    let negatives: Vec<_> = places.map(|place| scores[1 + place as usize]).collect();
    let mean_over = |bar: f64| {
        negatives.iter().map(|it| softplus(it - bar)).sum::<f64>() / negatives.len().max(1) as f64
    };
    match loss {
        PairLoss::Binary => (softplus(-scores[0]) + mean_over(0.0)) / 2.0,
        PairLoss::Bpr => mean_over(scores[0]),
        PairLoss::Softmax => negatives.iter().map(|it| (it - scores[0]).exp()).sum::<f64>().ln_1p(),
    }
}

fn check_loss<D: Device>(device: &D, loss: PairLoss, [edges, each]: [usize; 2], spread: f64) {
    const SCALE: f64 = 0.5;
    let drawn = Random::new(each as u64).matrix(edges, 1 + each);
    let scores = matrix(edges, 1 + each, |row, column| spread * drawn[row][column]);
    let all = Counted { first: 0, end: each as u32, skipped: [Counted::NONE; 2] };
    let counted_of = |edge: usize| match edge % 4 {
        // With one negative, none is left.
        1 => Counted { skipped: [0, Counted::NONE], ..all },
        2 if each > 8 => Counted { first: 2, end: all.end - 1, skipped: [5, 3] },
        _ => all,
    };
    let losses_of = |scores: &Matrix| {
        matrix(edges, 1, |edge, _| loss_of(loss, &scores[edge], counted_of(edge)))
    };
    let slopes = gradient(&scores, |scores| SCALE * losses_of(scores).concat().iter().sum::<f64>());
    let positives_of = |all: &Matrix| matrix(edges, 1, |edge, _| all[edge][0]);
    let negatives_of = |all: &Matrix| matrix(edges, each, |edge, place| all[edge][1 + place]);

    let mut positives = upload(device, &positives_of(&scores), 1);
    let mut negatives = upload(device, &negatives_of(&scores), each);
    let counted = (0..edges).flat_map(|edge| counted_of(edge).to_words()).collect();
    let counted = &device.load_index(counted).unwrap();
    let ranked =
        Ranked { positives: &mut positives, negatives: &mut negatives, per_edge: each, counted };
    let mut losses = used(device, 9, 1);
    device.pair_loss(loss, ranked, SCALE as f32, &mut losses).unwrap();
    assert_close(device, &losses, &losses_of(&scores));
    assert_close(device, &positives, &positives_of(&slopes));
    assert_close(device, &negatives, &negatives_of(&slopes));
}

#[test]
fn each_loss_of_pairs_and_its_gradient_leave_out_what_does_not_count() {
    for loss in [PairLoss::Binary, PairLoss::Bpr, PairLoss::Softmax] {
        for (shape, spread) in [([0, 3], 1.0), ([5, 1], 1.0), ([6, 37], 1.0), ([6, 37], 80.0)] {
            on_each_device(|device| check_loss(device, loss, shape, spread));
        }
    }
}

#[test]
fn symmetric_weights_divide_by_both_degrees_and_make_up_for_what_was_not_picked() {
    on_each_device(|device| {
        let random = &mut Random::new(3);
        let edges = random.edges(20, 7);
        let input = random.matrix(7, 5);
        let degrees = edges.degrees.clone().unwrap();
        let expected = matrix(20, 5, |row, column| {
            let picks = edges.of(row);
            let term = |&source: &u32| {
                let of_source = f64::from(degrees.without_loops[source as usize].max(1));
                let weight =
                    (f64::from(degrees.stored[row]) / of_source).sqrt() / picks.len() as f64;
                weight * input[source as usize][column]
            };
            picks.iter().map(term).sum()
        });

        let (ids, _) = node_ids(device, 7);
        let edges = &device.load_edges(edges, &ids, Weighting::Symmetric, false).unwrap();
        let input = upload(device, &input, 5);
        let term = Term::new(Rows::of(&input), Gather::Sources(Route { edges, attention: None }));
        let mut out = Default::default();
        device.combine(Combine::sum(20, 5, vec![term]), &mut out).unwrap();
        assert_close(device, &out, &expected);
    });
}
