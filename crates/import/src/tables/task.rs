//! The labels and the split of a table of nodes.

use std::collections::HashMap;

use graphmill_dataset::{Dataset, Split, TaskKind};

use super::ids::IdTable;
use super::nodes::Nodes;
use super::summary::look_alikes;
use super::task_cells::Cells;
use super::values::is_missing;
use crate::builder::Builder;
use crate::labels::{
    LabelRows, SplitNodes, TaskParts, UNKNOWN, note_drawn_split, split_in_time, store_task,
};
use crate::splits::{Splits, stratified};
use crate::{Result, invalid, shown};

/// From this many labelled rows on, labels that are mostly different cannot be classes.
const FEW_ROWS: usize = 50;

pub(super) struct Task {
    labels: LabelRows,
    class_names: Option<Vec<String>>,
    classes: u64,
    splits: Splits,
}

/// Notes on classes that are probably not meant.
fn doubts(names: &[String]) -> impl Iterator<Item = String> {
    let placeholder = names.iter().find(|it| is_missing(it) || (*it == "-1" && names.len() > 2));
    let placeholder = placeholder.map(|it| {
        format!("{} is taken as a class; leave the cell empty if it means no label", shown(it))
    });
    placeholder
        .into_iter()
        .chain(look_alikes(names).map(|it| format!("{it} are taken as two classes")))
}

impl Task {
    /// `None` if the table has no labels.
    pub fn read(nodes: &mut Nodes<'_>, builder: &mut Builder<'_>) -> Result<Option<Self>> {
        let Some(listed) = nodes.listed.as_mut() else { return Ok(None) };
        let (roles, mut cells) = (&listed.roles, Cells::default());
        let Some(label) = roles.label else { return Ok(None) };
        let has_split = !builder.options.makes_split()
            && (roles.split_column.is_some() || !roles.masks.is_empty());
        let masks = roles
            .masks
            .iter()
            .map(|it| it.0)
            .filter(|&it| has_split && listed.table.readable(it).is_ok());
        let wanted: Vec<_> = [roles.id, label]
            .into_iter()
            .chain(roles.split_column)
            .chain(roles.split_by)
            .chain(masks)
            .collect();
        listed.table.read(&wanted, builder.monitor(), "reading labels", |batches| {
            let mut rows =
                batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)));
            rows.try_for_each(|(batch, row)| {
                cells.add(listed, has_split, batch, row).map_err(|it| batch.error(row, it))
            })
        })?;
        if cells.codes.len() != nodes.rows as usize {
            return Err(listed.table.changed());
        }
        let earlier = builder.job.like.and_then(Dataset::task);
        let fail = |problem: &str| {
            invalid(&listed.table.path, format!("{} {problem}", listed.table.title(label)))
        };
        let (mut task, mut fate) =
            Self::of_cells(&cells, earlier, &mut builder.notes).map_err(fail)?;
        let unlabelled = nodes.rows as usize - task.labels.known_nodes().count();
        fate.extend((unlabelled > 0).then(|| format!("; {unlabelled} rows are unlabelled")));
        listed.roles.fates[label] = fate;

        task.splits = if has_split {
            builder.options.refuse(&["--seed"], "a stored split; --split-ratio draws one")?;
            let masks = listed.roles.masks.iter().filter(|_| listed.roles.split_column.is_none());
            masks.for_each(|(column, split)| {
                listed.roles.fates[*column] = format!("marks the {split} split")
            });
            cells.stored
        } else if listed.roles.split_by.is_some() {
            split_in_time(builder, &task.labels, &cells.times)?
        } else {
            task.draw_split(&nodes.ids, builder)?
        };
        Ok(Some(task))
    }

    fn of_cells(
        cells: &Cells,
        earlier: Option<&graphmill_dataset::Task>,
        notes: &mut Vec<String>,
    ) -> Result<(Self, String), &'static str> {
        let (rows, splits) = (cells.codes.len(), Splits::default());
        if let Some(width) = cells.flags.len().checked_div(cells.flagged.len()) {
            if cells.names.len() > 0
                || earlier.is_some_and(|it| (it.kind, it.classes) != (TaskKind::Multilabel, width))
            {
                return Err("has lists of labels that do not fit the other labels");
            }
            let mut labels = LabelRows::unknown(rows, width);
            labels.assign(
                &cells.flagged,
                &LabelRows { classes: Vec::new(), flags: cells.flags.clone(), width },
            );
            return Ok((
                Self { labels, class_names: None, classes: width as u64, splits },
                format!("the labels: {width} flags per node"),
            ));
        }
        let numbers = |count: usize| (0..count).map(|it| it.to_string()).collect::<Vec<_>>();
        let names = match earlier {
            Some(task) if task.kind == TaskKind::Multilabel && cells.names.len() > 0 => {
                return Err("has classes, and not lists of labels");
            }
            Some(task) => task.class_names.clone().unwrap_or_else(|| numbers(task.classes)),
            None => cells.class_names(),
        };
        let class_of: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
        let by_code: Vec<_> = cells
            .names
            .iter()
            .map(|it| {
                let in_another_case = || {
                    (0..).zip(&names).find(|(_, name)| name.eq_ignore_ascii_case(it)).map(|it| it.0)
                };
                class_of
                    .get(it)
                    .copied()
                    .or_else(|| earlier.and_then(|_| in_another_case()))
                    .unwrap_or(UNKNOWN)
            })
            .collect();
        let class = |&code: &i32| by_code.get(code as usize).copied().unwrap_or(UNKNOWN);
        let labels = LabelRows {
            classes: cells.codes.iter().map(class).collect(),
            flags: Vec::new(),
            width: 1,
        };
        let (labelled, mut fate) =
            (labels.known_nodes().count(), format!("the label: {} classes", names.len()));
        if earlier.is_some() {
            let is_unseen = |&&code: &&i32| {
                code != UNKNOWN
                    && class(&code) == UNKNOWN
                    && !is_missing(cells.names.id(code as u32))
            };
            let unseen = cells.codes.iter().filter(is_unseen).count();
            fate.extend((unseen > 0).then(|| format!("; {unseen} unseen, left out")));
        } else if labelled == 0 {
            return Err("has no label at all");
        } else if labelled >= FEW_ROWS && 2 * names.len() > labelled {
            return Err(
                "is nearly unique, so it holds no classes; graphmill does not predict names or amounts",
            );
        } else {
            notes.extend(doubts(&names));
        }
        let (classes, class_names) =
            (names.len() as u64, (names != numbers(names.len())).then(|| names.clone()));
        Ok((Self { labels, class_names, classes, splits }, fate))
    }

    /// Nodes of an earlier data set stay in their split, lest a model be tested on what it was
    /// trained on.
    fn draw_split(&self, ids: &IdTable, builder: &mut Builder<'_>) -> Result<Splits> {
        let (labels, mut kept) = (self.labels.view(), vec![None; self.labels.rows()]);
        let earlier = builder
            .job
            .like
            .filter(|_| !builder.options.makes_split() && builder.options.seed.is_none());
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
        let mut splits =
            stratified(new, labels, &builder.options, |key, node| key.with_name(ids.id(node)));
        if !splits[0].is_empty() {
            note_drawn_split(builder);
        }
        for node in self.labels.known_nodes() {
            kept[node as usize].into_iter().for_each(|split| splits[split as usize].push(node));
        }
        Ok(splits)
    }

    pub fn store(
        mut self,
        node_type: usize,
        path: &std::path::Path,
        builder: &mut Builder<'_>,
    ) -> Result<()> {
        self.labels.resize(builder.count(node_type) as usize);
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
                ..task
            },
        )
    }
}
