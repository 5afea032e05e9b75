//! A table of edges that only carry messages: all of them become the graph.

use std::path::Path;

use super::edges::EdgeRows;
use super::nodes::Nodes;
use super::relation_column::{RelationColumn, Relations};
use crate::Result;
use crate::builder::Builder;
use crate::edges::EdgeSorter;

/// A table that has been read, and waits for the nodes to be counted.
pub(super) struct Messages<'a> {
    rows: EdgeRows<'a>,
    edges: Edges,
}

enum Edges {
    OneRelation(EdgeSorter),
    ByColumn(Relations),
}

impl<'a> Messages<'a> {
    pub fn read(
        mut rows: EdgeRows<'a>,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        if let Some(column) = RelationColumn::of(&rows, builder.job.like)? {
            let relations = Relations::read(&mut rows, column, nodes, builder)?;
            return Ok(Self { rows, edges: Edges::ByColumn(relations) });
        }
        let held = nodes.iter().map(Nodes::bytes).sum();
        // Half of what is spare is kept for the ids that the edges bring.
        let sorting = builder.budget().spare(held, "holding the ids")? / 2;
        let mut sorter = builder.sorter_within(rows.types[0] == rows.types[1], sorting)?;
        rows.read(
            nodes,
            builder,
            |_| sorting / 2,
            |_, [source, destination]| Ok(sorter.push(source, destination)?),
        )?;
        sorter.rest()?;
        Ok(Self { rows, edges: Edges::OneRelation(sorter) })
    }

    pub fn store(self, origin: &Path, builder: &mut Builder<'_>) -> Result<()> {
        let Self { rows, edges } = self;
        match edges {
            Edges::OneRelation(sorter) => {
                let triplet = builder.triplet(rows.schema.triplet(rows.spec)?, origin)?;
                builder.add_sorted(triplet, sorter, Some(rows.end_names()))?;
            }
            Edges::ByColumn(relations) => {
                relations.store(rows.types, &rows.end_names(), origin, builder)?
            }
        }
        rows.report(builder);
        Ok(())
    }
}
