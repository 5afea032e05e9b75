//! Reading the table of edges that are to be predicted: each row's pair, and what decides its split.

use graphmill_dataset::Pair;

use super::edges::EdgeRows;
use super::line::Line;
use super::names::USUAL_SPLIT_COLUMN;
use super::nodes::Nodes;
use super::profile::Profile;
use super::readings::Readings;
use super::relation_column::RelationColumn;
use super::split_cells::split_named;
use super::values::Reading;
use crate::builder::Builder;
use crate::links::Mention;
use crate::{Error, Result};

/// A row while the list of them grows, or later a row with its lot and its place in a split.
const BYTES_PER_ROW: u64 = 56;

/// What decides the split of a row.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// A column that names it.
    Named(usize),
    /// A column of times or numbers.
    Timed(usize, Reading),
    Drawn,
}

impl Order {
    fn of(rows: &mut EdgeRows<'_>, builder: &Builder<'_>) -> Result<Self> {
        let options = &builder.options;
        if let Some(name) = &options.split_by {
            let column = rows.other_column(name, "split-by")?;
            rows.set_fate(column, "the order of the split");
            return Ok(Self::Timed(column, time_reading(rows, column, builder)?));
        }
        let column = match &options.split_column {
            Some(name) => Some(rows.other_column(name, "split-column")?),
            None if options.makes_split() => None,
            None => rows.table.named(USUAL_SPLIT_COLUMN).filter(|&it| rows.is_unused(it)),
        };
        let Some(column) = column else { return Ok(Self::Drawn) };
        rows.set_fate(rows.table.readable(column)?, "the split");
        Ok(Self::Named(column))
    }

    /// The [`Mention::order`] of `line`, unless it is in no split.
    #[inline]
    fn of_line(self, line: Line<'_>) -> Result<Option<f64>> {
        match self {
            Self::Named(column) => {
                let split = split_named(&line.cell(column).text()).map_err(|it| line.error(it))?;
                Ok(split.map(|split| f64::from(split as u8)))
            }
            Self::Timed(column, reading) => {
                Ok(reading.value(line.cell(column)).filter(|time| !time.is_nan()))
            }
            Self::Drawn => Ok(Some(0.0)),
        }
    }
}

/// How a column is read follows from all of its cells, so this takes a pass of its own.
fn time_reading(rows: &EdgeRows<'_>, column: usize, builder: &Builder<'_>) -> Result<Reading> {
    let mut profile = Profile::new(column, 0);
    rows.table.read(&[column], builder.monitor(), "reading times", |batches| {
        Line::all(batches).for_each(|line| profile.add_line(line));
        Ok(())
    })?;
    Readings::of_column(&rows.table, rows.schema, &profile).order_reading(&profile)
}

/// The rows of the table, with nodes and relations numbered in a way that their order cannot change.
pub(super) struct TargetRows {
    pub mentions: Vec<Mention>,
    pub order: Order,
    /// The rows that have no split or no time.
    pub outside: u64,
    /// The name of each relation.
    pub names: Vec<String>,
    /// Whether those are just the values that the rows have.
    pub has_own_relations: bool,
}

impl TargetRows {
    /// Every other table has been read, so the nodes that this one adds can be numbered anew.
    pub fn read(
        rows: &mut EdgeRows<'_>,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let mut relations = RelationColumn::of(rows, builder.job.like)?;
        if let Some(relations) = &relations {
            rows.set_fate(relations.column(), "the relation");
        }
        let order = Order::of(rows, builder)?;
        let first_added = rows.types.map(|node_type| nodes[node_type].ids.len());
        let mut mentions = Vec::new();
        let mut outside = 0;
        rows.read(
            nodes,
            builder,
            |rows| rows * BYTES_PER_ROW,
            |line, [source, destination]| {
                let Some(order) = order.of_line(line)? else {
                    outside += 1;
                    return Ok(());
                };
                let relation = relations.as_mut().map_or(Ok(0), |column| column.relation(line))?;
                mentions.push(Mention { pair: Pair { relation, source, destination }, order });
                Ok(())
            },
        )?;
        if u32::try_from(mentions.len()).is_err() {
            return Err(Error::Usage(format!("a task on links has at most {} pairs", u32::MAX)));
        }

        let has_own_relations = relations.as_ref().is_some_and(|column| !column.is_closed());
        let (names, new_relations) = match relations {
            Some(column) => column.into_sorted(),
            None => (vec![rows.schema.triplet(rows.spec)?[1].into()], vec![0]),
        };
        // In the order of their first rows, the test rows would decide the number of every node.
        let [source_type, destination_type] = rows.types;
        let new_sources = nodes[source_type].ids.sort_from(first_added[0]);
        let new_destinations = match source_type == destination_type {
            true => new_sources.clone(),
            false => nodes[destination_type].ids.sort_from(first_added[1]),
        };
        for Mention { pair, .. } in &mut mentions {
            pair.relation = new_relations[pair.relation as usize];
            pair.source = new_sources[pair.source as usize];
            pair.destination = new_destinations[pair.destination as usize];
        }
        Ok(Self { mentions, order, outside, names, has_own_relations })
    }
}
