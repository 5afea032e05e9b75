//! [`graphmill_base::Key`] in 32-bit halves, since not every GPU has 64-bit integers.
//! Arithmetic in kernels wraps.

use cubecl::prelude::*;

use crate::runtime::operand;

operand! {
    /// 64 random bits.
    struct Key, KeyHalves {
        low: u32,
        high: u32,
    }
}

impl From<graphmill_base::Key> for KeyHalves {
    fn from(key: graphmill_base::Key) -> Self {
        Self { low: key.bits() as u32, high: (key.bits() >> 32) as u32 }
    }
}

#[cube]
impl Key {
    /// As `Key::with`, for a `part` below `u32::MAX`.
    pub fn with(&self, part: u32) -> Key {
        let step =
            Key { low: part + 1, high: 0u32.runtime() }.times(0x9e37_79b9u32, 0x7f4a_7c15u32);
        let low = self.low + step.low;
        let sum = Key { low, high: self.high + step.high + u32::cast_from(low < step.low) };
        let mixed = sum.folded(30u32).times(0xbf58_476du32, 0x1ce4_e5b9u32);
        mixed.folded(27u32).times(0x94d0_49bbu32, 0x1331_11ebu32).folded(31u32)
    }

    /// As `Key::below`.
    pub fn below(&self, bound: u32) -> u32 {
        let carried = u32::mul_hi(self.low, bound);
        let middle = self.high * bound + carried;
        u32::mul_hi(self.high, bound) + u32::cast_from(middle < carried)
    }

    /// As `Key::column`.
    pub fn column(&self, column: u32) -> u32 {
        let start = self.low + column * 0x9e37_79b9u32;
        let first = ((start ^ (start >> 16)) * 0x21f0_aaadu32) ^ self.high;
        let second = (first ^ (first >> 15)) * 0x735a_2d97u32;
        second ^ (second >> 15)
    }

    fn times(&self, high: u32, low: u32) -> Key {
        let carried = u32::mul_hi(self.low, low);
        Key { low: self.low * low, high: carried + self.low * high + self.high * low }
    }

    /// `self ^ (self >> shift)`, for a shift from 1 to 31.
    fn folded(&self, shift: u32) -> Key {
        let shifted = (self.low >> shift) | (self.high << (32 - shift));
        Key { low: self.low ^ shifted, high: self.high ^ (self.high >> shift) }
    }
}
