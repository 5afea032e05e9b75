//! Labels and splits: collected from any layout, checked against each other, then stored.

use std::path::{Path, PathBuf};

use graphmill_dataset::{MAX_CLASSES, NewTask, Split, TaskKind};

use crate::amount_summary::AmountSummary;
use crate::builder::Builder;
use crate::files::Numbers;
use crate::label_rows::{LabelRows, UNKNOWN};
use crate::splits::{self, SplitNodes, Splits};
use crate::{Error, Result, TaskType, invalid};

/// A label, and a lot or a time while a split is made, and a place in that split.
const BYTES_PER_NODE: u64 = 24;

/// Of the numbers up to the last class, at least one in this many is expected to occur.
const MAX_SPARSITY: usize = 4;

/// What a source says about its task.
pub(crate) struct TaskParts<'a> {
    pub node_type: usize,
    pub labels: LabelRows,
    /// The source's own split.
    pub splits: Option<[SplitNodes; 3]>,
    /// A value per node, if `--split-by` asks for one.
    pub times: Option<Numbers>,
    /// A class count, and the file that states it.
    pub declared: Option<(u64, &'a Path)>,
    pub class_names: Option<Vec<String>>,
    /// A table's reader has warned of its labels already, by their columns.
    pub is_from_a_table: bool,
}

impl TaskParts<'_> {
    pub fn new(node_type: usize, labels: LabelRows, splits: Option<[SplitNodes; 3]>) -> Self {
        Self {
            node_type,
            labels,
            splits,
            times: None,
            declared: None,
            class_names: None,
            is_from_a_table: false,
        }
    }
}

/// Splits the labelled nodes by their `times`, of which NaN is unknown.
pub(crate) fn split_in_time(
    builder: &mut Builder<'_>,
    labels: &LabelRows,
    times: &[f64],
) -> Result<Splits> {
    builder.options.refuse(&["--seed"], "a split that follows time")?;
    let timed = labels.known_nodes().map(|node| (times[node as usize], node));
    let timed: Vec<_> = timed.filter(|(time, _)| !time.is_nan()).collect();
    let (untimed, ratio) = (labels.known_nodes().count() - timed.len(), builder.options.ratio());
    let splits = splits::in_time(timed, ratio);
    let column = builder.options.split_by.clone().unwrap_or_default();
    builder.notes.push(format!(
        "the split follows '{column}': the earliest nodes train, and the latest test"
    ));
    if untimed > 0 {
        builder
            .notes
            .push(format!("{untimed} labelled nodes have no '{column}', and are in no split"));
    }
    for ((split, nodes), share) in Split::ALL.into_iter().zip(&splits).zip(ratio) {
        if nodes.is_empty() && share > 0.0 {
            builder.notes.push(format!(
                "the {split} split is empty: too many nodes have the same '{column}'"
            ));
        }
    }
    Ok(splits)
}

pub(crate) fn note_drawn_split(builder: &mut Builder<'_>, labels: &LabelRows) {
    let how = if labels.kind == TaskKind::Regression { "at random" } else { "within each class" };
    let ([train, valid, test], seed) = (builder.options.ratio(), builder.options.seed.unwrap_or(0));
    builder.notes.push(format!(
        "the split is drawn {how} (--split-ratio {train},{valid},{test} --seed {seed})"
    ));
}

/// Stores the task of a layout, with its own split unless it has none or another is asked for.
pub(crate) fn add_task(builder: &mut Builder<'_>, mut task: TaskParts<'_>) -> Result<()> {
    if builder.staged.is_some() {
        return Ok(());
    }
    if task.splits.is_some() && !builder.options.makes_split() {
        builder.options.refuse(&["--seed"], "a stored split; --split-ratio draws one")?;
        return store_task(builder, task);
    }
    let known = task.labels.known_nodes().count() as u64;
    builder.budget().spare(known * BYTES_PER_NODE, "making a split")?;
    let splits = if let Some(table) = task.times.take() {
        let (path, mut times) = (table.path().to_owned(), Vec::new());
        let rows = table.read::<f64>(builder.monitor(), "reading times", |chunk| {
            times.extend(chunk.values);
            chunk.expect_width(1, "one time")
        })?;
        builder.expect_rows(task.node_type, rows, &path)?;
        split_in_time(builder, &task.labels, &times)?
    } else {
        builder.options.refuse(&["--split-by"], "this source, which has no such column")?;
        note_drawn_split(builder, &task.labels);
        let (nodes, labels) = (task.labels.known_nodes(), task.labels.view());
        splits::stratified(nodes, labels, &builder.options, |key, node| key.with(node.into()))
    };
    let splits = Some(splits.map(|nodes| SplitNodes { nodes, path: PathBuf::new() }));
    store_task(builder, TaskParts { splits, ..task })
}

/// A warning, if the numbers of an array, all below `count`, seem not to be those of classes.
fn doubt_of_numbers(classes: &[i32], count: usize) -> Option<String> {
    let mut is_used = vec![false; count];
    classes.iter().filter(|&&class| class >= 0).for_each(|&class| is_used[class as usize] = true);
    let used = is_used.iter().filter(|&&is_used| is_used).count();
    if used == 1 && count == 2 && classes.contains(&UNKNOWN) {
        let warning = "all labels are 1, since a negative one means no label; if -1 is a class, \
                       make it 0";
        return Some(warning.into());
    }
    (count > MAX_SPARSITY * used.max(MAX_SPARSITY)).then(|| {
        format!(
            "the labels look like amounts or codes: only {used} numbers up to {} occur, and each \
             up to there is taken as a class; number the classes from 0, or set the task to \
             regression",
            count - 1
        )
    })
}

/// A warning about the first column of an array of amounts that is doubtful.
fn doubt_of_amounts(rows: &LabelRows) -> Option<String> {
    (0..rows.width).find_map(|target| {
        let summary = AmountSummary::of(&rows.amounts, rows.width, target..target + 1);
        summary.warning(&format!("column {target} of its array"), "make it NaN")
    })
}

/// Checks labels and splits against each other, and stores them.
pub(crate) fn store_task(builder: &mut Builder<'_>, task: TaskParts<'_>) -> Result<()> {
    if builder.staged.is_some() {
        return Ok(());
    }
    let TaskParts {
        node_type, labels: rows, splits, declared, class_names, is_from_a_table, ..
    } = task;
    let mut splits = splits.unwrap_or_default();
    builder.has_task = true;
    let found = TaskType::of(rows.kind);
    if let Some(asked) = builder.options.task.filter(|&asked| asked != found) {
        return Err(Error::Usage(format!("--task {asked}: this source's labels are for {found}")));
    }
    let labels = rows.view();
    for (split, SplitNodes { nodes, path }) in Split::ALL.into_iter().zip(&mut splits) {
        nodes.sort_unstable();
        if let Some(pair) = nodes.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(invalid(&*path, format!("node {} is listed twice", pair[0])));
        }
        let unlabelled: Vec<_> = nodes.iter().filter(|&&node| !labels.is_known(node)).collect();
        match unlabelled[..] {
            [] => {}
            // Measurements often have gaps, and the node still passes its features on.
            _ if split == Split::Train && rows.kind == TaskKind::Regression => {
                let count = unlabelled.len();
                builder
                    .notes
                    .push(format!("{count} training nodes have no label, and are left out"));
                nodes.retain(|&node| labels.is_known(node));
            }
            [node, ..] if split == Split::Train => {
                let problem = format!(
                    "node {node} is in the training split but has no label; label or remove it"
                );
                return Err(invalid(&*path, problem));
            }
            _ => builder.notes.push(format!(
                "{} of the {} {split} nodes have no label and will not be scored",
                unlabelled.len(),
                nodes.len()
            )),
        }
    }
    let splits = splits.each_ref().map(|split| split.nodes.as_slice());
    for (a, b) in
        [(Split::Train, Split::Valid), (Split::Train, Split::Test), (Split::Valid, Split::Test)]
    {
        let is_shared = |node: &&u32| splits[b as usize].binary_search(node).is_ok();
        let shared = splits[a as usize].iter().filter(is_shared).count();
        if shared > 0 {
            builder.notes.push(format!("{shared} nodes are in both the {a} and the {b} split"));
        }
    }

    let seen = rows.classes.iter().max().map_or(0, |&class| (class + 1) as u64);
    if declared.is_none() {
        builder.warnings.extend(doubt_of_numbers(&rows.classes, seen as usize));
    }
    if rows.kind == TaskKind::Regression && !is_from_a_table {
        builder.warnings.extend(doubt_of_amounts(&rows));
    }
    let has_columns = rows.kind != TaskKind::Multiclass;
    let classes = match declared {
        Some((count, path))
            if has_columns && class_names.is_some() && count != rows.width as u64 =>
        {
            return Err(invalid(path, format!("{count} names for {} label columns", rows.width)));
        }
        _ if has_columns => rows.width,
        Some((count, path)) if count < seen || count > MAX_CLASSES as u64 => {
            let problem = format!(
                "{count} classes are declared, but there must be from {seen}, as the labels need, to {MAX_CLASSES}"
            );
            return Err(invalid(path, problem));
        }
        Some((count, _)) => count.max(1) as usize,
        None => seen.max(1) as usize,
    };
    Ok(builder.writer.set_task(NewTask { node_type, classes, class_names, labels, splits })?)
}
