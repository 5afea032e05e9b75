//! Tables of nodes and edges, as they come out of a database or a spreadsheet.
//!
//! Nothing but the ids and the labels is held in memory. A table of nodes is read three times: for
//! its ids and a profile of each column, for its labels, and for its features. Lists and the
//! commonest categories are counted in a fourth pass. The exceptions are the edges of a task on links
//! and those with a column of relations, which are held.

mod amount_cells;
mod batch;
mod choose;
mod clock;
mod edges;
mod encode;
mod ends;
mod exact_ids;
mod feature;
mod first_pass;
mod heading;
mod hints;
mod ids;
mod joined;
mod json_lines;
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
mod named_columns;
mod names;
mod negatives;
mod nodes;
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
mod two_kinds;
mod unlabelled;
mod values;
mod vocabulary;
mod wish;
mod wishes;

use graphmill_base::require_disk;
use graphmill_dataset::Dataset;

use self::edges::EdgeRows;
use self::messages::Messages;
pub use self::named_columns::{ColumnCells, NamedColumn, read_columns};
use self::nodes::Nodes;
pub use self::relation_column::relation_name;
pub(crate) use self::replace::replace_edges;
use self::request::Request;
pub(crate) use self::schema::{ColumnName, EdgeTable, NodeTable, Schema};
pub use self::schema::{Decimal, Tables};
use self::side_file::SideFile;
use self::task::Task;
use crate::builder::{Builder, DEFAULT_RELATION};
use crate::{Error, Result, TaskType, UnknownNodes, invalid, shown};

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
    let mut schema = schema.merged_with(&mut builder.options)?;
    if let Some(earlier) = like {
        adopt_types(&mut schema, earlier)?;
    }
    let schema = &with_every_type(schema)?;
    builder.options.undirected.get_or_insert(true);

    let (options, mut nodes, mut task) = (builder.options.clone(), Vec::new(), None);
    for spec in &schema.nodes {
        let like = like.map(|earlier| earlier_columns(earlier, spec.type_name())).transpose()?;
        let may_guess_label = task.is_none() && schema.nodes.iter().all(|it| it.label.is_none());
        let mut own = Nodes::read(
            Request { schema, spec, options: &options, like, may_guess_label },
            builder,
        )?;
        task = Task::read(&mut own, builder)?.map(|it| (nodes.len(), it)).or(task);
        nodes.push(own);
    }
    let has_negatives = schema.edges.iter().any(|spec| spec.negatives.is_some());
    if options.unknown_nodes == Some(UnknownNodes::Error)
        && !has_negatives
        && !nodes.iter().any(Nodes::is_listed)
    {
        options.refuse(&["--unknown-nodes"], "edges without a table of nodes")?;
    }
    if nodes.iter().all(|own| own.listed.is_none()) {
        options.refuse(&["--keep-first"], "edges without a table of nodes")?;
    }
    if let Some(spec) = schema.nodes.iter().find(|it| !it.unlabelled.is_empty() && like.is_none()) {
        let is_labelled = |(at, _): &(usize, Task)| nodes[*at].name() == spec.type_name();
        if !task.as_ref().is_some_and(is_labelled) {
            return Err(Error::Usage(format!("{} needs a label", schema.flag("unlabelled"))));
        }
    }
    let mut bytes = 0;
    for own in nodes.iter().filter(|it| it.width() > 0 && !options.link) {
        bytes +=
            u64::from(own.rows) * (own.width() * builder.stored_dtype(own.dtype()).size()) as u64;
    }
    require_disk(builder.writer.scratch_folder(), bytes, "storing the features")?;

    let mut messages = Vec::new();
    for spec in schema.edges.iter().filter(|spec| !spec.target) {
        let rows = open_edges(schema, spec, &nodes, builder)?;
        messages.push(Messages::read(rows, &mut nodes, builder)?);
    }
    let mut links = None;
    if let Some(spec) = schema.edges.iter().find(|spec| spec.target) {
        let rows = open_edges(schema, spec, &nodes, builder)?;
        links = Some(link_task::read(rows, asks_symmetry, &mut nodes, builder)?);
    }

    let origin = schema.origin.as_ref().unwrap_or(&schema.edges[0].file);
    for mut own in nodes {
        settle_side_ids(&mut own, builder)?;
        let (name, added, is_listed) = (own.name(), own.ids.len() - own.rows, own.is_listed());
        let node_type = builder.add_node_type(name, own.ids.len().into(), origin)?;
        own.store(node_type, builder)?;
        match (is_listed, added) {
            (true, 0) => {}
            (true, _) => builder
                .notes
                .push(format!("{added} nodes of type '{name}' are added, without a label")),
            (false, _) => builder
                .notes
                .push(format!("the {added} nodes of type '{name}' are those of the edges")),
        }
    }
    match (task, links) {
        (_, Some(links)) => link_task::store(links, origin, builder)?,
        (Some((node_type, task)), None) => task.store(node_type, origin, builder)?,
        // One schema serves labelled data and newer data without labels, so only flags must act.
        (None, None) if like.is_some() => builder.options.restore_task_options(given),
        (None, None) if builder.staged.is_some() => {}
        (None, None) => builder.notes.push(format!(
            "there are no labels to train on; {} names their column",
            schema.flag("label")
        )),
    }
    messages.into_iter().try_for_each(|table| table.store(origin, builder))
}

fn open_edges<'a>(
    schema: &'a Schema,
    spec: &'a EdgeTable,
    nodes: &[Nodes<'_>],
    builder: &Builder<'_>,
) -> Result<EdgeRows<'a>> {
    let earlier = ends::earlier_ends(builder.job.like, spec, schema.triplet(spec)?);
    EdgeRows::open(schema, spec, earlier, nodes, builder)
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
    match schema.edges.is_empty() {
        true => Err(invalid(schema.origin.unwrap_or_default(), "there is no table of edges")),
        false => Ok(schema),
    }
}

fn earlier_columns<'a>(
    earlier: &'a Dataset,
    name: &str,
) -> Result<&'a graphmill_dataset::NodeColumns> {
    let nodes = earlier.node_types().iter().find(|it| it.name == name);
    let problem = match nodes.map(|it| &it.columns) {
        Some(Some(columns)) => return Ok(columns),
        Some(None) => "was not imported from tables".into(),
        None => format!("has no node type '{name}'"),
    };
    Err(Error::Usage(format!("--like: {} {problem}", earlier.path().display())))
}

/// Deals with the ids that only a side file has, as with those of edges.
fn settle_side_ids(nodes: &mut Nodes<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let (Some((SideFile::Indices(side), _)), Some(path)) =
        (&nodes.side, &nodes.request.spec.node_features)
    else {
        return Ok(());
    };
    let strangers: Vec<_> = side.ids.iter().filter(|id| nodes.ids.node(id).is_none()).collect();
    match (builder.options.unknown_nodes, strangers.first()) {
        (_, None) => {}
        (Some(UnknownNodes::Skip), _) => {
            builder.notes.push(format!(
                "{} ids of {} are no nodes, and are left out",
                strangers.len(),
                path.display()
            ));
        }
        (None | Some(UnknownNodes::Error), Some(id)) if nodes.listed.is_some() => {
            let flag = nodes.request.schema.flag("unknown-nodes");
            return Err(invalid(
                path,
                format!(
                    "the id {} is not in the table of nodes; {flag} can skip or add such ids",
                    shown(id)
                ),
            ));
        }
        _ => strangers
            .iter()
            .try_for_each(|id| nodes.ids.add(id).map(drop))
            .map_err(|it| invalid(path, it))?,
    }
    Ok(())
}
