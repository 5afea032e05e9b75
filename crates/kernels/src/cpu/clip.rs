//! Clipping gradients by their joint norm.

use rayon::prelude::*;

use super::Cpu;
use super::buffer::Buffer;
use super::math::dot;

const VALUES_PER_PIECE: usize = 16 << 10;
/// Added to the norm, as `torch.nn.utils.clip_grad_norm_` does.
const EPSILON: f64 = 1e-6;

pub(super) fn to_norm(cpu: &Cpu, gradients: Vec<&mut Buffer>, limit: f32) {
    let mut pieces = Vec::new();
    for gradient in gradients {
        pieces.extend(gradient.values_mut().chunks_mut(VALUES_PER_PIECE));
    }
    let mut squares = vec![0.0; pieces.len()];
    cpu.for_each(pieces.par_iter().zip(&mut squares), |_, (piece, square)| {
        *square = cpu.vectorized(
            #[inline(always)]
            || dot(piece, piece),
        );
    });

    let norm = squares.into_iter().map(f64::from).sum::<f64>().sqrt();
    let factor = (f64::from(limit) / (norm + EPSILON)) as f32;
    if factor < 1.0 {
        cpu.for_each(pieces.into_par_iter(), |_, piece| {
            piece.iter_mut().for_each(|value| *value *= factor);
        });
    }
}
