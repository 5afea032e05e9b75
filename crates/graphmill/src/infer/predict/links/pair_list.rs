//! The table of `--pairs`.

use std::path::Path;

use graphmill_dataset::{End, Pair, Time};

use super::names::RelationNames;
use crate::Result;
use crate::infer::predict::id_list;
use crate::infer::predict::pair_table::PairTable;
use crate::runtime::Context;
use crate::task::links::Links;

/// The pairs that a table names, in its order.
pub(super) struct PairList {
    pub pairs: Vec<Pair>,
    /// If the links have times.
    pub times: Option<Vec<Time>>,
}

/// Without a column of times, the pairs are all `at` one.
pub(super) fn read(
    context: &Context,
    path: &Path,
    links: &Links<'_>,
    at: Option<Time>,
) -> Result<PairList> {
    let table = PairTable::read(
        context,
        path,
        links.dataset,
        links.target(0).relation,
        links.has_relations(),
    )?;
    let PairTable { ends: [sources, destinations], relations, .. } = &table;
    let fail = |row, problem| table.error(row, problem);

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
    Ok(PairList { pairs, times: table.times(links.dataset, at)? })
}
