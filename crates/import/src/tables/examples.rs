//! Labels of nodes at given times, and reading those that the user has made.

use graphmill_dataset::{NEVER, Period, Time};

use super::names::USUAL_SPLIT_COLUMN;
use super::nodes::Nodes;
use super::request::{Request, Taken};
use super::schema::{ExampleTable, Schema, Typed};
use super::table::Table;
use super::task::Task;
use super::text::{Clues, Format};
use crate::builder::Builder;
use crate::time_split::TimedExamples;
use crate::{Result, invalid, shown};

pub(super) struct TimedTask {
    pub node_type: usize,
    /// For each example.
    pub nodes: Vec<u32>,
    pub times: Vec<Time>,
    pub horizon: Option<Time>,
    pub task: Task,
}

/// The place among `nodes` of the type that the `section` of a schema names.
pub(super) fn find_type(
    schema: &Schema,
    section: &str,
    name: &str,
    nodes: &[Nodes<'_>],
) -> Result<usize> {
    nodes.iter().position(|it| it.name() == name).ok_or_else(|| {
        let known = nodes.iter().map(Nodes::name).collect::<Vec<_>>().join(", ");
        invalid(
            schema.place(),
            format!("{section} has the type '{name}', which is no table; the tables are {known}"),
        )
    })
}

/// The length of time that a schema has under `key`.
pub(super) fn read_length(
    schema: &Schema,
    key: &str,
    text: &Typed,
    builder: &Builder<'_>,
) -> Result<Time> {
    let wrong = |expected| {
        invalid(schema.place(), format!("`{key}` is {}; expected {expected}", shown(&text.0)))
    };
    builder.scale().read_length(&text.0).map_err(wrong)
}

fn open(schema: &Schema, spec: &ExampleTable, builder: &Builder<'_>) -> Result<Table> {
    let columns = [&spec.id, &spec.time, &spec.label].map(|name| name.0.as_str()).into();
    let clues =
        Clues { columns, is_id: &|_| Some(false), header_key: "", flag: &|key| schema.flag(key) };
    let scratch = builder.writer.scratch_folder();
    if let Some(files) = &spec.split_files {
        return Table::of_splits(&spec.file, files, USUAL_SPLIT_COLUMN, &clues, scratch);
    }
    let format = Format::new(None, spec.delimiter.as_deref(), spec.encoding.as_deref())?;
    Table::open(&spec.file, format, &clues, scratch)
}

impl TimedTask {
    /// Reads the table of `[examples]`. The rest of the data covers this `period`. It is `None` if
    /// the tables are only to be scored, and have no example.
    pub fn read(
        spec: &ExampleTable,
        request: Request<'_>,
        nodes: &[Nodes<'_>],
        period: Period,
        builder: &mut Builder<'_>,
    ) -> Result<Option<Self>> {
        let Request { schema, earlier_labels, .. } = request;
        let node_type = find_type(schema, "[examples]", &spec.r#type, nodes)?;
        let horizon = spec
            .horizon
            .as_ref()
            .map(|it| read_length(schema, "horizon", it, builder))
            .transpose()?;
        let table = open(schema, spec, builder)?;
        let column = table.column(&spec.id.0, &schema.flag("id"))?;
        let taken = vec![Taken { column, role: "the node" }];
        let mut rows = Nodes::of_lines(Request { taken, ..request }, table, builder)?;
        let task = Task::read(&mut rows, horizon, builder)?;
        let task = task.or_else(|| Some(Task::unlabelled(earlier_labels?, rows.rows)));
        let task = task.ok_or_else(|| invalid(&spec.file, "the table has no labels"))?;
        let mut found = Vec::with_capacity(rows.rows as usize);
        let ids = &nodes[node_type].ids;
        rows.read_rows(&[column], builder, "reading examples", |rows| {
            found.extend(rows.iter().map(|row| ids.node_however_written(&row.cell(column).text())));
            Ok(())
        })?;

        let times = rows.times.take().expect("examples have times").values;
        let unknown = found.iter().filter(|node| node.is_none()).count();
        if unknown == found.len() {
            if earlier_labels.is_some() {
                return Ok(None);
            }
            let problem =
                format!("no cell of {} is an id of '{}'", rows.table().title(column), spec.r#type);
            return Err(invalid(&spec.file, problem));
        }
        let mut fate = format!("the node, of '{}'", spec.r#type);
        fate.extend((unknown > 0).then(|| format!("; {unknown} rows name none, and are left out")));
        rows.set_fate(column, fate);
        rows.report(None, &[], builder);

        let is_usable = |row: &u32| found[*row as usize].is_some() && times[*row as usize] != NEVER;
        let kept: Vec<_> = (0..found.len() as u32).filter(is_usable).collect();
        let new_number = |row: u32| Some(kept.binary_search(&row).ok()? as u32);
        let splits = task.splits.map(|rows| rows.into_iter().filter_map(new_number).collect());
        let examples = Self {
            node_type,
            nodes: kept.iter().filter_map(|&row| found[row as usize]).collect(),
            times: kept.iter().map(|&row| times[row as usize]).collect(),
            horizon,
            task: Task { labels: task.labels.select(&kept), splits, ..task },
        };
        if !builder.job.follows_earlier() {
            builder.warnings.extend(examples.unfinished(spec, period, builder));
        }
        Ok(Some(examples))
    }

    /// A warning, if some labels cover a time that the data does not.
    fn unfinished(
        &self,
        spec: &ExampleTable,
        period: Period,
        builder: &Builder<'_>,
    ) -> Option<String> {
        let scale = builder.scale();
        let labelled = self.task.labels.known_nodes().map(|example| self.times[example as usize]);
        let reach = labelled.max()? + self.horizon?;
        (reach > period.last).then(|| {
            format!(
                "the labels of {} reach to {}, past the data's end at {}; unless they were made \
                 from later data, their last window is unfinished",
                spec.file.display(),
                scale.show(reach),
                scale.show(period.last)
            )
        })
    }

    pub fn examples(&self) -> TimedExamples<'_> {
        TimedExamples { times: &self.times, horizon: self.horizon }
    }

    pub fn store(self, schema: &Schema, builder: &mut Builder<'_>) -> Result<()> {
        self.examples().report(&self.task.splits, Some(self.task.labels.view()), builder);
        self.task.store(self.node_type, schema.place(), builder)?;
        Ok(builder.writer.set_timed_examples(&self.nodes, &self.times, self.horizon)?)
    }
}
