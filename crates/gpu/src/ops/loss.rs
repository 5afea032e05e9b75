//! The losses, each with its gradient, a subgroup per row.

use cubecl::prelude::*;
use graphmill_kernels::{Loss, Result};

use crate::error::expect;
use crate::matrix::Matrix;
use crate::parallel::{lane, lane_count, plane, plane_count};
use crate::runtime::{Gpu, operand};

operand! {
    /// What a loss compares.
    struct Batch, BatchOf {
        logits: Array<f32>,
        targets: Array<f32>,
        rows: usize,
        width: usize,
        scale: f32,
        /// [`Loss::UNKNOWN`], which as a literal in a kernel's source might be rounded.
        unknown: f32,
    }
}

#[cube]
fn softmax_loss(batch: &Batch, losses: &mut Array<f32>, gradient: &mut Array<f32>) {
    for row in range_stepped(plane(), batch.rows, plane_count()) {
        let first = row * batch.width + lane();
        let end = (row + 1) * batch.width;
        let mut my_largest = batch.logits[row * batch.width];
        for at in range_stepped(first, end, lane_count()) {
            my_largest = f32::max(my_largest, batch.logits[at]);
        }
        let largest = plane_max(my_largest);
        let mut my_total = 0.0f32;
        let mut my_weight = 0.0f32;
        let mut my_gap = 0.0f32;
        for at in range_stepped(first, end, lane_count()) {
            my_total += f32::exp(batch.logits[at] - largest);
            my_weight += batch.targets[at];
            my_gap += batch.targets[at] * (largest - batch.logits[at]);
        }
        let total = plane_sum(my_total);
        let weight = plane_sum(my_weight);
        let gap = plane_sum(my_gap);
        for at in range_stepped(first, end, lane_count()) {
            let power = f32::exp(batch.logits[at] - largest);
            gradient[at] = batch.scale * (power * (weight / total) - batch.targets[at]);
        }
        if lane() == 0 {
            losses[row] = weight * f32::ln(total) + gap;
        }
    }
}

#[cube]
fn sigmoid_loss(batch: &Batch, losses: &mut Array<f32>, gradient: &mut Array<f32>) {
    for row in range_stepped(plane(), batch.rows, plane_count()) {
        let mut my_loss = 0.0f32;
        for at in range_stepped(row * batch.width + lane(), (row + 1) * batch.width, lane_count()) {
            let target = batch.targets[at];
            // Positive where the logit is on the wrong side.
            let miss = select(target < 0.0, batch.logits[at], -batch.logits[at]);
            let small = f32::exp(-f32::abs(miss));
            my_loss += f32::abs(target) * (f32::max(miss, 0.0f32) + f32::log1p(small));
            gradient[at] =
                -batch.scale * target * select(miss > 0.0, 1.0f32, small) / (1.0 + small);
        }
        let loss = plane_sum(my_loss);
        if lane() == 0 {
            losses[row] = loss;
        }
    }
}

#[cube]
impl Batch {
    fn difference(&self, at: usize) -> f32 {
        let target = self.targets[at];
        select(target == self.unknown, 0.0f32, self.logits[at] - target)
    }
}

#[cube]
fn squared_loss(batch: &Batch, losses: &mut Array<f32>, gradient: &mut Array<f32>) {
    for row in range_stepped(plane(), batch.rows, plane_count()) {
        let mut my_loss = 0.0f32;
        for at in range_stepped(row * batch.width + lane(), (row + 1) * batch.width, lane_count()) {
            let miss = batch.difference(at);
            my_loss += miss * miss;
            gradient[at] = 2.0 * batch.scale * miss;
        }
        let loss = plane_sum(my_loss);
        if lane() == 0 {
            losses[row] = loss;
        }
    }
}

#[cube]
fn absolute_loss(batch: &Batch, losses: &mut Array<f32>, gradient: &mut Array<f32>) {
    for row in range_stepped(plane(), batch.rows, plane_count()) {
        let mut my_loss = 0.0f32;
        for at in range_stepped(row * batch.width + lane(), (row + 1) * batch.width, lane_count()) {
            let miss = batch.difference(at);
            my_loss += f32::abs(miss);
            let slope = select(miss < 0.0, -batch.scale, batch.scale);
            gradient[at] = select(miss == 0.0, 0.0f32, slope);
        }
        let loss = plane_sum(my_loss);
        if lane() == 0 {
            losses[row] = loss;
        }
    }
}

pub fn compute(
    gpu: &Gpu,
    loss: Loss,
    [logits, targets]: [&Matrix; 2],
    scale: f32,
    losses: &mut Matrix,
    gradient: &mut Matrix,
) -> Result {
    let (rows, width) = (logits.rows(), logits.width());
    expect("loss", "targets", targets.rows() * targets.width(), rows * width)?;
    let (logits, targets) = (gpu.whole(logits)?.read(), gpu.whole(targets)?.read());
    let arguments = (
        BatchOf { logits, targets, rows, width, scale, unknown: Loss::UNKNOWN },
        gpu.reshape(losses, rows, 1)?.write(),
        gpu.reshape(gradient, rows, width)?.write(),
    );
    match loss {
        Loss::Softmax => gpu.launch(softmax_loss::expand, gpu.planes(rows), arguments),
        Loss::Sigmoid => gpu.launch(sigmoid_loss::expand, gpu.planes(rows), arguments),
        Loss::Squared => gpu.launch(squared_loss::expand, gpu.planes(rows), arguments),
        Loss::Absolute => gpu.launch(absolute_loss::expand, gpu.planes(rows), arguments),
    }
    Ok(())
}
