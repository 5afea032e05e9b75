//! Tables of nodes and edges, as they come out of a database or a spreadsheet.
//!
//! Nothing but the ids and the labels is held in memory. A table of nodes is read three times: for
//! its ids and a profile of each column, for its labels, and for its features. Lists and the
//! commonest categories are counted in a fourth pass. The exceptions are times and keys, and the edges
//! that carry data, have a column of relations or are those of a task on links: these are held.

mod amount_cells;
mod batch;
mod choose;
mod clock;
mod database_schema;
mod edges;
mod encode;
mod ends;
mod exact_ids;
mod examples;
mod feature;
mod first_pass;
mod flags;
mod forecast;
mod goal;
mod graph;
mod heading;
mod held_edges;
mod hints;
mod ids;
mod joined;
mod json_lines;
mod keys;
mod label_cells;
mod label_doubts;
mod label_form;
mod label_plan;
mod label_reader;
mod lake;
mod line;
mod link_task;
mod lists;
mod messages;
mod moment;
mod named_columns;
mod names;
mod negatives;
mod nodes;
mod number_column;
mod parquet;
mod profile;
mod readings;
mod relation_column;
mod replace;
mod request;
mod roles;
mod rows;
mod schema;
mod selection;
mod side_file;
mod split_cells;
mod summary;
mod survey;
mod table;
mod target;
mod target_rows;
mod task;
mod text;
mod time_column;
mod timed_links;
mod two_kinds;
mod unlabelled;
mod values;
mod vocabulary;
mod wish;
mod wishes;

use graphmill_dataset::Dataset;

pub(crate) use self::clock::Clock;
pub use self::flags::Tables;
use self::graph::Graph;
pub use self::named_columns::{ColumnCells, NamedColumn, read_columns, read_features};
pub use self::relation_column::relation_name;
pub(crate) use self::replace::replace_edges;
pub(crate) use self::schema::{ColumnName, EdgeTable, ExampleTable, NodeTable, Schema};
pub use self::schema::{Decimal, schema_as_toml};
pub use self::time_column::read_time;
use crate::builder::{Builder, DEFAULT_RELATION};
use crate::{Earlier, Error, ImportOptions, Result, TaskType, invalid};

pub(crate) fn read(schema: &Schema, builder: &mut Builder<'_>) -> Result<()> {
    builder.options.refuse(&["--split-name", "--task-name"], "tables")?;
    let like = builder.job.like;
    let earlier_links = like.and_then(Dataset::links);
    let asks_symmetry = builder.options.undirected.or(schema.directed.map(|it| !it)) == Some(true)
        || earlier_links.is_some_and(|links| links.relations[0].is_symmetric());
    if earlier_links.is_some() && schema.task.is_none() && builder.options.label.is_none() {
        builder.options.task.get_or_insert(TaskType::Link);
    }
    if let Some(earlier) = like {
        builder.options.undirected.get_or_insert(earlier.was_made_undirected());
        builder.options.deduplicate |= earlier.was_deduplicated();
    }
    let given = builder.options.clone();
    builder.wording = schema.wording();
    let mut schema = schema.clone();
    if let Some(earlier) = like {
        adopt_types(&mut schema, earlier)?;
    }
    let schema = &with_every_type(schema.merged_with(&mut builder.options)?)?;
    builder.options.undirected.get_or_insert(true);
    if schema.edges.is_empty() {
        refuse_options_of_edges(schema, &builder.options)?;
        builder.direction = Some("each foreign key is a relation with its reverse".into());
    }

    let options = &builder.options.clone();
    let of_like = like.map(Earlier::of_dataset);
    let mut graph = Graph::new(schema, options, of_like.as_ref().or(builder.job.trained));
    graph.read_nodes(builder)?;
    graph.read_edges(asks_symmetry, builder)?;
    graph.read_keys_and_examples(builder)?;
    if !graph.has_goal() && builder.job.follows_earlier() {
        // One schema serves labelled data and newer data without labels, so only flags must act.
        builder.options.restore_task_options(given);
    }
    graph.store(builder)
}

/// Refuses what cannot take effect on a schema that has keys, and no table of edges.
fn refuse_options_of_edges(schema: &Schema, options: &ImportOptions) -> Result<()> {
    let has_side_files = schema.nodes.iter().any(|nodes| nodes.node_features.is_some());
    let unused = [
        ("directed", options.undirected == Some(false)),
        ("deduplicate", options.deduplicate),
        ("unknown-nodes", options.unknown_nodes.is_some() && !has_side_files),
    ];
    match unused.into_iter().find(|(_, is_given)| *is_given) {
        Some((key, _)) => Err(Error::Usage(format!(
            "`{key}` concerns tables of edges, and has no effect on foreign keys"
        ))),
        None => Ok(()),
    }
}

/// Gives the two ends the types that `--src-type` and `--dst-type` gave them in `earlier`.
fn adopt_types(schema: &mut Schema, earlier: &Dataset) -> Result<()> {
    let graph = earlier.graph();
    let Some(relation) = graph.relations.first().filter(|_| schema.origin.is_none()) else {
        return Ok(());
    };
    if relation.name != DEFAULT_RELATION && schema.edges[0].relation.is_none() {
        if earlier.links().is_none() {
            return Ok(());
        }
        return Err(Error::Usage(format!(
            "--like: the earlier data set has the relation {}; give its --relation or its schema again",
            earlier.triplet(0)
        )));
    }
    let [source, destination] =
        [relation.source, relation.destination].map(|at| &earlier.node_types()[at].name);
    if !schema.edges[0].has_types() {
        schema.nodes[0].r#type = Some(source.clone());
        schema.edges[0].r#type = Some(format!("{source}:{DEFAULT_RELATION}:{destination}"));
    }
    Ok(())
}

/// Adds the node types that only the edges name.
fn with_every_type(mut schema: Schema) -> Result<Schema> {
    for edges in schema.edges.clone() {
        let [source, _, destination] = schema.triplet(&edges)?.map(String::from);
        for name in [source, destination] {
            if !schema.nodes.iter().any(|it| it.type_name() == name) {
                schema.nodes.push(NodeTable { r#type: Some(name), ..NodeTable::default() });
            }
        }
    }
    match schema.edges.is_empty() && !schema.has_keys() {
        true => Err(invalid(schema.origin.unwrap_or_default(), "there is no table of edges")),
        false => Ok(schema),
    }
}
