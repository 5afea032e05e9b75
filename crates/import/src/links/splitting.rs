//! Splitting pairs that are held in memory: as their rows say, in time, or at random.

use graphmill_dataset::{Pair, Split};
use rayon::prelude::*;

use super::lots::drawn_note;
use crate::Result;
use crate::builder::Builder;
use crate::splits::{ends, in_time};

/// The share of the training pairs that become validation pairs, where a source has none.
const CARVED_SHARE: f64 = 0.05;
/// This many rank models well enough, and a large graph keeps the rest for training.
const MOST_CARVED: usize = 20_000;

/// Training, validation and test pairs.
pub(crate) type PairSplits = [Vec<Pair>; 3];

/// One row that names a pair.
#[derive(Clone, Copy)]
pub(crate) struct Mention {
    pub pair: Pair,
    /// The row's time or the number of its split. Of a pair's rows, the lowest counts.
    pub order: f64,
}

/// The first mention of each pair, in the order of the pairs.
pub(crate) struct Mentions {
    first: Vec<Mention>,
    /// The pairs whose rows differ in their order.
    disputed: usize,
}

impl Mentions {
    /// Both directions of a symmetric pair have been made the same.
    pub fn of(mut rows: Vec<Mention>) -> Self {
        rows.par_sort_unstable_by(|a, b| a.pair.cmp(&b.pair).then(a.order.total_cmp(&b.order)));
        let is_disputed = |rows: &&[Mention]| rows[0].order != rows[rows.len() - 1].order;
        let disputed = rows.chunk_by(|a, b| a.pair == b.pair).filter(is_disputed).count();
        rows.dedup_by_key(|row| row.pair);
        Self { first: rows, disputed }
    }

    pub fn len(&self) -> usize {
        self.first.len()
    }

    pub fn into_pairs(self) -> Vec<Pair> {
        self.first.into_iter().map(|mention| mention.pair).collect()
    }

    /// Takes each order as the number of a split.
    pub fn split_as_named(self, builder: &mut Builder<'_>) -> PairSplits {
        if self.disputed > 0 {
            builder.notes.push(format!(
                "{} pairs have rows in several splits; each is in the first of train, valid and test",
                self.disputed
            ));
        }
        let mut splits = PairSplits::default();
        for Mention { pair, order } in self.first {
            splits[order as usize].push(pair);
        }
        splits
    }

    /// Takes each order as a time.
    pub fn split_in_time(self, builder: &mut Builder<'_>) -> Result<PairSplits> {
        builder.options.refuse(&["--seed"], "a split that follows time")?;
        let column = builder.options.split_by.as_deref().unwrap_or_default();
        builder.notes.push(format!(
            "the split follows '{column}': the earliest pairs train, and the latest test"
        ));
        let times = self.first.iter().map(|mention| mention.order).zip(0..).collect();
        Ok(in_time(times, builder.options.link_ratio()).map(|mut places| {
            places.par_sort_unstable();
            places.into_iter().map(|at| self.first[at as usize].pair).collect()
        }))
    }
}

/// The places of `pairs`, from the lowest lot to the highest.
fn by_lot(pairs: &[Pair], lot: impl Fn(Pair) -> u64 + Sync) -> impl Iterator<Item = usize> {
    let mut lots: Vec<_> = pairs.par_iter().enumerate().map(|(at, &it)| (lot(it), at)).collect();
    lots.par_sort_unstable();
    lots.into_iter().map(|(_, at)| at)
}

/// Puts each of `pairs` in the split that `chosen` has for it, if it has one.
fn deal(pairs: &[Pair], chosen: &[Option<Split>]) -> PairSplits {
    let mut splits = PairSplits::default();
    for (&pair, split) in pairs.iter().zip(chosen) {
        if let Some(split) = split {
            splits[*split as usize].push(pair);
        }
    }
    splits
}

/// Splits `pairs` in the shares that are asked for.
pub(crate) fn draw(
    pairs: &[Pair],
    lot: impl Fn(Pair) -> u64 + Sync,
    builder: &mut Builder<'_>,
) -> PairSplits {
    builder.notes.push(drawn_note(&builder.options));
    let ends = ends(builder.options.link_ratio(), pairs.len());
    let mut chosen = vec![None; pairs.len()];
    for (rank, at) in by_lot(pairs, lot).enumerate() {
        chosen[at] = Split::ALL.into_iter().find(|&split| rank < ends[split as usize]);
    }
    deal(pairs, &chosen)
}

/// Makes some training pairs the validation pairs, so that training need not stop by the test
/// score. Every node keeps at least one. `counts` are the numbers of sources and destinations.
pub(crate) fn carve_validation(
    splits: &mut PairSplits,
    counts: [u32; 2],
    is_one_type: bool,
    lot: impl Fn(Pair) -> u64 + Sync,
    builder: &mut Builder<'_>,
) {
    let pairs = std::mem::take(&mut splits[Split::Train as usize]);
    // One list of degrees serves both ends: the destinations follow the sources, if they differ.
    let [sources, destinations] = counts.map(|count| count as usize);
    let first_destination = if is_one_type { 0 } else { sources };
    let nodes = |pair: Pair| [pair.source as usize, first_destination + pair.destination as usize];
    let mut degrees = vec![0_u64; first_destination + destinations];
    pairs.iter().flat_map(|&pair| nodes(pair)).for_each(|node| degrees[node] += 1);

    let wanted = ((CARVED_SHARE * pairs.len() as f64).round() as usize).clamp(1, MOST_CARVED);
    let mut chosen = vec![Some(Split::Train); pairs.len()];
    let mut carved = 0;
    for at in by_lot(&pairs, lot) {
        let [source, destination] = nodes(pairs[at]);
        if carved == wanted {
            break;
        }
        if source != destination && degrees[source] > 1 && degrees[destination] > 1 {
            degrees[source] -= 1;
            degrees[destination] -= 1;
            chosen[at] = Some(Split::Valid);
            carved += 1;
        }
    }
    let [train, valid, _] = deal(&pairs, &chosen);
    splits[Split::Train as usize] = train;
    splits[Split::Valid as usize] = valid;
    if carved > 0 {
        let seed = builder.options.seed.unwrap_or(0);
        builder.notes.push(format!(
            "no row is for validation, so {carved} of the training pairs are (--seed {seed})"
        ));
    }
}
