//! A table of edges: its two columns of ids, into a sorter.

use rayon::prelude::*;

use super::batch::Batch;
use super::ids::Digest;
use super::names;
use super::nodes::Nodes;
use super::schema::{EdgeTable, Schema};
use super::summary::summary;
use super::table::Table;
use super::text::{Clues, Format};
use super::values::{is_missing, is_null};
use crate::builder::Builder;
use crate::edges::EdgeSorter;
use crate::{Error, Result, UnknownNodes, invalid, shown};

const KEYS: [&str; 2] = ["src", "dst"];
const NOT_FOUND: u32 = u32::MAX;

/// A table that has been read, and waits for the nodes to be counted.
pub(super) struct Edges {
    pub sorter: EdgeSorter,
    pub columns: [String; 2],
    pub summary: String,
}

fn end_columns(
    table: &Table,
    schema: &Schema,
    spec: &EdgeTable,
    earlier: Option<&[String; 2]>,
) -> Result<[usize; 2]> {
    let find = |end: usize| match [&spec.src, &spec.dst][end] {
        Some(name) => table.column(&name.0, &schema.flag(KEYS[end])).map(Some),
        None => {
            let mut named = (0..table.names.len()).filter(|&it| {
                let (name, are_two) = (&table.names[it], table.names.len() == 2);
                names::edge_end(name).or_else(|| names::hinted_end(name).filter(|_| are_two))
                    == Some(end)
            });
            let only = named.next().filter(|_| named.next().is_none());
            Ok(earlier.and_then(|it| table.named(&it[end])).or(only))
        }
    };
    // The index that pandas writes has no name.
    let real: Vec<_> = (0..table.names.len())
        .filter(|&it| table.names.len() == 2 || !table.names[it].is_empty())
        .collect();
    let [src, dst] = KEYS.map(|key| schema.flag(key));
    match (find(0)?, find(1)?, &real[..]) {
        (Some(a), Some(b), _) if a == b => {
            Err(Error::Usage(format!("{src} and {dst} are both {}", table.title(a))))
        }
        (Some(a), Some(b), _) | (None, None, &[a, b]) => {
            Ok([table.readable(a)?, table.readable(b)?])
        }
        (Some(one), None, &[a, b]) if real.contains(&one) => {
            Ok([one, table.readable(a + b - one)?])
        }
        (None, Some(one), &[a, b]) if real.contains(&one) => {
            Ok([table.readable(a + b - one)?, one])
        }
        (.., [] | [_]) => Err(invalid(
            &table.path,
            format!(
                "edges need two columns, and there is one; {} says what separates them",
                schema.flag("delimiter")
            ),
        )),
        _ => Err(Error::Usage(format!(
            "{}: say which columns are an edge's ends with {src} and {dst}; {}",
            table.path.display(),
            table.listing()
        ))),
    }
}

/// Resolves the ids that a plain lookup did not.
struct Strangers<'a> {
    table: &'a Table,
    schema: &'a Schema,
    policy: UnknownNodes,
    skipped: u64,
}

impl Strangers<'_> {
    #[cold]
    fn resolve(
        &self,
        nodes: &mut Nodes<'_>,
        batch: &Batch,
        row: usize,
        column: usize,
    ) -> Result<Option<u32>> {
        let (id, flag) = (batch.cell(row, column).text(), || self.schema.flag("unknown-nodes"));
        let is_among_numbers =
            || nodes.ids.iter().next().is_some_and(|it| it.parse::<f64>().is_ok());
        let is_empty = is_null(&id) || (is_missing(&id) && is_among_numbers());
        let problem = match nodes.ids.node_however_written(&id) {
            Some(node) => return Ok(Some(node)),
            None if self.policy == UnknownNodes::Skip && (is_empty || nodes.is_listed()) => {
                return Ok(None);
            }
            None if is_empty => format!(
                "{} is empty; setting {} to skip leaves such edges out",
                self.table.title(column),
                flag()
            ),
            None if self.policy == UnknownNodes::Add || !nodes.is_listed() => {
                return nodes
                    .ids
                    .add_node(&id)
                    .map(Some)
                    .map_err(|problem| batch.error(row, problem));
            }
            None => {
                let among =
                    nodes.listed.as_ref().map_or("the rows of the side file".into(), |it| {
                        format!("{} of {}", it.table.title(it.roles.id), it.table.path.display())
                    });
                format!(
                    "the id {} is not in {among}; {} skip leaves such edges out, and add adds their nodes",
                    shown(&id),
                    flag()
                )
            }
        };
        Err(batch.error(row, problem))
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
        let held = |nodes: &[Nodes<'_>]| nodes.iter().map(|it| it.ids.bytes()).sum();
        // Half of what is spare is kept for the ids that the edges bring.
        let sorting = budget.spare(held(nodes), "holding the ids")? / 2;
        let mut sorter = builder.sorter_within(types[0] == types[1], sorting)?;
        let policy = builder.options.unknown_nodes.unwrap_or(UnknownNodes::Error);
        let (mut strangers, mut rows) =
            (Strangers { table: &table, schema, policy, skipped: 0 }, 0);

        table.read(&columns, builder.monitor(), "reading edges", |batches| {
            let look_up = |batch: &Batch| {
                [0, 1].map(|end| {
                    let digests: Vec<_> = (0..batch.rows())
                        .map(|row| Digest::of(&batch.cell(row, columns[end]).text()))
                        .collect();
                    nodes[types[end]].ids.find_all(&digests, NOT_FOUND)
                })
            };
            let found: Vec<_> = batches.par_iter().map(look_up).collect();
            for (batch, [sources, destinations]) in batches.iter().zip(found) {
                rows += batch.rows() as u64;
                for (row, pair) in sources.into_iter().zip(destinations).enumerate() {
                    let mut end = |end: usize, node: u32| match node {
                        NOT_FOUND => {
                            strangers.resolve(&mut nodes[types[end]], batch, row, columns[end])
                        }
                        node => Ok(Some(node)),
                    };
                    match end(0, pair.0)?.zip(end(1, pair.1)?) {
                        Some((source, destination)) => sorter.push(source, destination)?,
                        None => strangers.skipped += 1,
                    }
                }
            }
            budget.spare(held(nodes) + sorting / 2, "holding the ids").map(drop)
        })?;
        sorter.rest()?;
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
        Ok(Self { sorter, columns: columns.map(|it| table.names[it].clone()), summary })
    }
}
