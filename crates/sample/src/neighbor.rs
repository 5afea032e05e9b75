//! Uniform neighbour sampling without replacement.

use graphmill_base::Key;

use crate::expand::expand_with;
use crate::{Edges, Error, Hop, Sampler};

/// Draws each node's neighbours independently of every other node's, as in GraphSAGE
/// (Hamilton, Ying and Leskovec, 2017).
#[derive(Clone, Copy, Debug, Default)]
pub struct NeighborSampler;

impl Sampler for NeighborSampler {
    fn expand(&self, hop: &Hop<'_>, frontier: &[u32]) -> Result<Edges, Error> {
        let key = hop.key();
        expand_with(hop, frontier, false, |marks: &mut Vec<u64>, node, list, positions| {
            choose_uniformly(key.with(node.into()), list.len() as u32, marks, positions);
        })
    }
}

/// Fills `positions` with an ascending random subset of `0..degree`. `marks` is working memory.
#[inline]
pub fn choose_uniformly(key: Key, degree: u32, marks: &mut Vec<u64>, positions: &mut [u32]) {
    // Both give the same set. Bits come out sorted for free, but a hub has too many.
    if degree as usize <= 256 * positions.len() {
        choose_by_marks(key, degree, marks, positions);
    } else {
        choose_by_insertion(key, degree, positions);
    }
}

/// Floyd's algorithm: for each `top` in turn take `drawn`, or `top` itself if `drawn` is taken.
/// Every subset is equally likely, for exactly one draw per pick.
#[inline(always)]
fn floyd_draws(key: Key, degree: u32, picks: usize) -> impl Iterator<Item = (u32, u32)> {
    let draw = move |top: u32| (key.with(top.into()).below(u64::from(top) + 1) as u32, top);
    (degree - picks as u32..degree).map(draw)
}

/// `marks` is all zero before and after.
fn choose_by_marks(key: Key, degree: u32, marks: &mut Vec<u64>, positions: &mut [u32]) {
    let words = degree.div_ceil(64) as usize;
    if marks.len() < words {
        marks.resize(words, 0);
    }
    for (drawn, top) in floyd_draws(key, degree, positions.len()) {
        let taken = marks[drawn as usize / 64] >> (drawn % 64) & 1 == 1;
        let pick = std::hint::select_unpredictable(taken, top, drawn);
        marks[pick as usize / 64] |= 1 << (pick % 64);
    }
    let mut filled = 0;
    for (word, marks) in (0..).zip(&mut marks[..words]) {
        let mut bits = std::mem::take(marks);
        while bits != 0 {
            positions[filled] = word * 64 + bits.trailing_zeros();
            filled += 1;
            bits &= bits - 1;
        }
    }
}

fn choose_by_insertion(key: Key, degree: u32, positions: &mut [u32]) {
    for (filled, (drawn, top)) in floyd_draws(key, degree, positions.len()).enumerate() {
        match positions[..filled].binary_search(&drawn) {
            Ok(_) => positions[filled] = top,
            Err(at) => {
                positions.copy_within(at..filled, at + 1);
                positions[at] = drawn;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use graphmill_base::Purpose;

    #[test]
    fn both_ways_choose_the_same_positions() {
        let mut marks = Vec::new();
        for degree in [2, 5, 63, 64, 65, 129, 5000] {
            for picks in [1, degree / 2, degree - 1] {
                let key = Key::new(Purpose::Sample, picks.into());
                let (mut marked, mut inserted) = (vec![0; picks as usize], vec![0; picks as usize]);
                choose_by_marks(key, degree, &mut marks, &mut marked);
                choose_by_insertion(key, degree, &mut inserted);
                assert_eq!(marked, inserted);
                assert!(marked.is_sorted_by(|a, b| a < b) && marked[marked.len() - 1] < degree);
            }
        }
    }
}
