//! The random number that decides which split a pair falls in.

use graphmill_base::{Key, Purpose};

use crate::ImportOptions;

/// Draws for the pairs of one relation. A lot follows from the seed, the relation's name and the
/// pair alone, so no other pair and no order of rows can change it.
#[derive(Clone, Copy)]
pub(crate) struct Lots {
    key: Key,
    is_symmetric: bool,
}

impl Lots {
    pub fn new(options: &ImportOptions, relation: &str, is_symmetric: bool) -> Self {
        let key = Key::new(Purpose::Split, options.seed.unwrap_or(0)).with_name(relation);
        Self { key, is_symmetric }
    }

    /// The ends are given by any numbers that stand for them, such as the hashes of their ids.
    #[inline]
    pub fn of(self, source: u64, destination: u64) -> u64 {
        if self.is_symmetric && source > destination {
            return self.key.with(destination).with(source).bits();
        }
        self.key.with(source).with(destination).bits()
    }
}

pub(super) fn drawn_note(options: &ImportOptions) -> String {
    let [train, valid, test] = options.link_ratio();
    let seed = options.seed.unwrap_or(0);
    format!("the pairs are split at random (--split-ratio {train},{valid},{test} --seed {seed})")
}
