//! Covering arrays: few rows, in which each value of a factor meets each value of every other.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use graphmill_base::{Key, Purpose};

/// Random rows that are improved, for each one that is kept.
const TRIES: u64 = 8;

/// Two factors, each with one of its values.
pub type Pair = [(usize, usize); 2];

/// Every pair, of factors that have `sizes` values.
pub fn all_pairs(sizes: &[usize]) -> Vec<Pair> {
    let of_factor = |factor| (0..sizes[factor]).map(move |value| (factor, value));
    let values: Vec<_> = (0..sizes.len()).flat_map(of_factor).collect();
    let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b]));
    pairs.filter(|[a, b]| a.0 < b.0).collect()
}

/// Every row that holds `pair`. A row has a value per factor.
pub fn rows_with(sizes: &[usize], pair: Pair) -> impl Iterator<Item = Vec<usize>> {
    let mut free = sizes.to_vec();
    pair.iter().for_each(|&(factor, _)| free[factor] = 1);
    (0..free.iter().product()).map(move |mut number: usize| {
        let digit = |size: &usize| {
            let digit = number % size;
            number /= size;
            digit
        };
        fixing(free.iter().map(digit).collect(), pair)
    })
}

/// Rows that hold every pair between them. The search prefers a row with fewer `conflicts`, then
/// one with more new pairs, then one of lower `cost`. A row with conflicts counts only for the
/// pair that it was made for.
pub fn covering_rows(
    seed: u64,
    sizes: &[usize],
    conflicts: impl Fn(&[usize]) -> usize,
    cost: impl Fn(&[usize]) -> usize,
) -> Vec<Vec<usize>> {
    let mut pairs = all_pairs(sizes);
    // The largest factors set the number of rows, so the others fill theirs.
    pairs.sort_by_key(|[a, b]| Reverse(sizes[a.0] * sizes[b.0]));
    let (mut open, mut rows) = (BTreeSet::from_iter(pairs.clone()), Vec::new());
    for pair in pairs {
        if !open.remove(&pair) {
            continue;
        }
        let rank = |row: &Vec<usize>| {
            let new = pairs_in(row).filter(|it| open.contains(it)).count();
            (conflicts(row), Reverse(new), cost(row))
        };
        let improve = |row: Vec<usize>, factor: usize| {
            // From the present value on, so that a tie leaves it to chance.
            let values = (0..sizes[factor]).map(|it| (row[factor] + it) % sizes[factor]);
            let variants = values.map(|it| fixing(fixing(row.clone(), [(factor, it)]), pair));
            variants.min_by_key(rank).unwrap()
        };
        let tries = (0..TRIES).map(|number| {
            let key = Key::new(Purpose::Generate, seed).with(rows.len() as u64).with(number);
            let draw = |(factor, &size)| key.with(factor).below(size as u64) as usize;
            (0..sizes.len()).fold(fixing((0..).zip(sizes).map(draw).collect(), pair), improve)
        });
        let row = tries.min_by_key(rank).unwrap();
        if conflicts(&row) == 0 {
            pairs_in(&row).for_each(|it| _ = open.remove(&it));
        }
        rows.push(row);
    }
    rows
}

fn fixing<const N: usize>(mut row: Vec<usize>, values: [(usize, usize); N]) -> Vec<usize> {
    values.into_iter().for_each(|(factor, value)| row[factor] = value);
    row
}

fn pairs_in(row: &[usize]) -> impl Iterator<Item = Pair> {
    (0..row.len()).flat_map(move |b| (0..b).map(move |a| [(a, row[a]), (b, row[b])]))
}
