//! The first pass over a table of nodes, which numbers its ids and profiles its columns.

use std::path::Path;

use graphmill_dataset::{Dataset, TaskKind};
use rayon::prelude::*;

use super::choose::MAX_CATEGORIES;
use super::exact_ids::ExactIds;
use super::ids::IdTable;
use super::joined::Joined;
use super::label_form::LabelSigns;
use super::nodes::Listed;
use super::profile::Profile;
use super::readings::Readings;
use super::roles::{Request, Roles};
use super::rows::{Line, NodeRows, Row};
use super::selection::Selection;
use super::table::Table;
use super::text::{Clues, Format};
use super::unlabelled::Unlabelled;
use super::values::Reading;
use super::wishes::Scale;
use crate::budget::Budget;
use crate::builder::Builder;
use crate::{Error, Result, TaskType, invalid, shown};

const COLUMNS_PER_TASK: usize = 16;
/// The memory that the ids take is checked whenever this many more have come.
const IDS_PER_CHECK: u32 = 1 << 16;

/// Reads the table at `path`, and adds its nodes to `ids`.
pub(super) fn read<'a>(
    path: &Path,
    request: &Request<'a>,
    ids: &mut IdTable,
    builder: &mut Builder<'_>,
) -> Result<Listed<'a>> {
    let mut rows = open_rows(path, request, builder)?;
    let mut roles = request.roles(&rows)?;
    let mut survey = Survey::new(&roles, rows.id);
    let wanted: Vec<_> = survey.columns().chain([rows.id]).collect();
    let mut register = Register {
        rows: &rows,
        request,
        budget: builder.budget(),
        exact: ExactIds::of(&rows.table, rows.id),
        has_edges: request.schema.has_edges_in(path),
        ids,
        repeated: 0,
        edges: 0,
    };
    let add_rows = |rows: &[Row<'_>]| survey.add(rows);
    rows.read_own(&wanted, builder.monitor(), "reading nodes", |it| register.add(it), add_rows)?;
    let Register { repeated, edges, .. } = register;
    rows.has_skipped = repeated + edges > 0;
    if ids.len() == 0 {
        return Err(invalid(path, "the table has no rows"));
    }
    let mut notes = Vec::new();
    if let Some(joined) = &mut rows.joined {
        notes.push(joined.settle_ids(ids, request)?);
        rows.read_added(|rows| survey.add(rows))?;
    }
    survey.check_guessed_id(&rows.table, request)?;

    let Survey { profiles, label_signs, .. } = survey;
    let profiles = &profiles[..profiles.len() - usize::from(roles.is_id_a_guess)];
    let readings = Readings::new(&rows.table, request.schema, request.spec.decimal, profiles);
    let selection = Selection { request, rows: &rows, ids, readings: &readings, profiles };
    let features = selection.features(&mut roles, builder)?;
    let time_reading = match profiles.last().filter(|_| roles.split_by.is_some()) {
        Some(profile) => readings.order_reading(profile)?,
        None => Reading::Point,
    };
    let earlier_task = builder.job.like.and_then(Dataset::task).map(|task| match task.kind {
        TaskKind::Multiclass => TaskType::Classification,
        TaskKind::Multilabel => TaskType::Multilabel,
    });
    let task = request.options.task.or(earlier_task);
    let label_form = label_signs.form(task, readings.has_decimal_commas());
    Ok(Listed { rows, roles, features, time_reading, label_form, repeated, notes })
}

fn open_rows(path: &Path, request: &Request<'_>, builder: &Builder<'_>) -> Result<NodeRows> {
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
        let id_name = (table.has_header && second.has_header).then(|| table.names[id].as_str());
        Joined::read(second, id_name, request, builder)
    });
    let joined = joined.transpose()?;
    Ok(NodeRows::new(table, id, joined))
}

/// Gives each line that is a node its number.
struct Register<'a> {
    rows: &'a NodeRows,
    request: &'a Request<'a>,
    budget: Budget,
    exact: ExactIds<'a>,
    /// Whether the file is a table of edges too, as Neo4j exports a graph.
    has_edges: bool,
    ids: &'a mut IdTable,
    /// The lines that are left out.
    repeated: u64,
    edges: u64,
}

impl Register<'_> {
    /// Returns whether `line` is a node.
    fn add(&mut self, line: Line<'_>) -> Result<bool> {
        let id = self.exact.text(line)?;
        if id.is_empty() && self.has_edges {
            self.edges += 1;
            return Ok(false);
        }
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
        let title = self.rows.table.title(self.rows.id);
        line.error(format!("{problem}; the ids are {title}, and {} names another", flag("id")))
    }
}

/// What is found out about the cells.
struct Survey<'a> {
    /// Of each candidate, then of the column that a split follows, then of an id that is a guess.
    profiles: Vec<Profile>,
    is_id_a_guess: bool,
    label: Option<usize>,
    unlabelled: Unlabelled<'a>,
    label_signs: LabelSigns,
}

impl<'a> Survey<'a> {
    fn new(roles: &Roles<'a>, id: usize) -> Self {
        let mut profiles = Vec::new();
        for candidate in &roles.candidates {
            let mut profile = Profile::new(candidate.column, candidate.most_categories());
            profile.keeps_logs = candidate.scale == Some(Scale::Log);
            profiles.push(profile);
        }
        profiles.extend(roles.split_by.map(|column| Profile::new(column, MAX_CATEGORIES)));
        profiles.extend(roles.is_id_a_guess.then(|| Profile::new(id, 0)));
        Self {
            profiles,
            is_id_a_guess: roles.is_id_a_guess,
            label: roles.label,
            unlabelled: roles.unlabelled,
            label_signs: LabelSigns::default(),
        }
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        self.profiles.iter().map(|profile| profile.column).chain(self.label)
    }

    fn add(&mut self, rows: &[Row<'_>]) -> Result<()> {
        self.profiles.par_chunks_mut(COLUMNS_PER_TASK).for_each(|profiles| {
            for &row in rows {
                profiles.iter_mut().for_each(|profile| profile.add(row));
            }
        });
        let Some(label) = self.label else { return Ok(()) };
        let cells = rows.iter().map(|row| row.cell(label));
        for cell in cells.filter(|&cell| self.unlabelled.find(cell).is_none()) {
            self.label_signs.add(cell);
        }
        Ok(())
    }

    /// Refuses to take the first column for the ids if another has the same numbers.
    fn check_guessed_id(&self, table: &Table, request: &Request<'_>) -> Result<()> {
        let Some((id, others)) = self.profiles.split_last().filter(|_| self.is_id_a_guess) else {
            return Ok(());
        };
        let Some(rival) = others.iter().find(|other| other.is_reordering_of(id)) else {
            return Ok(());
        };
        Err(Error::Usage(format!(
            "{}: {} and {} could both be the ids; name one with {}",
            table.path.display(),
            table.title(id.column),
            table.title(rival.column),
            request.schema.flag("id")
        )))
    }
}
