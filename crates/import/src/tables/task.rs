//! The labels and the split of a table of nodes.

use std::collections::HashMap;

use graphmill_dataset::{Dataset, MAX_CLASSES, Split, TaskKind};

use super::batch::{Batch, Cell};
use super::ids::IdTable;
use super::names;
use super::nodes::{Listed, Nodes};
use super::values::{Reading, is_missing, is_null, read_list, without_zero_fraction};
use crate::builder::Builder;
use crate::labels::{
    LabelRows, SplitNodes, TaskParts, UNKNOWN, note_drawn_split, split_in_time, store_task,
};
use crate::splits::{Splits, stratified};
use crate::{Result, invalid, shown};

/// From this many labelled rows on, labels that are mostly different cannot be classes.
const FEW_ROWS: usize = 50;

/// The cells of the columns that make the task, a row per node.
#[derive(Default)]
struct Cells {
    /// Each distinct label, and each row's.
    names: IdTable,
    codes: Vec<i32>,
    /// In their place, if the labels are lists of 0 and 1: the rows that have one, and their flags.
    flagged: Vec<u32>,
    flags: Vec<i8>,
    stored: Splits,
    times: Vec<f64>,
}

pub(super) struct Task {
    labels: LabelRows,
    class_names: Option<Vec<String>>,
    classes: u64,
    splits: Splits,
}

impl Cells {
    fn add_label(&mut self, cell: Cell<'_>, list: &mut Vec<f32>) -> Result<bool, String> {
        let text = cell.text();
        let is_list = !matches!(cell, Cell::Text(text) if !text.starts_with(['[', '{']) && text.matches(',').count() < 2);
        if is_list && read_list(cell, list) && list.len() > 1 {
            let width = self
                .flags
                .len()
                .checked_div(self.flagged.len())
                .unwrap_or(list.len().min(MAX_CLASSES));
            if list.len() != width || list.iter().any(|&it| it != 0.0 && it != 1.0 && !it.is_nan())
            {
                return Err(format!(
                    "the labels {} are not a list of {width} zeros and ones",
                    shown(&text)
                ));
            }
            self.flags
                .extend(list.iter().map(|&it| if it.is_nan() { UNKNOWN as i8 } else { it as i8 }));
            self.flagged.push(self.codes.len() as u32);
            self.codes.push(UNKNOWN);
            return Ok(true);
        }
        let name = without_zero_fraction(&text);
        let code = match self.names.node(name) {
            _ if is_null(name) => UNKNOWN,
            Some(code) => code as i32,
            None if self.names.len() as usize == MAX_CLASSES => {
                return Err(format!(
                    "over {MAX_CLASSES} different labels; graphmill predicts classes, and not amounts"
                ));
            }
            None => self.names.add(name)? as i32,
        };
        self.codes.push(code);
        Ok(code != UNKNOWN)
    }

    fn add(
        &mut self,
        listed: &Listed<'_>,
        has_split: bool,
        batch: &Batch,
        row: usize,
    ) -> Result<(), String> {
        let (roles, node, mut list) = (&listed.roles, self.codes.len() as u32, Vec::new());
        let is_labelled = self.add_label(batch.cell(row, roles.label.unwrap_or(0)), &mut list)?;
        self.times.extend(
            roles
                .split_by
                .map(|it| listed.time_reading.value(batch.cell(row, it)).unwrap_or(f64::NAN)),
        );
        let mut splits = Vec::new();
        if let Some(text) = roles.split_column.map(|it| batch.cell(row, it).text()) {
            let outside = ["unused", "unlabelled", "unlabeled", "predict", "other"];
            match names::split(&text) {
                Some(split) => splits.push(split),
                None if is_missing(&text)
                    || outside.iter().any(|it| it.eq_ignore_ascii_case(&text)) => {}
                None => {
                    return Err(format!(
                        "the split {} is not train, valid, test or empty",
                        shown(&text)
                    ));
                }
            }
        } else if has_split {
            for &(column, split) in &roles.masks {
                let cell = batch.cell(row, column);
                let flag = ["f", "t"].iter().position(|it| *it == cell.text()).map(|it| it as f64);
                match flag.or(Reading::Point.value(cell)) {
                    Some(1.0) => splits.push(split),
                    Some(value) if value == 0.0 || value.is_nan() => {}
                    _ => {
                        let (cell, title) = (shown(&cell.text()), listed.table.title(column));
                        return Err(format!(
                            "{cell} in {title} is not true or false, as a split's mask is; --split-ratio draws a split"
                        ));
                    }
                }
            }
        }
        if !is_labelled && splits.contains(&Split::Train) {
            let id = shown(&batch.cell(row, roles.id).text());
            return Err(format!(
                "node {id} is in the training split but has no label; label or remove it, or draw a split with --split-ratio"
            ));
        }
        splits.into_iter().for_each(|split| self.stored[split as usize].push(node));
        Ok(())
    }

    /// The classes in order: by value if they are numbers, and else by their text.
    fn class_names(&self) -> Vec<String> {
        let number = |name: &str| Reading::Point.parse(name);
        let mut names: Vec<String> = self.names.iter().map(Into::into).collect();
        names.sort();
        if names.iter().any(|it| number(it).is_some())
            && names.iter().all(|it| number(it).is_some() || is_missing(it))
        {
            names.retain(|it| !is_missing(it));
            names.sort_by(|a, b| number(a).unwrap_or(0.0).total_cmp(&number(b).unwrap_or(0.0)));
        }
        names
    }
}

/// Notes on classes that are probably not meant.
fn doubts(names: &[String]) -> impl Iterator<Item = String> {
    let placeholder = names.iter().find(|it| is_missing(it) || (*it == "-1" && names.len() > 2));
    let mut seen = HashMap::new();
    let twins = names.iter().find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)));
    let placeholder = placeholder.map(|it| {
        format!("{} is taken as a class; leave the cell empty if it means no label", shown(it))
    });
    placeholder.into_iter().chain(
        twins.map(|(a, b)| format!("{} and {} are taken as two classes", shown(a), shown(b))),
    )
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
