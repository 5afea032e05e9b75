//! Layer-neighbour sampling.

use std::num::NonZeroU32;

use crate::expand::expand_with;
use crate::{Edges, Error, Hop, Sampler};

/// LABOR-0 (Balın and Çatalyürek, 2023): each source node gets one random number per hop, and each
/// destination keeps the neighbours with the smallest. Alone, a destination sees an ordinary
/// uniform sample; together they overlap, so a batch reads fewer nodes.
#[derive(Clone, Copy, Debug)]
pub struct LaborSampler {
    /// Use the same numbers at every hop.
    pub layer_dependency: bool,
    /// Keep each node's number for this many steps. Nodes change at staggered steps, so
    /// consecutive batches overlap and samples drift rather than jump.
    pub batch_dependency: NonZeroU32,
}

impl Default for LaborSampler {
    fn default() -> Self {
        Self { layer_dependency: false, batch_dependency: NonZeroU32::MIN }
    }
}

impl Sampler for LaborSampler {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error> {
        let depth = if self.layer_dependency { 0 } else { hop.depth as u64 };
        let source_type = hop.relation.source as u64;
        let period = u64::from(self.batch_dependency.get());
        let key_at = |era: u64| hop.draw.key.with(era).with(depth).with(source_type);
        // floor((step + phase) / period), for a phase below the period, is one of two values.
        let (era, elapsed) = (hop.draw.step / period, hop.draw.step % period);
        let keys = [key_at(era), key_at(era + 1)];
        let phases = hop.draw.key.with(u64::MAX).with(source_type);

        expand_with(hop, frontier, true, |scratch: &mut Scratch, _, list, positions| {
            scratch.ranks.clear();
            if elapsed == 0 {
                scratch.ranks.extend(list.iter().map(|&source| keys[0].column(source)));
            } else {
                scratch.ranks.extend(list.iter().map(|&source| {
                    let phase = (u64::from(phases.column(source)) * period) >> 32;
                    keys[usize::from(elapsed + phase >= period)].column(source)
                }));
            }
            scratch.keep_smallest(positions);
        })
    }
}

#[derive(Default)]
struct Scratch {
    /// The random number of each neighbour.
    ranks: Vec<u32>,
    /// Rank above position, so that ties go by position.
    candidates: Vec<u64>,
}

impl Scratch {
    fn keep_smallest(&mut self, positions: &mut [u32]) {
        let (picks, degree) = (positions.len(), self.ranks.len());
        if self.candidates.len() < degree {
            self.candidates.resize(degree, 0);
        }
        // Ranks are uniform, so a threshold nearly always leaves a few more than are wanted.
        let expected = (picks + 2 * picks.isqrt() + 2).min(degree) as u64;
        let mut found = self.collect_below((expected << 32) / degree as u64);
        if found < picks {
            found = self.collect_below(1 << 32);
        }
        let candidates = &mut self.candidates[..found];
        candidates.select_nth_unstable(picks - 1);
        for (position, candidate) in positions.iter_mut().zip(candidates) {
            *position = *candidate as u32;
        }
        positions.sort_unstable();
    }

    fn collect_below(&mut self, threshold: u64) -> usize {
        let mut found = 0;
        for (position, &rank) in (0..).zip(&self.ranks) {
            self.candidates[found] = u64::from(rank) << 32 | position;
            found += usize::from(u64::from(rank) < threshold);
        }
        found
    }
}
