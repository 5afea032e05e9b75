//! A table of edges: finding the two nodes of each row.

use rayon::prelude::*;

use super::batch::Batch;
use super::ends::{end_columns, other_names};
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
use crate::{Error, Result, UnknownNodes, invalid, shown};

const NOT_FOUND: u32 = u32::MAX;

/// The fate of a column that nothing reads.
const UNUSED: &str = "unused";

/// An open table of edges.
pub(super) struct EdgeRows<'a> {
    pub schema: &'a Schema,
    pub spec: &'a EdgeTable,
    pub table: Table,
    /// The places of the source and the destination type among the nodes.
    pub types: [usize; 2],
    /// Whether an id that is not known can become a node.
    pub adds_nodes: bool,
    /// Those of the two ends.
    pub columns: [usize; 2],
    /// What each column is for.
    fates: Vec<&'static str>,
    /// These three are known once it has been read.
    rows: u64,
    skipped: u64,
    pub warning: Option<String>,
}

/// Resolves the ids that a plain lookup did not.
struct Strangers<'a> {
    table: &'a Table,
    schema: &'a Schema,
    policy: UnknownNodes,
    adds_nodes: bool,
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
        let is_closed = nodes.is_listed() || !self.adds_nodes;
        let problem = match nodes.ids.node_however_written(&id) {
            Some(node) => return Ok(Some(node)),
            None if self.policy == UnknownNodes::Skip && (is_empty || is_closed) => {
                return Ok(None);
            }
            None if is_empty => format!(
                "{} is empty; setting {} to skip leaves such edges out. If such rows are nodes, give \
                 the file as the table of nodes too",
                self.table.title(self.columns[end]),
                flag()
            ),
            None if nodes.is_of_source || !self.adds_nodes => format!(
                "the id {} is no node of type '{}'; {} skip leaves such rows out",
                shown(&id),
                nodes.name(),
                flag()
            ),
            None if self.policy == UnknownNodes::Add || !is_closed => {
                return nodes.ids.add_node(&id).map(Some).map_err(|problem| line.error(problem));
            }
            None => {
                let among =
                    nodes.listed.as_ref().map_or("the rows of the side file".into(), |it| {
                        let table = &it.rows.table;
                        let (title, flag) = (it.rows.id_title(), self.schema.flag("id"));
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

impl<'a> EdgeRows<'a> {
    /// `earlier` are the names that the two ends had in a table like it.
    pub fn open(
        schema: &'a Schema,
        spec: &'a EdgeTable,
        earlier: Option<&[String; 2]>,
        nodes: &[Nodes<'_>],
        builder: &Builder<'_>,
    ) -> Result<Self> {
        let [source, _, destination] = schema.triplet(spec)?;
        let types = [source, destination]
            .map(|name| nodes.iter().position(|it| it.name() == name).expect("it was added"));
        let given =
            spec.src.iter().chain(&spec.dst).map(|it| &it.0).chain(earlier.into_iter().flatten());
        let type_names =
            [source, destination].into_iter().filter(|_| spec.target && source != destination);
        let clues = Clues {
            columns: given
                .map(String::as_str)
                .chain(other_names(schema, spec))
                .chain(type_names)
                .collect(),
            is_id: &|text| {
                let is_known = types.iter().any(|&it| nodes[it].ids.node(text).is_some());
                (is_known || types.iter().any(|&it| nodes[it].is_listed())).then_some(is_known)
            },
            header_key: "edges-header",
            flag: &|key| schema.flag(key),
        };
        let format = Format::new(spec.header, spec.delimiter.as_deref(), spec.encoding.as_deref())?;
        let table = Table::open(&spec.file, format, &clues, builder.writer.scratch_folder())?;
        let columns = end_columns(&table, schema, spec, earlier)?;
        check_listed_end(columns.map(|column| table.names[column].as_str()), types, nodes, schema)?;
        let mut fates = vec![UNUSED; table.names.len()];
        fates[columns[0]] = "the source";
        fates[columns[1]] = "the destination";
        Ok(Self {
            schema,
            spec,
            table,
            types,
            adds_nodes: true,
            columns,
            fates,
            rows: 0,
            skipped: 0,
            warning: None,
        })
    }

    pub fn end_names(&self) -> [String; 2] {
        self.columns.map(|column| self.table.names[column].clone())
    }

    pub fn is_unused(&self, column: usize) -> bool {
        self.fates[column] == UNUSED
    }

    /// The column that the option `key` names, which must have no use yet.
    pub fn other_column(&self, name: &str, key: &str) -> Result<usize> {
        let flag = self.schema.flag(key);
        let column = self.table.column(name, &flag)?;
        if self.is_unused(column) {
            return Ok(column);
        }
        let title = self.table.title(column);
        Err(Error::Usage(format!("{flag}: {title} is {} already", self.fates[column])))
    }

    /// Has [`read`](Self::read) fill in the cells of `column` too.
    pub fn set_fate(&mut self, column: usize, fate: &'static str) {
        self.fates[column] = fate;
    }

    /// Gives `take` each row with its source and destination, in order. `bytes_after` says how much
    /// memory it holds after a number of rows.
    pub fn read(
        &mut self,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
        bytes_after: impl Fn(u64) -> u64 + Sync,
        mut take: impl FnMut(Line<'_>, [u32; 2]) -> Result<()> + Send,
    ) -> Result<()> {
        self.read_all(nodes, builder, bytes_after, |line, edge| {
            edge.map_or(Ok(()), |it| take(line, it))
        })
    }

    /// The same, and also the lines that are no edge.
    pub fn read_all(
        &mut self,
        nodes: &mut [Nodes<'_>],
        builder: &Builder<'_>,
        bytes_after: impl Fn(u64) -> u64 + Sync,
        mut take: impl FnMut(Line<'_>, Option<[u32; 2]>) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { schema, spec, ref table, types, adds_nodes, columns, .. } = *self;
        let budget = builder.budget();
        let policy = builder.options.unknown_nodes.unwrap_or(UnknownNodes::Error);
        let listed = nodes[types[0]].listed.as_ref().map(|listed| &listed.rows);
        let has_nodes =
            listed.is_some_and(|rows| rows.edge_ends.is_some() && spec.is_at(&rows.table.path));
        let exact = columns.map(|column| ExactIds::of(table, column));
        let mut strangers = Strangers {
            table,
            schema,
            policy,
            adds_nodes,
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

        let others =
            (0..self.fates.len()).filter(|it| !self.is_unused(*it) && !columns.contains(it));
        let wanted: Vec<_> = columns.into_iter().chain(others).collect();
        table.read(&wanted, builder.monitor(), "reading edges", |batches| {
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
                    take(Line { batch, row }, edge)?;
                }
            }
            if let Some(seen) = &mut seen {
                seen.cover(most_nodes(nodes));
                seen.add(of_strangers.into_iter());
            }
            let ids: u64 = nodes.iter().map(Nodes::bytes).sum();
            let held = ids + bytes_after(rows);
            let holds_edges = bytes_after(rows) > bytes_after(0);
            budget
                .spare(held, if holds_edges { "holding the edges" } else { "holding the ids" })
                .map(drop)
        })?;
        rows -= strangers.node_rows;
        if strangers.skipped == rows && rows > 0 {
            return Err(invalid(&table.path, "no edge has both its ends in the table of nodes"));
        }
        let ends = columns.map(|column| table.names[column].as_str());
        let doubtful_id = seen.and_then(|seen| seen.doubtful_id(ends, &nodes[types[0]].ids));
        self.warning = doubtful_id.map(|id| two_kinds_warning(table, columns, id, schema));
        self.skipped = strangers.skipped;
        self.rows = rows;
        Ok(())
    }

    /// What was made of the table, once it has been read.
    pub fn summary(&self) -> String {
        let fates: Vec<_> = self.fates.iter().map(|&fate| fate.into()).collect();
        let mut summary = summary(&self.table, self.rows, &fates);
        summary.extend(self.note_on_skipped().map(|note| format!("\n  {note}")));
        summary
    }

    pub fn note_on_skipped(&self) -> Option<String> {
        (self.skipped > 0)
            .then(|| format!("{} edges with an unknown end are left out", self.skipped))
    }

    /// Tells the user that, and what is doubtful about it.
    pub fn report(&self, builder: &mut Builder<'_>) {
        builder.notes.push(self.summary());
        builder.warnings.extend(self.warning.clone());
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
    let Some(id) = listed.rows.id.map(|id| &table.names[id]) else { return Ok(()) };
    if !table.has_header || !names::same(id, destination) || names::same(id, source) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "--nodes lists the sources, but its ids are called {}, as the destinations are; swap the \
         two ends, or use a schema",
        shown(id)
    )))
}
