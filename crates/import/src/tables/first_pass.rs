//! The first pass over a table of nodes, which numbers its ids and profiles its columns.

use std::path::Path;

use graphmill_dataset::MAX_NODES;

use super::ends::{earlier_ends, end_columns};
use super::exact_ids::ExactIds;
use super::feature::Feature;
use super::ids::IdTable;
use super::joined::Joined;
use super::label_plan::LabelPlan;
use super::line::Line;
use super::readings::Readings;
use super::request::Request;
use super::roles::Roles;
use super::rows::{NodeRows, Row};
use super::selection::{SeenRows, Selection};
use super::survey::Survey;
use super::table::Table;
use super::text::{Clues, Format};
use super::values::Reading;
use crate::budget::Budget;
use crate::builder::Builder;
use crate::{Error, Result, TaskType, invalid, shown};

/// The memory that the ids take is checked whenever this many more have come.
const IDS_PER_CHECK: u32 = 1 << 16;

/// What the first pass over a table of nodes has decided.
pub(super) struct Listed<'a> {
    pub rows: NodeRows,
    pub roles: Roles<'a>,
    pub features: Vec<Feature>,
    /// How the column of `--split-by` is read.
    pub time_reading: Reading,
    pub label_plan: LabelPlan,
    /// What follows its summary.
    pub notes: Vec<String>,
    /// The number of its rows.
    pub count: u32,
}

/// Reads `rows`, and adds any ids of theirs to `ids`.
pub(super) fn read<'a>(
    mut rows: NodeRows,
    request: &Request<'a>,
    ids: &mut IdTable,
    builder: &mut Builder<'_>,
) -> Result<Listed<'a>> {
    let mut roles = request.roles(&rows)?;
    let mut survey = Survey::new(&roles, rows.id);
    if !request.defers_features() {
        survey.add_candidates(&roles);
    }
    // Some column must be read for the rows to be counted.
    let others =
        rows.id.into_iter().chain(roles.time).chain(request.taken.first().map(|it| it.column));
    let keys = request.key_columns(&rows.table)?;
    let wanted: Vec<_> =
        survey.columns().chain(others.chain(keys.first().map(|it| it.0)).take(1)).collect();
    let mut register = Register {
        rows: &rows,
        request,
        budget: builder.budget(),
        exact: rows.id.map(|id| ExactIds::of(&rows.table, id)),
        ids,
        unnamed: 0,
        repeated: 0,
    };
    let budget = builder.budget();
    let mut add_rows = |rows: &[Row<'_>]| {
        survey.add(rows);
        budget.spare(survey.bytes(), "holding the values of the columns").map(drop)
    };
    let is_node = |line: Line<'_>| register.add(line);
    rows.read_own(&wanted, builder.monitor(), "reading nodes", is_node, &mut add_rows)?;
    let Register { unnamed, repeated, .. } = register;
    rows.repeated = repeated;
    // A table of events may have none yet, in the period that an export covers.
    let needs_labels = !roles.labels.is_empty() && request.earlier_labels.is_none();
    let may_be_empty = (roles.time.is_some() || request.spec.takes_times) && !needs_labels;
    if ids.len() + unnamed == 0 && !may_be_empty {
        return Err(invalid(&rows.table.path, "the table has no rows"));
    }
    let mut notes = Vec::new();
    if let Some(joined) = &mut rows.joined {
        notes.push(joined.settle_ids(ids, request)?);
        rows.read_added(add_rows)?;
    }
    survey.check_guessed_id(&rows.table, request)?;

    let readings = Readings::new(&rows, request, survey.profiles());
    let count = ids.len() + unnamed;
    let mut features = Vec::new();
    if !request.defers_features() {
        let rows = SeenRows { rows: &rows, ids, count, is_seen: &|_| true };
        let selection =
            Selection { request, rows, readings: &readings, profiles: &survey.candidates };
        features = selection.features(&mut roles, builder)?;
    }
    let time_reading = match &survey.order {
        Some(profile) => readings.order_reading(profile)?,
        None => Reading::Point,
    };
    let earlier_task = request.earlier_labels.map(|it| TaskType::of(it.kind));
    let task = request.options.task.or(earlier_task);
    if let Some((asked, earlier)) = task.zip(earlier_task).filter(|(asked, earlier)| {
        (*asked == TaskType::Regression) != (*earlier == TaskType::Regression)
    }) {
        let flag = request.schema.flag("task");
        return Err(Error::Usage(format!("{flag} is {asked}, and that of --like is {earlier}")));
    }
    let label_plan = LabelPlan::choose(&survey, &readings, task, request.schema)?;
    Ok(Listed { rows, roles, features, time_reading, label_plan, notes, count })
}

pub(super) fn open_rows(
    path: &Path,
    request: &Request<'_>,
    builder: &Builder<'_>,
) -> Result<NodeRows> {
    let spec = request.spec;
    let open = |path: &Path, header: Option<bool>, header_key| {
        let format = Format::new(header, spec.delimiter.as_deref(), spec.encoding.as_deref())?;
        let clues = Clues {
            columns: request.names(),
            is_id: &|_| Some(false),
            header_key,
            flag: &|key| request.schema.flag(key),
        };
        Table::open(path, format, &clues, builder.writer.scratch_folder())
    };
    let table = open(path, spec.header, "nodes-header")?;
    let id = request.id_column(&table)?;
    let joined = spec.joined_table().map(|path| {
        let second = open(path, spec.node_features_header, "node-features-header")?;
        let id_name =
            id.filter(|_| table.has_header && second.has_header).map(|id| &*table.names[id]);
        Joined::read(second, id_name, request, builder)
    });
    let joined = joined.transpose()?;
    let edge_ends = edge_ends(&table, id, request, builder)?;
    Ok(NodeRows::new(table, id, edge_ends, joined))
}

/// The columns of the ends, if some rows of `table` are nodes and the others are the edges between
/// them, as Neo4j exports a graph. Where each row has ends, or is an end itself, it is both.
fn edge_ends(
    table: &Table,
    id: Option<usize>,
    request: &Request<'_>,
    builder: &Builder<'_>,
) -> Result<Option<[usize; 2]>> {
    let Request { schema, spec, .. } = request;
    for edges in schema.edges.iter().filter(|edges| edges.is_at(&table.path)) {
        let names = schema.triplet(edges)?;
        if [names[0], names[2]] != [spec.type_name(); 2] {
            continue;
        }
        let ends = end_columns(table, schema, edges, earlier_ends(builder.job.like, edges, names))?;
        if id.is_none_or(|id| ends.contains(&id)) {
            continue;
        }
        let mut has_nodes = false;
        table.read(&ends, builder.monitor(), "telling nodes from edges", |batches| {
            has_nodes |= Line::all(batches).any(|line| !line.has_any(ends));
            Ok(())
        })?;
        if has_nodes {
            return Ok(Some(ends));
        }
    }
    Ok(None)
}

/// Gives each line that is a node its number.
struct Register<'a> {
    rows: &'a NodeRows,
    request: &'a Request<'a>,
    budget: Budget,
    exact: Option<ExactIds<'a>>,
    ids: &'a mut IdTable,
    /// The rows so far, if they have no ids.
    unnamed: u32,
    repeated: u64,
}

impl Register<'_> {
    /// Returns whether `line` is a node.
    fn add(&mut self, line: Line<'_>) -> Result<bool> {
        let Some(exact) = &self.exact else {
            if u64::from(self.unnamed) == MAX_NODES {
                return Err(line.error(format!("over the limit of {MAX_NODES} rows")));
            }
            self.unnamed += 1;
            return Ok(true);
        };
        let id = exact.text(line)?;
        let is_repeated = self.ids.node(&id).is_some();
        if is_repeated && self.request.options.keep_first {
            self.repeated += 1;
            return Ok(false);
        }
        if id.is_empty() || is_repeated {
            return Err(self.wrong_id(line, &id));
        }
        let node = self.ids.add_node(&id).map_err(|problem| line.error(problem))?;
        if node.is_multiple_of(IDS_PER_CHECK) {
            let joined = self.rows.joined.as_ref().map_or(0, Joined::bytes);
            self.budget.spare(self.ids.bytes() + joined, "holding the ids")?;
        }
        Ok(true)
    }

    fn wrong_id(&self, line: Line<'_>, id: &str) -> Error {
        let flag = |key| self.request.schema.flag(key);
        let problem = match id {
            "" => "the id is empty".into(),
            _ => format!(
                "the id {} is that of an earlier row too, and {} takes the first of such rows",
                shown(id),
                flag("keep-first")
            ),
        };
        let title = self.rows.id_title();
        line.error(format!("{problem}; the ids are {title}, and {} names another", flag("id")))
    }
}
