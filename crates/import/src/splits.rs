//! Splits: reading those that a source lists, and making one for nodes that come without.

use std::path::PathBuf;

use graphmill_base::{Key, Purpose};
use graphmill_dataset::Labels;
use rayon::prelude::*;

use crate::builder::Builder;
use crate::files::Numbers;
use crate::{ImportOptions, Result, invalid};

pub(crate) type Splits = [Vec<u32>; 3];

/// The nodes of one split, and the file that listed them.
#[derive(Default)]
pub(crate) struct SplitNodes {
    pub nodes: Vec<u32>,
    pub path: PathBuf,
}

impl SplitNodes {
    pub fn read(table: Numbers, node_type: usize, builder: &Builder<'_>) -> Result<Self> {
        let mut split = Self { nodes: Vec::new(), path: table.path().into() };
        table.read::<i64>(builder.monitor(), "reading splits", |chunk| {
            chunk.expect_width(1, "one node id")?;
            for at in 0..chunk.values.len() {
                split.nodes.push(chunk.node(at, builder.count(node_type))?);
            }
            Ok(())
        })?;
        Ok(split)
    }
}

/// Reads the ids of one split's nodes, and refuses a mask in their place.
pub(crate) fn read_listed(
    table: Numbers,
    node_type: usize,
    builder: &Builder<'_>,
) -> Result<SplitNodes> {
    let split = SplitNodes::read(table, node_type, builder)?;
    let has_one_per_node = split.nodes.len() == builder.count(node_type) as usize;
    // With two nodes, 0 and 1 are their ids just as well.
    let is_mask =
        has_one_per_node && split.nodes.len() > 2 && split.nodes.iter().all(|&it| it <= 1);
    if is_mask && !builder.options.makes_split() {
        let problem = "this is a mask, with a 0 or 1 per node, where the ids of a split's nodes \
                       are expected; numpy.flatnonzero(mask) gives those";
        return Err(invalid(split.path, problem));
    }
    Ok(split)
}

/// Where each split ends among `count` nodes. Training gets at least one.
pub(crate) fn ends(ratio: [f64; 3], count: usize) -> [usize; 3] {
    let end = |splits: usize| (ratio[..splits].iter().sum::<f64>() * count as f64).round() as usize;
    [1, 2, 3].map(|splits| end(splits).max(1).min(count))
}

fn deal<T>(splits: &mut Splits, ordered: &[T], ends: [usize; 3], node: impl Fn(&T) -> u32) {
    for ((split, start), end) in splits.iter_mut().zip([0, ends[0], ends[1]]).zip(ends) {
        split.extend(ordered[start..end].iter().map(&node));
    }
}

/// Draws the same shares of each class. A node's lot follows from the seed and from what `name`
/// adds to it, so the order of a table's rows does not matter.
pub(crate) fn stratified(
    nodes: impl Iterator<Item = u32>,
    labels: Labels<'_>,
    options: &ImportOptions,
    name: impl Fn(Key, u32) -> Key,
) -> Splits {
    let class = |node: u32| match labels {
        Labels::Classes(classes) => classes[node as usize] as u64,
        Labels::Flags { values, width } => {
            let row = &values[node as usize * width..][..width];
            row.iter().position(|&flag| flag > 0).unwrap_or(width) as u64
        }
        Labels::Amounts { .. } => 0,
    };
    let (key, mut splits) =
        (Key::new(Purpose::Split, options.seed.unwrap_or(0)), Splits::default());
    const LOT_BITS: u32 = 47;
    let lot = |node| (class(node) << LOT_BITS | name(key, node).bits() >> (64 - LOT_BITS), node);
    let mut lots: Vec<_> = nodes.map(lot).collect();
    lots.par_sort_unstable();
    for class in lots.chunk_by(|a, b| a.0 >> LOT_BITS == b.0 >> LOT_BITS) {
        deal(&mut splits, class, ends(options.ratio(), class.len()), |lot| lot.1);
    }
    splits
}

/// Trains on the earliest nodes and tests on the latest. Nodes of one time stay together, on the
/// side that is nearer to the ratio.
pub(crate) fn in_time(mut nodes: Vec<(f64, u32)>, ratio: [f64; 3]) -> Splits {
    nodes.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let at_a_change = |end: usize| {
        let Some(&(time, _)) = nodes.get(end) else { return end };
        let (before, after) =
            (nodes.partition_point(|it| it.0 < time), nodes.partition_point(|it| it.0 <= time));
        if before > 0 && end - before <= after - end { before } else { after }
    };
    let mut splits = Splits::default();
    deal(&mut splits, &nodes, ends(ratio, nodes.len()).map(at_a_change), |it| it.1);
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_is_shared_out_and_a_seed_changes_the_draw() {
        let classes: Vec<i32> =
            (0..111).map(|node| i32::from(node >= 100) + i32::from(node >= 110)).collect();
        let draw = |seed| {
            let options = ImportOptions { seed: Some(seed), ..ImportOptions::default() };
            stratified(0..111, Labels::Classes(&classes), &options, |key, node| {
                key.with(node.into())
            })
        };
        let count = |split: &Vec<u32>, class| {
            split.iter().filter(|&&it| classes[it as usize] == class).count()
        };
        let counts = draw(0).map(|split| [0, 1, 2].map(|class| count(&split, class)));
        assert_eq!(counts, [[60, 6, 1], [20, 2, 0], [20, 2, 0]]);
        assert_eq!(draw(0), draw(0));
        assert_ne!(draw(0), draw(1));
    }

    #[test]
    fn no_time_lies_in_two_splits() {
        let times = [1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 3.0];
        let mut splits = in_time(times.into_iter().zip(0..).collect(), [0.6, 0.2, 0.2]);
        splits.iter_mut().for_each(|split| split.sort());
        assert_eq!(splits, [vec![0, 1, 2, 3, 4], vec![5, 6, 7, 8], vec![9]]);
    }
}
