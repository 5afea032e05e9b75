//! A task on links that have times. The graph has them all, and each sees only the earlier ones.

use std::path::Path;

use graphmill_dataset::{NEVER, Pair, Split, TargetRelation, Time};

use super::held_edges::HeldEdges;
use super::nodes::Nodes;
use super::split_cells::split_named;
use crate::builder::Builder;
use crate::carrying::Written;
use crate::links::{LinkSplit, Links};
use crate::splits::Splits;
use crate::time_split::TimedExamples;
use crate::{Error, Result};

fn times<'a>(edges: &'a HeldEdges<'_>) -> &'a [Time] {
    &edges.rows.times.as_ref().expect("a held table of links has times").values
}

/// The rows of each split, in the order of time. `destinations` are the nodes of that end.
pub(super) fn split(
    edges: &HeldEdges<'_>,
    destinations: &Nodes<'_>,
    builder: &mut Builder<'_>,
) -> Result<Splits> {
    let times = times(edges);
    let is_link = |row: &u32| edges.is_edge(*row) && times[*row as usize] != NEVER;
    let examples = TimedExamples { times, horizon: None };
    let is_time = |name: &String| {
        edges.rows.table().column(name, "").ok()
            == edges.rows.listed.as_ref().and_then(|it| it.roles.time)
    };
    if !builder.options.split_by.as_ref().is_none_or(is_time) {
        let flag = builder.wording.option("split-by");
        return Err(Error::Usage(format!("{flag}: links that have times are split by those")));
    }
    let mut splits = match edges.split_column {
        Some(column) => named_splits(edges, column, builder)?,
        None => examples.split(
            (0..edges.rows.rows).filter(is_link),
            builder.options.link_ratio(),
            builder,
        )?,
    };
    // Negatives are drawn from the nodes that are known, so a new one would stand out as the answer.
    let is_to_new_node = |row: &mut u32| {
        let destination = edges.ends[*row as usize][1] as usize;
        destinations.times.as_ref().is_some_and(|it| it.values[destination] >= times[*row as usize])
    };
    let mut unforeseeable = 0;
    for split in &mut splits {
        split.retain(is_link);
        unforeseeable += split.extract_if(.., is_to_new_node).count();
        split.sort_by_key(|&row| times[row as usize]);
    }
    if unforeseeable > 0 {
        builder.notes.push(format!(
            "{unforeseeable} links lead to a node that was not known before them; they are in the \
             graph, and in no split"
        ));
    }
    examples.report(&splits, None, builder);
    Ok(splits)
}

fn named_splits(edges: &HeldEdges<'_>, column: usize, builder: &Builder<'_>) -> Result<Splits> {
    builder.options.refuse(&["--seed"], "a stored split")?;
    let mut splits = Splits::default();
    let mut numbers = 0..;
    edges.rows.read_rows(&[column], builder, "reading the split", |rows| {
        for (row, number) in rows.iter().zip(&mut numbers) {
            let split =
                split_named(&row.cell(column).text()).map_err(|it| row.error(column, it))?;
            split.into_iter().for_each(|split| splits[split as usize].push(number));
        }
        Ok(())
    })?;
    Ok(splits)
}

/// Writes `edges` and the task on them, once the builder has the node types.
pub(super) fn store(
    edges: HeldEdges<'_>,
    splits: &Splits,
    origin: &Path,
    builder: &mut Builder<'_>,
) -> Result<()> {
    let pair = |&row: &u32| {
        let [source, destination] = edges.ends[row as usize];
        Pair { relation: 0, source, destination }
    };
    let pairs = |rows: &Vec<u32>| LinkSplit {
        pairs: rows.iter().map(pair).collect(),
        ..LinkSplit::default()
    };
    let links = Links { splits: splits.each_ref().map(pairs), ..Links::default() };
    let times_of =
        |rows: &Vec<u32>| rows.iter().map(|&row| times(&edges)[row as usize]).collect::<Vec<_>>();
    let split_times = splits.each_ref().map(times_of);

    let [source, destination] = edges.types;
    let Written { relation, reverse } = edges.store(None, origin, builder)?;
    links.store_splits(vec![TargetRelation { relation, reverse, source, destination }], builder)?;
    for (split, times) in Split::ALL.into_iter().zip(split_times) {
        builder.writer.set_link_times(split, &times)?;
    }
    Ok(())
}
