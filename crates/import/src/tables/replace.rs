//! A table of edges among the nodes of another source, in place of that source's own edges.

use graphmill_dataset::NodeType;

use super::edges::EdgeRows;
use super::flags::Tables;
use super::ids::IdTable;
use super::link_task;
use super::nodes::Nodes;
use super::request::Request;
use super::schema::{NodeTable, Schema};
use crate::budget::Budget;
use crate::builder::{Builder, DEFAULT_RELATION};
use crate::{Error, Result, UnknownNodes};

/// An id in a table of ids, if it is short.
const BYTES_PER_ID: u64 = 64;

/// Gives `builder`, which has nodes and no relation, the edges of `tables` and a task on them.
pub(crate) fn replace_edges(tables: &Tables, builder: &mut Builder<'_>) -> Result<()> {
    if tables.nodes.is_some() || tables.node_features.is_some() {
        return Err(Error::Usage("the nodes and their features are those of the source".into()));
    }
    if builder.options.unknown_nodes == Some(UnknownNodes::Add) {
        return Err(Error::Usage("--unknown-nodes add: the nodes are those of the source".into()));
    }
    let asks_symmetry = builder.options.undirected == Some(true);
    let source = builder.writer.preview()?;
    let mut schema = Schema::of(tables);
    match source.node_types() {
        _ if schema.edges[0].has_types() => {}
        [only] => schema.edges[0].r#type = Some(format!("{0}:{DEFAULT_RELATION}:{0}", only.name)),
        _ => {
            let problem = "the source has several node types; say which the edges join with \
                           --src-type and --dst-type";
            return Err(Error::Usage(problem.into()));
        }
    }
    let table_of =
        |it: &NodeType| NodeTable { r#type: Some(it.name.clone()), ..NodeTable::default() };
    schema.nodes = source.node_types().iter().map(table_of).collect();
    let schema = &schema.merged_with(&mut builder.options)?;
    builder.options.undirected.get_or_insert(true);

    let spec = &schema.edges[0];
    let [source_type, _, destination_type] = schema.triplet(spec)?;
    let ends = [
        builder.node_type(source_type, &spec.file)?,
        builder.node_type(destination_type, &spec.file)?,
    ];
    let options = builder.options.clone();
    let mut nodes = Vec::new();
    for (number, (spec, stored)) in schema.nodes.iter().zip(source.node_types()).enumerate() {
        let is_an_end = ends.contains(&number);
        let ids = if is_an_end { ids_of(stored, builder.budget())? } else { IdTable::default() };
        nodes.push(Nodes::of_source(Request::new(schema, spec, &options), ids));
    }
    let rows = EdgeRows::open(schema, spec, None, &nodes, builder)?;
    let links = link_task::read(rows, asks_symmetry, &mut nodes, builder)?;
    builder.notes.push("the source's own edges are left out".into());
    link_task::store(links, &spec.file, builder)
}

fn ids_of(nodes: &NodeType, budget: Budget) -> Result<IdTable> {
    budget.spare(u64::from(nodes.count) * BYTES_PER_ID, "holding the ids")?;
    let mut ids = IdTable::default();
    for node in 0..nodes.count {
        ids.add_node(&nodes.ids.get(node)?.to_string()).map_err(Error::Memory)?;
    }
    Ok(ids)
}
