//! The labels and the split of a table of nodes, of edges or of examples.

use graphmill_base::Key;
use graphmill_dataset::{Split, TaskKind, Time};

use super::first_pass::Listed;
use super::ids::IdTable;
use super::label_cells::numbered;
use super::label_reader::{LabelReader, TableLabels};
use super::nodes::Nodes;
use super::rows::Row;
use super::split_cells::splits_of;
use crate::builder::Builder;
use crate::label_rows::LabelRows;
use crate::labels::{TaskParts, note_drawn_split, split_in_time, store_task};
use crate::splits::{SplitNodes, Splits, stratified};
use crate::time_split::TimedExamples;
use crate::{EarlierLabels, Result, shown};

pub(super) struct Task {
    pub labels: LabelRows,
    pub class_names: Option<Vec<String>>,
    pub classes: u64,
    pub splits: Splits,
}

/// The cells of the columns that make the task.
struct Cells<'a> {
    listed: &'a Listed<'a>,
    has_split: bool,
    /// Whether a training row without a label is just in no split, as in tables that are only scored.
    is_lenient: bool,
    labels: LabelReader<'a>,
    /// For each value that means "no label", whether a cell has it.
    has_unlabelled: Vec<bool>,
    stored: Splits,
    times: Vec<f64>,
    next_node: u32,
}

impl Cells<'_> {
    fn wanted(&self) -> Vec<usize> {
        let Listed { rows, roles, .. } = self.listed;
        let masks = roles.masks.iter().map(|&(column, _)| column);
        let masks = masks.filter(|&column| self.has_split && rows.table.readable(column).is_ok());
        let splits = roles.split_column.into_iter().chain(roles.split_by).chain(masks);
        rows.id.into_iter().chain(roles.labels.iter().copied()).chain(splits).collect()
    }

    fn add(&mut self, row: Row<'_>) -> Result<()> {
        let Listed { rows, roles, time_reading, .. } = self.listed;
        let node = self.next_node;
        self.next_node += 1;
        let time = |column| time_reading.value(row.cell(column)).unwrap_or(f64::NAN);
        self.times.extend(roles.split_by.map(time));

        let can_train = self.labels.add(row, roles.unlabelled)?;
        let mut marked = 0;
        for value in roles.labels.iter().filter_map(|&it| roles.unlabelled.find(row.cell(it))) {
            self.has_unlabelled[value] = true;
            marked += 1;
        }
        if marked == roles.labels.len() || (self.is_lenient && !can_train) {
            // It is in no split, whichever the table has put it in.
            return Ok(());
        }
        let splits = if self.has_split { splits_of(row, self.listed)? } else { Vec::new() };
        if !can_train && splits.contains(&Split::Train) {
            let problem = format!(
                "{} is in the training split but has no label; label or remove it, or draw a \
                 split with --split-ratio",
                rows.id.map_or("the row".into(), |_| format!("node {}", shown(&row.id())))
            );
            return Err(row.error(roles.labels[0], problem));
        }
        splits.into_iter().for_each(|split| self.stored[split as usize].push(node));
        Ok(())
    }
}

impl Task {
    /// That many `rows`, whose labels are of the `earlier` kind and all unknown.
    pub fn unlabelled(earlier: &EarlierLabels, rows: u32) -> Self {
        let count = earlier.names.len();
        let labels = match earlier.kind {
            TaskKind::Multiclass => LabelRows::unknown(0, 1),
            TaskKind::Multilabel => LabelRows::unknown(0, count),
            TaskKind::Regression => LabelRows::of_amounts(Vec::new(), count),
        };
        Self {
            labels: labels.blank(rows as usize),
            class_names: Some(earlier.names.clone()).filter(|names| *names != numbered(count)),
            classes: count as u64,
            splits: Splits::default(),
        }
    }

    /// `None` if the table has no labels. Those of rows with times are known after any `horizon`.
    pub fn read(
        nodes: &mut Nodes<'_>,
        horizon: Option<Time>,
        builder: &mut Builder<'_>,
    ) -> Result<Option<Self>> {
        let Some(listed) = nodes.listed.as_mut() else { return Ok(None) };
        let Listed { rows, roles, label_plan, .. } = &*listed;
        let schema = nodes.request.schema;
        let Some(labels) = LabelReader::new(label_plan, schema) else { return Ok(None) };
        let earlier = nodes.request.earlier_labels;
        let has_split = !builder.options.makes_split()
            && (roles.split_column.is_some() || !roles.masks.is_empty());
        let mut cells = Cells {
            listed,
            has_split,
            is_lenient: earlier.is_some()
                && (nodes.request.defers_features() || builder.job.trained.is_some()),
            labels,
            has_unlabelled: vec![false; roles.unlabelled.values.len()],
            stored: Splits::default(),
            times: Vec::new(),
            next_node: 0,
        };
        let (monitor, budget) = (builder.monitor(), builder.budget());
        rows.read(&cells.wanted(), &nodes.ids, nodes.rows, monitor, "reading labels", |rows| {
            rows.iter().try_for_each(|&row| cells.add(row))?;
            let labels = cells.labels.bytes(earlier.map_or(0, |labels| labels.names.len()));
            budget.spare(nodes.ids.bytes() + labels, "holding the ids and the labels").map(drop)
        })?;
        let Cells { labels, has_unlabelled, stored, times, .. } = cells;

        let table = &rows.table;
        let TableLabels { rows: labels, names, fates, warnings } =
            labels.finish(table, earlier, builder.options.task)?;
        if earlier.is_none() {
            let titles: Vec<_> = roles.labels.iter().map(|&label| table.title(label)).collect();
            let title = titles.join(" and ");
            let absent = roles.unlabelled.values.iter().zip(has_unlabelled).filter(|it| !it.1);
            builder.warnings.extend(absent.map(|(value, _)| {
                let option = schema.flag("unlabelled");
                format!("no cell of the label, {title}, is {}, which {option} names", shown(value))
            }));
            builder.warnings.extend(warnings);
        }
        for (&column, fate) in listed.roles.labels.iter().zip(fates) {
            listed.roles.fates[column] = fate;
        }

        let count = names.len();
        let mut task = Self {
            labels,
            class_names: Some(names).filter(|names| *names != numbered(count)),
            classes: count as u64,
            splits: Splits::default(),
        };
        task.splits = if has_split {
            builder.options.refuse(&["--seed"], "a stored split; --split-ratio draws one")?;
            let masks = listed.roles.masks.iter().filter(|_| listed.roles.split_column.is_none());
            masks.for_each(|(column, split)| {
                listed.roles.fates[*column] = format!("marks the {split} split")
            });
            if builder.options.has_cutoffs() && nodes.times.is_some() {
                builder.cutoffs()?;
                builder
                    .notes
                    .push("the table's own split is taken, and not the two cut-offs".into());
            }
            stored
        } else if listed.roles.split_by.is_some_and(|it| Some(it) != listed.roles.time) {
            split_in_time(builder, &task.labels, &times)?
        } else if let Some(times) = &nodes.times {
            let examples = TimedExamples { times: &times.values, horizon };
            examples.split(task.labels.known_nodes(), builder.options.ratio(), builder)?
        } else {
            task.draw_split(&nodes.ids, builder)?
        };
        Ok(Some(task))
    }

    /// Nodes of an earlier data set stay in their split, lest a model be tested on what it was
    /// trained on.
    fn draw_split(&self, ids: &IdTable, builder: &mut Builder<'_>) -> Result<Splits> {
        let (labels, mut kept) = (self.labels.view(), vec![None; self.labels.rows()]);
        let earlier = builder.job.like.filter(|_| {
            ids.len() > 0 && !builder.options.makes_split() && builder.options.seed.is_none()
        });
        if let Some((dataset, task)) = earlier.and_then(|it| Some((it, it.task()?))) {
            for split in Split::ALL {
                for &old in task.split(split)? {
                    let node =
                        ids.node(&dataset.node_types()[task.node_type].ids.get(old)?.to_string());
                    node.and_then(|it| kept.get_mut(it as usize))
                        .into_iter()
                        .for_each(|it| *it = Some(split));
                }
            }
            builder.notes.push("nodes of the earlier data set keep their split".into());
        }
        let new = self.labels.known_nodes().filter(|&node| kept[node as usize].is_none());
        let with_name = |key: Key, row: u32| match ids.len() {
            0 => key.with(row.into()),
            _ => key.with_name(ids.id(row)),
        };
        let mut splits = stratified(new, labels, &builder.options, with_name);
        if !splits[0].is_empty() {
            note_drawn_split(builder, &self.labels);
        }
        for node in self.labels.known_nodes() {
            kept[node as usize].into_iter().for_each(|split| splits[split as usize].push(node));
        }
        Ok(splits)
    }

    /// It must have a label for each of its examples by now.
    pub fn store(
        self,
        node_type: usize,
        path: &std::path::Path,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        let task = TaskParts::new(
            node_type,
            self.labels,
            Some(self.splits.map(|nodes| SplitNodes { nodes, path: path.into() })),
        );
        store_task(
            builder,
            TaskParts {
                declared: Some((self.classes, path)),
                class_names: self.class_names,
                is_from_a_table: true,
                ..task
            },
        )
    }
}
