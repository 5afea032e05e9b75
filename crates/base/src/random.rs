//! The one random generator: counter-based, in integer arithmetic, so any device can repeat it.

/// What a random number is for. Each purpose has a stream of its own; the numbers are fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Purpose {
    Initialize = 1,
    Shuffle = 2,
    Sample = 3,
    Validate = 4,
    Dropout = 5,
    Generate = 6,
    Split = 7,
    Foresee = 9,
    Cluster = 10,
    Tune = 11,
    Negatives = 12,
}

/// A path of integers (purpose, seed, step, node, ...) hashed into 64 random bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    /// The root of all draws for one purpose and seed.
    pub fn new(purpose: Purpose, seed: u64) -> Self {
        Self(0).with(purpose as u64).with(seed)
    }

    /// Extends the path: output number `part` of SplitMix64 (Steele, Lea and Flood, 2014) started
    /// from this key.
    #[inline(always)]
    pub fn with(self, part: u64) -> Self {
        let mut z = self.0.wrapping_add(part.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(z ^ (z >> 31))
    }

    /// Extends the path by a name.
    pub fn with_name(self, name: &str) -> Self {
        name.bytes().fold(self, |key, byte| key.with(byte.into()))
    }

    /// The 64 random bits.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Uniform in `0..bound`, with a bias under `bound` / 2^64.
    #[inline(always)]
    pub fn below(self, bound: u64) -> u64 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform in `(0, 1]`.
    pub fn fraction(self) -> f64 {
        ((self.0 >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    /// Uniform in `[-1, 1)`.
    pub fn signed_unit(self) -> f32 {
        (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
    }

    /// 32 random bits for one column of a row. All in 32-bit operations, which vectorise well.
    #[inline(always)]
    pub fn column(self, column: u32) -> u32 {
        let mut x = (self.0 as u32).wrapping_add(column.wrapping_mul(0x9e37_79b9));
        x = (x ^ (x >> 16)).wrapping_mul(0x21f0_aaad) ^ (self.0 >> 32) as u32;
        x = (x ^ (x >> 15)).wrapping_mul(0x735a_2d97);
        x ^ (x >> 15)
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(self, items: &mut [T]) {
        for last in (1..items.len() as u64).rev() {
            items.swap(last as usize, self.with(last).below(last + 1) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_splitmix64() {
        let outputs = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
        assert_eq!([0, 1, 2].map(|counter| Key(0).with(counter).bits()), outputs);
    }

    #[test]
    fn column_bits_are_independent_along_rows_and_columns() {
        let key = Key::new(Purpose::Dropout, 0);
        let bit = |row: u64, column: u32| (key.with(row).column(column) >> 31) as usize;
        for (down, across) in [(0, 1), (0, 2), (0, 16), (0, 128), (1, 0), (1, 1)] {
            let mut pairs = [0_i32; 4];
            for (row, column) in (0..1000).flat_map(|row| (0..256).map(move |column| (row, column)))
            {
                pairs[2 * bit(row, column) + bit(row + down, column + across)] += 1;
            }
            assert!(pairs.iter().all(|count| (count - 64_000).abs() < 1200), "{pairs:?}");
        }
    }

    #[test]
    fn shuffle_reaches_every_order_equally_often() {
        let mut counts = std::collections::HashMap::new();
        for epoch in 0..60_000 {
            let mut items = [0, 1, 2];
            Key::new(Purpose::Shuffle, 0).with(epoch).shuffle(&mut items);
            *counts.entry(items).or_insert(0_i32) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| (count - 10_000).abs() < 400), "{counts:?}");
    }
}
