//! The losses of an edge against its negatives, each with its gradient.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::math::{exp_negative, sum_pairs};
use super::tasks::task_rows;
use super::{Cpu, expect};
use crate::{Counted, PairLoss, Ranked, Result};

/// The score of a negative that does not count. It has no loss and no gradient.
const LEFT_OUT: f32 = f32::MIN;

pub(super) fn compute(
    cpu: &Cpu,
    loss: PairLoss,
    scores: Ranked<'_, Cpu>,
    scale: f32,
    losses: &mut Buffer,
) -> Result {
    let Ranked { positives, negatives, per_edge, counted } = scores;
    let edges = positives.values().len();
    expect("pair_loss", "negatives for an edge", per_edge, per_edge.max(1))?;
    expect("pair_loss", "negatives", negatives.values().len(), edges * per_edge)?;
    expect("pair_loss", "bounds", counted.len(), edges * Counted::WORDS)?;
    let (counted, _) = counted.as_chunks::<{ Counted::WORDS }>();
    let step = task_rows(per_edge);
    let tasks = (positives.values_mut().par_chunks_mut(step))
        .zip(negatives.values_mut().par_chunks_mut(step * per_edge))
        .zip(losses.reshape(edges, 1)?.par_chunks_mut(step));
    cpu.for_each(tasks, |number, ((positives, negatives), losses)| {
        cpu.vectorized(
            #[inline(always)]
            || {
                for (at, negatives) in negatives.chunks_exact_mut(per_edge).enumerate() {
                    let share = leave_out(negatives, counted[number * step + at]);
                    let positive = &mut positives[at];
                    losses[at] = match loss {
                        PairLoss::Binary => binary(positive, negatives, share, scale),
                        PairLoss::Bpr => bpr(positive, negatives, share, scale),
                        PairLoss::Softmax => softmax(positive, negatives, scale),
                    };
                }
            },
        );
    });
    Ok(())
}

/// Marks the negatives that do not count, and returns the share of each of the others in their mean.
#[inline(always)]
fn leave_out(negatives: &mut [f32], [first, end, skipped @ ..]: [u32; Counted::WORDS]) -> f32 {
    negatives[..first as usize].fill(LEFT_OUT);
    negatives[end as usize..].fill(LEFT_OUT);
    let mut count = end - first;
    for place in skipped.into_iter().filter(|&place| place != Counted::NONE) {
        negatives[place as usize] = LEFT_OUT;
        count -= 1;
    }
    1.0 / count.max(1) as f32
}

/// Returns the sum of `softplus(score - bar)`, and replaces each score by `factor` times its slope.
#[inline(always)]
fn softplus(scores: &mut [f32], bar: f32, factor: f32) -> f32 {
    let mut total = 0.0;
    for score in scores {
        let miss = *score - bar;
        let small = exp_negative(-miss.abs());
        total += miss.max(0.0) + small.ln_1p();
        *score = factor * if miss > 0.0 { 1.0 } else { small } / (1.0 + small);
    }
    total
}

#[inline(always)]
fn binary(positive: &mut f32, negatives: &mut [f32], share: f32, scale: f32) -> f32 {
    *positive = -*positive;
    let of_positive = softplus(std::slice::from_mut(positive), 0.0, -0.5 * scale);
    let of_negatives = share * softplus(negatives, 0.0, 0.5 * scale * share);
    0.5 * (of_positive + of_negatives)
}

#[inline(always)]
fn bpr(positive: &mut f32, negatives: &mut [f32], share: f32, scale: f32) -> f32 {
    let loss = share * softplus(negatives, *positive, scale * share);
    *positive = -sum_pairs(negatives, negatives, |slope, _| slope);
    loss
}

#[inline(always)]
fn softmax(positive: &mut f32, negatives: &mut [f32], scale: f32) -> f32 {
    let largest = largest_of(negatives, *positive);
    for score in &mut *negatives {
        *score = exp_negative(*score - largest);
    }
    let of_negatives = sum_pairs(negatives, negatives, |power, _| power);
    let gap = largest - *positive;
    let total = of_negatives + exp_negative(-gap);
    let factor = scale / total;
    for power in negatives {
        *power *= factor;
    }
    *positive = -factor * of_negatives;
    total.ln() + gap
}

/// In sixteen interleaved lanes, since one running maximum cannot be vectorised.
#[inline(always)]
fn largest_of(values: &[f32], least: f32) -> f32 {
    let (blocks, rest) = values.as_chunks::<16>();
    let mut lanes = [least; 16];
    for block in blocks {
        for (lane, &value) in lanes.iter_mut().zip(block) {
            *lane = if value > *lane { value } else { *lane };
        }
    }
    lanes.iter().chain(rest).copied().fold(least, f32::max)
}
