//! Products in bf16. Two values that follow each other in the inner index are rounded and put in
//! the place of one `f32`, so the dense kernel runs as it is, over half the depth.

use std::cell::Cell;

use pulp::Simd;

use super::Operands;
use super::dense::{self, Step};
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::buffer::Buffer;
use crate::cpu::matrix::{Tile, View};
use crate::cpu::vectors::mul_add;

const HIGH_HALF: u32 = 0xffff_0000;

/// To the nearest, and to even on a tie. NaN stays NaN.
#[inline(always)]
fn rounded(value: f32) -> u32 {
    let bits = value.to_bits();
    let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { bits | 1 << 22 } else { nearest }) & HIGH_HALF
}

#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    f32::from_bits(rounded(second) | rounded(first) >> 16)
}

/// Calls `work` with `matrix`, its columns paired. An odd one out is paired with zero.
pub(super) fn with_pairs(cpu: &Cpu, matrix: View<'_>, work: impl FnOnce(View<'_>)) -> Result {
    thread_local!(static PAIRS: Cell<Buffer> = Cell::default());
    let (mut buffer, pairs) = (PAIRS.take(), matrix.columns.div_ceil(2));
    if matrix.is_transposed {
        let mut tile = Tile::new(&mut buffer, pairs, matrix.rows)?;
        let mut lines = matrix.transposed().lines();
        cpu.vectorized(
            #[inline(always)]
            || {
                for out in tile.rows() {
                    let firsts = out.iter_mut().zip(lines.next().unwrap_or_default());
                    match lines.next() {
                        Some(line) => {
                            firsts.zip(line).for_each(|((out, &a), &b)| *out = pair(a, b))
                        }
                        None => firsts.for_each(|(out, &a)| *out = pair(a, 0.0)),
                    }
                }
            },
        );
        work(tile.view().transposed());
    } else {
        let mut tile = Tile::new(&mut buffer, matrix.rows, pairs)?;
        cpu.vectorized(
            #[inline(always)]
            || {
                for (out, line) in tile.rows().zip(matrix.lines()) {
                    let (whole, odd) = line.as_chunks();
                    out.iter_mut().zip(whole).for_each(|(out, &[a, b])| *out = pair(a, b));
                    odd.iter().for_each(|&last| out[whole.len()] = pair(last, 0.0));
                }
            },
        );
        work(tile.view());
    }
    PAIRS.set(buffer);
    Ok(())
}

/// What the instruction does, for a processor that lacks it.
#[derive(Clone, Copy)]
struct Emulated;

impl Step for Emulated {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        let [left, right] = [simd.transmute_u32s_f32s(left), simd.transmute_u32s_f32s(right)];
        let (mask, sixteen) = (simd.splat_u32s(HIGH_HALF), simd.splat_u32s(16));
        let seconds = [simd.and_u32s(left, mask), simd.and_u32s(right, mask)];
        let firsts =
            [simd.wrapping_dyn_shl_u32s(left, sixteen), simd.wrapping_dyn_shl_u32s(right, sixteen)];
        let mut sum = sum;
        for [left, right] in [seconds, firsts] {
            sum =
                mul_add(simd, simd.transmute_f32s_u32s(left), simd.transmute_f32s_u32s(right), sum);
        }
        sum
    }
}

/// The dense product of two factors whose values are paired.
pub(super) fn multiply(cpu: &Cpu, operands: Operands<'_>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(instruction) = avx512::Instruction::of(cpu) {
        return instruction.multiply(operands);
    }
    cpu.run(dense::Product(operands, Emulated));
}

impl Cpu {
    /// Whether products in bf16 have an instruction of their own here.
    pub fn has_bf16_instruction(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return avx512::Instruction::of(self).is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx512 {
    use std::arch::x86_64::_mm512_dpbf16_ps;
    use std::mem::transmute_copy;

    use pulp::x86::V4;
    use pulp::{Arch, Simd, WithSimd};

    use super::{Cpu, Operands, Step, dense};

    /// Proof that the processor has AVX-512 with its extension for bf16.
    #[derive(Clone, Copy)]
    pub struct Instruction(V4);

    impl Instruction {
        pub fn of(cpu: &Cpu) -> Option<Self> {
            let Arch::V4(simd) = cpu.arch else { return None };
            is_x86_feature_detected!("avx512bf16").then_some(Self(simd))
        }

        pub fn multiply(self, operands: Operands<'_>) {
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
            fn compiled(instruction: Instruction, operands: Operands<'_>) {
                dense::Product(operands, instruction).with_simd(instruction.0);
            }
            // SAFETY: a `V4` proves the first four features, and `of` has checked the last.
            unsafe { compiled(self, operands) }
        }
    }

    impl Step for Instruction {
        #[inline(always)]
        fn apply<S: Simd>(self, _: S, left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
            assert_eq!(size_of::<S::f32s>(), 64);
            // SAFETY: `self` proves the instruction. All these vectors have 64 bytes, as checked
            // above, and any bits are a valid one.
            unsafe {
                let (left, right) = (transmute_copy(&left), transmute_copy(&right));
                transmute_copy(&_mm512_dpbf16_ps(transmute_copy(&sum), left, right))
            }
        }
    }
}
