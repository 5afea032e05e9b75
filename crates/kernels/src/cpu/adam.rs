//! Adam's update, for whole parameters and for chosen rows of an embedding table.

use rayon::prelude::*;

use super::buffer::Buffer;
use super::tasks::task_rows;
use super::{Cpu, expect};
use crate::{AdamState, AdamStep, Result};

/// Weight decay drives unused weights towards zero for ever. They are cut off here, before they
/// become subnormal and slow every product that touches them.
const NEGLIGIBLE: f32 = 1e-30;
const SPARSE_TASKS: usize = 256;
/// Parameters that are too small to be split among threads are shared out whole, this many at least.
const SMALL_PARAMETERS_PER_TASK: usize = 16;

/// Updates all rows of each of `parameters`.
pub(super) fn update_all(cpu: &Cpu, step: AdamStep, parameters: Vec<AdamState<'_, Cpu>>) -> Result {
    let is_small = |it: &AdamState<'_, Cpu>| it.gradient.rows() <= task_rows(it.gradient.width());
    let (small, large): (Vec<_>, Vec<_>) = parameters.into_iter().partition(is_small);
    for AdamState { gradient, parameter_and_moments } in large {
        update(cpu, step, gradient, None, parameter_and_moments)?;
    }
    cpu.in_parallel(|tasks| {
        let small = small.into_par_iter().with_min_len(SMALL_PARAMETERS_PER_TASK);
        small.try_for_each(|AdamState { gradient, parameter_and_moments }| {
            let [values, means, squares] = parameter_and_moments;
            expect("adam", "gradient rows", gradient.rows(), values.rows())?;
            expect("adam", "gradient columns", gradient.width(), values.width())?;
            let [values, means, squares] = [values, means, squares].map(Buffer::values_mut);
            tasks.run(|| {
                cpu.vectorized(
                    #[inline(always)]
                    || apply(step, gradient.values(), values, means, squares),
                );
            });
            Ok(())
        })
    })
}

pub(super) fn update(
    cpu: &Cpu,
    step: AdamStep,
    gradient: &Buffer,
    rows: Option<&Vec<u32>>,
    state: [&mut Buffer; 3],
) -> Result {
    let (table_rows, width) = (state[0].rows(), state[0].width());
    expect("adam", "gradient rows", gradient.rows(), rows.map_or(table_rows, Vec::len))?;
    expect("adam", "gradient columns", gradient.width(), width)?;
    // Sorted by table row, so that each task finds the updates of its own part of the table.
    let updates = rows.map(|rows| {
        let mut updates: Vec<(u32, u32)> = rows.iter().copied().zip(0..).collect();
        updates.par_sort_unstable();
        updates
    });
    let part = task_rows(width).max(table_rows / SPARSE_TASKS);
    let [values, means, squares] =
        state.map(|buffer| buffer.values_mut().par_chunks_mut(part * width));
    cpu.for_each(values.zip(means).zip(squares), |number, ((values, means), squares)| {
        let own = number * part..number * part + values.len() / width;
        cpu.vectorized(
            #[inline(always)]
            || {
                let Some(updates) = &updates else {
                    return apply(step, gradient.span(own), values, means, squares);
                };
                let first = updates.partition_point(|&(row, _)| (row as usize) < own.start);
                for &(row, at) in
                    updates[first..].iter().take_while(|(row, _)| (*row as usize) < own.end)
                {
                    let start = (row as usize - own.start) * width;
                    apply(
                        step,
                        gradient.row(at as usize),
                        &mut values[start..],
                        &mut means[start..],
                        &mut squares[start..],
                    );
                }
            },
        );
    });
    Ok(())
}

#[inline(always)]
fn apply(
    step: AdamStep,
    gradient: &[f32],
    values: &mut [f32],
    means: &mut [f32],
    squares: &mut [f32],
) {
    let flush = |value: f32| if value.abs() < NEGLIGIBLE { 0.0 } else { value };
    for (((gradient, value), mean), square) in gradient.iter().zip(values).zip(means).zip(squares) {
        let gradient = gradient + step.weight_decay * *value;
        *mean = flush(*mean + step.rates[0] * (gradient - *mean));
        *square = flush(*square + step.rates[1] * (gradient * gradient - *square));
        *value = flush(
            step.shrink * *value
                - step.step_size * *mean / (square.sqrt() / step.correction + step.epsilon),
        );
    }
}
