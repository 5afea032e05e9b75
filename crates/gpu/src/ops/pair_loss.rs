//! The losses of an edge against its negatives, each with its gradient, a subgroup per edge.

use cubecl::prelude::*;
use graphmill_kernels::{Counted, PairLoss, Ranked, Result};

use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{lane, lane_count, plane, plane_count};
use crate::runtime::{Gpu, operand};

const WORDS: usize = Counted::WORDS;

operand! {
    /// The negatives of each edge.
    struct Negatives, NegativesOf {
        counted: Array<u32>,
        edges: usize,
        per_edge: usize,
        scale: f32,
    }
}

#[cube]
impl Negatives {
    fn counts(&self, edge: usize, place: usize) -> bool {
        let at = edge * WORDS;
        let place = place as u32;
        let is_in_range = place >= self.counted[at] && place < self.counted[at + 1];
        is_in_range && place != self.counted[at + 2] && place != self.counted[at + 3]
    }

    /// That of each one that counts, in their mean.
    fn share(&self, edge: usize) -> f32 {
        let at = edge * WORDS;
        let end = self.counted[at + 1];
        let skipped =
            u32::cast_from(self.counted[at + 2] < end) + u32::cast_from(self.counted[at + 3] < end);
        1.0 / f32::max(f32::cast_from(end - self.counted[at] - skipped), 1.0f32)
    }
}

#[cube]
fn softplus(value: f32) -> f32 {
    f32::max(value, 0.0f32) + f32::log1p(f32::exp(-f32::abs(value)))
}

#[cube]
fn sigmoid(value: f32) -> f32 {
    let small = f32::exp(-f32::abs(value));
    select(value > 0.0, 1.0f32, small) / (1.0 + small)
}

/// The binary loss compares each score with zero, and BPR each negative with its positive.
#[cube]
fn softplus_pair_loss(
    of: &Negatives,
    is_binary: u32,
    positives: &mut Array<f32>,
    negatives: &mut Array<f32>,
    losses: &mut Array<f32>,
) {
    for edge in range_stepped(plane(), of.edges, plane_count()) {
        let positive = positives[edge];
        let bar = select(is_binary != 0, 0.0f32, positive);
        let share = select(is_binary != 0, 0.5f32, 1.0f32) * of.share(edge);
        let mut my_loss = 0.0f32;
        let mut my_slope = 0.0f32;
        for place in range_stepped(lane(), of.per_edge, lane_count()) {
            let at = edge * of.per_edge + place;
            let mut slope = 0.0f32;
            if of.counts(edge, place) {
                my_loss += share * softplus(negatives[at] - bar);
                slope = share * sigmoid(negatives[at] - bar);
            }
            my_slope += slope;
            negatives[at] = of.scale * slope;
        }
        let loss = plane_sum(my_loss);
        let slope = plane_sum(my_slope);
        if lane() == 0 {
            losses[edge] = loss + select(is_binary != 0, 0.5 * softplus(-positive), 0.0f32);
            positives[edge] = -of.scale * select(is_binary != 0, 0.5 * sigmoid(-positive), slope);
        }
    }
}

#[cube]
fn softmax_pair_loss(
    of: &Negatives,
    positives: &mut Array<f32>,
    negatives: &mut Array<f32>,
    losses: &mut Array<f32>,
) {
    for edge in range_stepped(plane(), of.edges, plane_count()) {
        let positive = positives[edge];
        let first = edge * of.per_edge;
        let mut my_largest = positive;
        for place in range_stepped(lane(), of.per_edge, lane_count()) {
            if of.counts(edge, place) {
                my_largest = f32::max(my_largest, negatives[first + place]);
            }
        }
        let largest = plane_max(my_largest);
        let mut my_total = 0.0f32;
        for place in range_stepped(lane(), of.per_edge, lane_count()) {
            let mut power = 0.0f32;
            if of.counts(edge, place) {
                power = f32::exp(negatives[first + place] - largest);
            }
            my_total += power;
            negatives[first + place] = power;
        }
        let of_negatives = plane_sum(my_total);
        let total = of_negatives + f32::exp(positive - largest);
        for place in range_stepped(lane(), of.per_edge, lane_count()) {
            negatives[first + place] *= of.scale / total;
        }
        if lane() == 0 {
            losses[edge] = f32::ln(total) + (largest - positive);
            positives[edge] = -of.scale * of_negatives / total;
        }
    }
}

pub fn compute(
    gpu: &Gpu,
    loss: PairLoss,
    scores: Ranked<'_, Gpu>,
    scale: f32,
    losses: &mut Matrix,
) -> Result {
    let Ranked { positives, negatives, per_edge, counted } = scores;
    let edges = positives.rows() * positives.width();
    expect("pair_loss", "negatives for an edge", per_edge, per_edge.max(1))?;
    expect("pair_loss", "negatives", negatives.rows() * negatives.width(), edges * per_edge)?;
    expect("pair_loss", "bounds", counted.words.len(), edges * WORDS)?;
    let of = NegativesOf { counted: counted.words.read(), edges, per_edge, scale };
    let positives = gpu.whole(positives)?.write();
    let negatives = gpu.whole(negatives)?.write();
    let losses = gpu.reshape(losses, edges, 1)?.write();
    if loss == PairLoss::Softmax {
        gpu.launch(
            softmax_pair_loss::expand,
            gpu.planes(edges),
            (of, positives, negatives, losses),
        );
    } else {
        let is_binary = u32::from(loss == PairLoss::Binary);
        let arguments = (of, is_binary, positives, negatives, losses);
        gpu.launch(softplus_pair_loss::expand, gpu.planes(edges), arguments);
    }
    Ok(())
}
