//! The losses, each with its gradient.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::math::{exp_negative, sum_pairs};
use super::tasks::task_rows;
use super::{Cpu, expect};
use crate::{Loss, Result};

pub(super) fn compute(
    cpu: &Cpu,
    loss: Loss,
    [logits, targets]: [&Buffer; 2],
    scale: f32,
    losses: &mut Buffer,
    gradient: &mut Buffer,
) -> Result {
    let (rows, width, step) = (logits.rows(), logits.width(), task_rows(logits.width()));
    expect("loss", "targets", targets.values().len(), rows * width)?;
    let gradients = gradient.reshape(rows, width)?.par_chunks_mut(step * width);
    cpu.for_each(
        gradients.zip(losses.reshape(rows, 1)?.par_chunks_mut(step)),
        |number, (tile, losses)| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for ((row, gradient), out) in
                        (number * step..).zip(tile.chunks_exact_mut(width)).zip(losses)
                    {
                        let outputs = logits.row(row);
                        let targets = targets.row(row);
                        *out = match loss {
                            Loss::Softmax => softmax(outputs, targets, scale, gradient),
                            Loss::Sigmoid => sigmoid(outputs, targets, scale, gradient),
                            Loss::Squared => squared(outputs, targets, scale, gradient),
                            Loss::Absolute => absolute(outputs, targets, scale, gradient),
                        };
                    }
                },
            );
        },
    );
    Ok(())
}

#[inline(always)]
fn softmax(logits: &[f32], targets: &[f32], scale: f32, gradient: &mut [f32]) -> f32 {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for (power, logit) in gradient.iter_mut().zip(logits) {
        *power = exp_negative(logit - largest);
    }
    let total = sum_pairs(gradient, gradient, |power, _| power);
    let weight = sum_pairs(targets, targets, |target, _| target);
    for (power, target) in gradient.iter_mut().zip(targets) {
        *power = scale * (*power * (weight / total) - target);
    }
    weight * total.ln() + sum_pairs(targets, logits, |target, logit| target * (largest - logit))
}

#[inline(always)]
fn sigmoid(logits: &[f32], targets: &[f32], scale: f32, gradient: &mut [f32]) -> f32 {
    let mut loss = 0.0;
    for ((gradient, logit), target) in gradient.iter_mut().zip(logits).zip(targets) {
        // Positive where the logit is on the wrong side.
        let miss = -logit * target.signum();
        let small = exp_negative(-miss.abs());
        loss += target.abs() * (miss.max(0.0) + small.ln_1p());
        *gradient = -scale * target * if miss > 0.0 { 1.0 } else { small } / (1.0 + small);
    }
    loss
}

#[inline(always)]
fn difference(output: f32, target: f32) -> f32 {
    if target == Loss::UNKNOWN { 0.0 } else { output - target }
}

#[inline(always)]
fn squared(outputs: &[f32], targets: &[f32], scale: f32, gradient: &mut [f32]) -> f32 {
    let mut loss = 0.0;
    for ((gradient, &output), &target) in gradient.iter_mut().zip(outputs).zip(targets) {
        let miss = difference(output, target);
        loss += miss * miss;
        *gradient = 2.0 * scale * miss;
    }
    loss
}

#[inline(always)]
fn absolute(outputs: &[f32], targets: &[f32], scale: f32, gradient: &mut [f32]) -> f32 {
    let mut loss = 0.0;
    for ((gradient, &output), &target) in gradient.iter_mut().zip(outputs).zip(targets) {
        let miss = difference(output, target);
        loss += miss.abs();
        *gradient = if miss == 0.0 { 0.0 } else { scale.copysign(miss) };
    }
    loss
}
