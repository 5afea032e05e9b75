//! The table of `--pairs`.

use std::path::Path;

use graphmill_dataset::{End, Pair};
use graphmill_import::{NamedColumn, read_columns};

use super::names::RelationNames;
use crate::infer::predict::id_list;
use crate::runtime::Context;
use crate::task::links::Links;
use crate::{Error, Result};

/// The pairs that the table at `path` names, in its order.
pub(super) fn read(context: &Context, path: &Path, links: &Links<'_>) -> Result<Vec<Pair>> {
    // The table may as well have the columns of the edges that were imported.
    let imported = links.dataset.edge_columns(links.target(0).relation);
    let end = |name, end: End| NamedColumn {
        name,
        other_name: imported.map(|names| names[end as usize].as_str()),
        is_required: true,
    };
    let relation =
        NamedColumn { name: "relation", other_name: None, is_required: links.has_relations() };
    let columns = [end("src", End::Source), end("dst", End::Destination), relation];
    let table = context.monitored(|monitor| read_columns(path, &columns, monitor))?;
    let [sources, destinations, relations] = &table.cells[..] else {
        unreachable!("there are cells for each column");
    };
    if sources.is_empty() {
        return Err(Error::in_file(path, "there is no pair in the file"));
    }
    let fail = |row: usize, problem: String| {
        Error::in_file(path, format!("{}: {problem}", table.places[row]))
    };

    let names = RelationNames::new(links);
    let mut pairs = Vec::with_capacity(sources.len());
    for row in 0..sources.len() {
        let name = relations.get(row).map(String::as_str);
        let relation = names.find(name).map_err(|problem| fail(row, problem))?;
        pairs.push(Pair { relation, source: 0, destination: 0 });
    }
    for (node_type, nodes) in links.dataset.node_types().iter().enumerate() {
        for (end, cells) in [(End::Source, sources), (End::Destination, destinations)] {
            let has_type =
                |&row: &usize| links.target(pairs[row].relation).node_type(end) == node_type;
            let rows: Vec<_> = (0..pairs.len()).filter(has_type).collect();
            if rows.is_empty() {
                continue;
            }
            let ids: Vec<_> = rows.iter().map(|&row| cells[row].clone()).collect();
            let found = id_list::find(&ids, nodes, None, |at, problem| fail(rows[at], problem))?;
            for (row, node) in rows.into_iter().zip(found) {
                match end {
                    End::Source => pairs[row].source = node,
                    End::Destination => pairs[row].destination = node,
                }
            }
        }
    }
    Ok(pairs)
}
