//! A table of pairs that are known not to be edges, which the held-out edges are ranked against.

use graphmill_dataset::{Pair, Split};

use super::edges::EdgeRows;
use super::names::USUAL_SPLIT_COLUMN;
use super::nodes::Nodes;
use super::relation_column::RelationColumn;
use super::schema::EdgeTable;
use super::split_cells::split_named;
use crate::builder::Builder;
use crate::links::Links;
use crate::{Result, invalid};

/// A pair, and as much again while the list of them grows.
const BYTES_PER_ROW: u64 = 2 * size_of::<Pair>() as u64;

/// Adds the negatives that go with the table of `edges`, if there are any, to its `links`.
pub(super) fn read(
    edges: &EdgeRows<'_>,
    links: &mut Links,
    nodes: &mut [Nodes<'_>],
    builder: &mut Builder<'_>,
) -> Result<()> {
    let Some(file) = edges.spec.negatives.clone() else { return Ok(()) };
    let spec = EdgeTable { file, ..edges.spec.clone() };
    let ends = edges.end_names();
    let mut rows = EdgeRows::open(edges.schema, &spec, Some(&ends), nodes, builder)?;
    rows.adds_nodes = false;
    let names = links.targets.iter().map(|target| target.triplet.name.clone()).collect();
    let mut relations = RelationColumn::among(&rows, names, "the training edges")?;
    if let Some(relations) = &relations {
        rows.set_fate(relations.column(), "the relation");
    }
    let split_column = split_column(&rows, builder)?;
    rows.set_fate(split_column, "the split of the negatives");

    let mut splits: [Vec<Pair>; 3] = Default::default();
    let mut unused = 0;
    rows.read(
        nodes,
        builder,
        |rows| rows * BYTES_PER_ROW,
        |line, [source, destination]| {
            match split_named(&line.cell(split_column).text()).map_err(|it| line.error(it))? {
                Some(split @ (Split::Valid | Split::Test)) => {
                    let relation =
                        relations.as_mut().map_or(Ok(0), |column| column.relation(line))?;
                    splits[split as usize].push(Pair { relation, source, destination });
                }
                _ => unused += 1,
            }
            Ok(())
        },
    )?;
    if splits.iter().all(Vec::is_empty) {
        return Err(invalid(&spec.file, "no negative is for the valid or the test split"));
    }
    builder.notes.push(rows.summary());
    if unused > 0 {
        builder.notes.push(format!(
            "{unused} negatives are for neither valid nor test, and are left out; training draws its own"
        ));
    }
    let is_edge = |pair: &&Pair| {
        let pair = links.as_stored(**pair);
        links.splits.iter().any(|split| split.pairs.binary_search(&pair).is_ok())
    };
    let edges = splits.iter().flatten().filter(is_edge).count();
    if edges > 0 {
        builder.warnings.push(format!(
            "{edges} of the negatives are edges too, so a model is marked down for finding them"
        ));
    }
    for (split, negatives) in links.splits.iter_mut().zip(splits) {
        split.negatives = (!negatives.is_empty()).then_some(negatives);
    }
    Ok(())
}

fn split_column(rows: &EdgeRows<'_>, builder: &Builder<'_>) -> Result<usize> {
    if let Some(name) = &builder.options.split_column {
        return rows.other_column(name, "split-column");
    }
    let column = rows.table.named(USUAL_SPLIT_COLUMN).ok_or_else(|| {
        let problem = format!(
            "negatives need a column \"{USUAL_SPLIT_COLUMN}\" that says valid or test; {}",
            rows.table.listing()
        );
        invalid(&rows.table.path, problem)
    })?;
    rows.table.readable(column)
}
