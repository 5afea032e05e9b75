//! A table of edges: its two columns of ids, into a sorter.

use rayon::prelude::*;

use super::batch::Batch;
use super::ends::end_columns;
use super::exact_ids::ExactIds;
use super::ids::{Digest, IdTable};
use super::line::Line;
use super::names;
use super::nodes::Nodes;
use super::schema::{EdgeTable, Schema};
use super::summary::summary;
use super::table::Table;
use super::text::{Clues, Format};
use super::two_kinds::SeenEnds;
use super::values::{is_missing, is_null};
use crate::builder::Builder;
use crate::edges::EdgeSorter;
use crate::{Error, Result, UnknownNodes, invalid, shown};

const NOT_FOUND: u32 = u32::MAX;

/// A table that has been read, and waits for the nodes to be counted.
pub(super) struct Edges {
    pub sorter: EdgeSorter,
    pub columns: [String; 2],
    pub summary: String,
    pub warning: Option<String>,
}

/// Resolves the ids that a plain lookup did not.
struct Strangers<'a> {
    table: &'a Table,
    schema: &'a Schema,
    policy: UnknownNodes,
    columns: [usize; 2],
    exact: &'a [ExactIds<'a>; 2],
    /// Whether the lines without ends are nodes.
    has_nodes: bool,
    skipped: u64,
    node_rows: u64,
}

impl Strangers<'_> {
    /// The edge of a line of which an end was not `found`, unless it is none or is left out.
    #[cold]
    fn edge(
        &mut self,
        line: Line<'_>,
        found: [u32; 2],
        nodes: &mut [Nodes<'_>],
        types: [usize; 2],
    ) -> Result<Option<[u32; 2]>> {
        if self.has_nodes && !line.has_any(self.columns) {
            self.node_rows += 1;
            return Ok(None);
        }
        let mut end = |end: usize| match found[end] {
            NOT_FOUND => self.resolve(&mut nodes[types[end]], line, end),
            node => Ok(Some(node)),
        };
        let edge = end(0)?.zip(end(1)?).map(Into::into);
        self.skipped += u64::from(edge.is_none());
        Ok(edge)
    }

    fn resolve(&self, nodes: &mut Nodes<'_>, line: Line<'_>, end: usize) -> Result<Option<u32>> {
        let id = self.exact[end].text(line)?;
        let flag = || self.schema.flag("unknown-nodes");
        let is_among_numbers =
            || nodes.ids.iter().next().is_some_and(|it| it.parse::<f64>().is_ok());
        let is_empty = is_null(&id) || (is_missing(&id) && is_among_numbers());
        let problem = match nodes.ids.node_however_written(&id) {
            Some(node) => return Ok(Some(node)),
            None if self.policy == UnknownNodes::Skip && (is_empty || nodes.is_listed()) => {
                return Ok(None);
            }
            None if is_empty => format!(
                "{} is empty; setting {} to skip leaves such edges out. If such rows are nodes, give \
                 the file as the table of nodes too",
                self.table.title(self.columns[end]),
                flag()
            ),
            None if self.policy == UnknownNodes::Add || !nodes.is_listed() => {
                return nodes.ids.add_node(&id).map(Some).map_err(|problem| line.error(problem));
            }
            None => {
                let among =
                    nodes.listed.as_ref().map_or("the rows of the side file".into(), |it| {
                        let table = &it.rows.table;
                        let (title, flag) = (table.title(it.rows.id), self.schema.flag("id"));
                        format!("{title} of {} ({flag} names another)", table.path.display())
                    });
                format!(
                    "the id {} is not in {among}; {} skip leaves such edges out, and add adds their nodes",
                    shown(&id),
                    flag()
                )
            }
        };
        Err(line.error(problem))
    }
}

impl Edges {
    /// `types` are the places of the source and the destination type in `nodes`.
    pub fn read(
        (schema, spec): (&Schema, &EdgeTable),
        types: [usize; 2],
        earlier: Option<&[String; 2]>,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let given =
            spec.src.iter().chain(&spec.dst).map(|it| &it.0).chain(earlier.into_iter().flatten());
        let clues = Clues {
            columns: given.map(String::as_str).collect(),
            is_id: &|text| {
                let is_known = types.iter().any(|&it| nodes[it].ids.node(text).is_some());
                (is_known || types.iter().any(|&it| nodes[it].is_listed())).then_some(is_known)
            },
            header_key: "edges-header",
            flag: &|key| schema.flag(key),
        };
        let format = Format::new(spec.header, spec.delimiter.as_deref(), spec.encoding.as_deref())?;
        let table = Table::open(&spec.file, format, &clues, builder.writer.scratch_folder())?;
        let (columns, budget) = (end_columns(&table, schema, spec, earlier)?, builder.budget());
        let held = |nodes: &[Nodes<'_>]| nodes.iter().map(Nodes::bytes).sum();
        // Half of what is spare is kept for the ids that the edges bring.
        let sorting = budget.spare(held(nodes), "holding the ids")? / 2;
        let mut sorter = builder.sorter_within(types[0] == types[1], sorting)?;
        let policy = builder.options.unknown_nodes.unwrap_or(UnknownNodes::Error);
        let ends = columns.map(|column| table.names[column].as_str());
        check_listed_end(ends, types, nodes, schema)?;
        let listed = nodes[types[0]].listed.as_ref().map(|listed| &listed.rows);
        let has_nodes =
            listed.is_some_and(|rows| rows.edge_ends.is_some() && spec.is_at(&rows.table.path));
        let exact = columns.map(|column| ExactIds::of(&table, column));
        let mut strangers = Strangers {
            table: &table,
            schema,
            policy,
            columns,
            exact: &exact,
            has_nodes,
            skipped: 0,
            node_rows: 0,
        };
        let most_nodes =
            |nodes: &[Nodes<'_>]| nodes[types[0]].ids.len().max(nodes[types[1]].ids.len());
        let mut seen = (!spec.has_types()).then(SeenEnds::default);
        if let Some(seen) = &mut seen {
            seen.cover(most_nodes(nodes));
        }
        let mut rows = 0;

        table.read(&columns, builder.monitor(), "reading edges", |batches| {
            let look_up = |batch: &Batch| {
                let [sources, destinations] = [0, 1].map(|end| {
                    find_nodes(batch, columns[end], &nodes[types[end]].ids, &exact[end])
                });
                if let Some(seen) = &seen {
                    let edges = sources.iter().zip(&destinations).map(|(&from, &to)| [from, to]);
                    seen.add(edges.filter(|edge| !edge.contains(&NOT_FOUND)));
                }
                [sources, destinations]
            };
            let found: Vec<_> = batches.par_iter().map(look_up).collect();
            let mut of_strangers = Vec::new();
            for (batch, [sources, destinations]) in batches.iter().zip(found) {
                rows += batch.rows() as u64;
                for (row, pair) in sources.into_iter().zip(destinations).enumerate() {
                    let edge = match pair {
                        (NOT_FOUND, _) | (_, NOT_FOUND) => {
                            let edge =
                                strangers.edge(Line { batch, row }, pair.into(), nodes, types)?;
                            of_strangers.extend(edge);
                            edge
                        }
                        _ => Some(pair.into()),
                    };
                    let Some([source, destination]) = edge else { continue };
                    sorter.push(source, destination)?;
                }
            }
            if let Some(seen) = &mut seen {
                seen.cover(most_nodes(nodes));
                seen.add(of_strangers.into_iter());
            }
            budget.spare(held(nodes) + sorting / 2, "holding the ids").map(drop)
        })?;
        sorter.rest()?;
        rows -= strangers.node_rows;
        if strangers.skipped == rows && rows > 0 {
            return Err(invalid(&table.path, "no edge has both its ends in the table of nodes"));
        }
        let mut fates = vec![String::from("unused"); table.names.len()];
        (fates[columns[0]], fates[columns[1]]) = ("the source".into(), "the destination".into());
        let mut summary = summary(&table, rows, &fates);
        summary.extend(
            (strangers.skipped > 0).then(|| {
                format!("\n  {} edges with an unknown end are left out", strangers.skipped)
            }),
        );
        let doubtful_id = seen.and_then(|seen| seen.doubtful_id(ends, &nodes[types[0]].ids));
        let warning = doubtful_id.map(|id| two_kinds_warning(&table, columns, id, schema));
        Ok(Self { sorter, columns: ends.map(Into::into), summary, warning })
    }
}

/// The node of each id in a `column` of `batch`, or [`NOT_FOUND`].
fn find_nodes(batch: &Batch, column: usize, ids: &IdTable, exact: &ExactIds<'_>) -> Vec<u32> {
    let mut digests = Vec::with_capacity(batch.rows());
    let mut rounded_rows = Vec::new();
    for row in 0..batch.rows() {
        let cell = batch.cell(row, column);
        if exact.is_rounded_number(cell) {
            rounded_rows.push(row);
        }
        digests.push(Digest::of(&cell.text()));
    }
    let mut found = ids.find_all(&digests, NOT_FOUND);
    // A rounded id may by chance be that of a node.
    rounded_rows.into_iter().for_each(|row| found[row] = NOT_FOUND);
    found
}

fn two_kinds_warning(table: &Table, columns: [usize; 2], id: &str, schema: &Schema) -> String {
    let [source, destination] = columns.map(|column| table.title(column));
    let way_out = match schema.origin {
        None => "name their types, as in --src-type user --dst-type item",
        Some(_) => "name their types in the schema, as in type = \"user:rates:item\"",
    };
    format!(
        "{source} and {destination} of the edges look like two kinds of thing, yet the id {} is \
         one node in both; {way_out}, or give both one type if they are one kind",
        shown(id)
    )
}

/// With flags, the table of nodes is that of the sources. Refuses one whose header says otherwise.
fn check_listed_end(
    [source, destination]: [&str; 2],
    types: [usize; 2],
    nodes: &[Nodes<'_>],
    schema: &Schema,
) -> Result<()> {
    let is_by_flags = schema.origin.is_none() && types[0] != types[1];
    let Some(listed) = nodes[types[0]].listed.as_ref().filter(|_| is_by_flags) else {
        return Ok(());
    };
    let table = &listed.rows.table;
    let id = &table.names[listed.rows.id];
    if !table.has_header || !names::same(id, destination) || names::same(id, source) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "--nodes lists the sources, but its ids are called {}, as the destinations are; swap the \
         two ends, or use a schema",
        shown(id)
    )))
}
