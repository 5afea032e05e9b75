//! Labels and splits: collected from any layout, checked against each other, then stored.

use std::path::{Path, PathBuf};

use graphmill_dataset::{Labels, MAX_CLASSES, NewTask, Split};

use crate::builder::Builder;
use crate::files::Numbers;
use crate::splits::{self, SplitNodes, Splits};
use crate::{Result, invalid};

pub(crate) const UNKNOWN: i32 = -1;
/// A label, and a lot or a time while a split is made, and a place in that split.
const BYTES_PER_NODE: u64 = 24;

/// Of the numbers up to the last class, at least one in this many is expected to occur.
const MAX_SPARSITY: usize = 4;

/// Rows of labels: one column of classes, or several columns of 0 and 1.
pub(crate) struct LabelRows {
    pub classes: Vec<i32>,
    pub flags: Vec<i8>,
    pub width: usize,
}

impl LabelRows {
    /// Reads a table in which NaN, an empty cell and a negative number all mean "unknown".
    pub fn read(table: Numbers, builder: &Builder<'_>) -> Result<Self> {
        builder.budget().spare(4 * table.rows().unwrap_or(0), "reading the labels")?;
        let mut rows = Self::unknown(0, 1);
        table.read::<f64>(builder.monitor(), "reading labels", |chunk| {
            rows.width = chunk.width;
            if chunk.width > MAX_CLASSES {
                return Err(
                    chunk.error(0, format!("over the limit of {MAX_CLASSES} labels per node"))
                );
            }
            let (limit, expected) = match chunk.width {
                1 => (MAX_CLASSES, format!("a whole number below {MAX_CLASSES}")),
                _ => (2, "0 or 1, as several label columns must be".into()),
            };
            for (at, &value) in chunk.values.iter().enumerate() {
                let is_valid = value.fract() == 0.0 && value < limit as f64;
                if !is_valid && !value.is_nan() {
                    return Err(chunk.error(at, format!("the label {value} is not {expected}")));
                }
                let label = if value >= 0.0 { value as i32 } else { UNKNOWN };
                if chunk.width == 1 {
                    rows.classes.push(label)
                } else {
                    rows.flags.push(label as i8)
                }
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// The same, of a table that must have a row for each node of a type.
    pub fn read_per_node(table: Numbers, node_type: usize, builder: &Builder<'_>) -> Result<Self> {
        let path = table.path().to_owned();
        let rows = Self::read(table, builder)?;
        builder.expect_rows(node_type, rows.rows() as u64, &path)?;
        Ok(rows)
    }

    pub fn unknown(rows: usize, width: usize) -> Self {
        let (classes, flags) = if width == 1 { (rows, 0) } else { (0, rows * width) };
        Self { classes: vec![UNKNOWN; classes], flags: vec![UNKNOWN as i8; flags], width }
    }

    pub fn rows(&self) -> usize {
        self.classes.len() + self.flags.len() / self.width
    }

    /// Whether a last column holds nothing though others do, as when each line ends in a comma.
    pub fn ends_in_an_empty_column(&self) -> bool {
        let is_known = |flag: &i8| *flag >= 0;
        let mut last = self.flags.iter().skip(self.width - 1).step_by(self.width);
        self.flags.iter().any(is_known) && !last.any(is_known)
    }

    /// Cuts the rows to `rows`, or adds unknown ones.
    pub fn resize(&mut self, rows: usize) {
        match self.width {
            1 => self.classes.resize(rows, UNKNOWN),
            width => self.flags.resize(rows * width, UNKNOWN as i8),
        }
    }

    pub fn known_nodes(&self) -> impl Iterator<Item = u32> {
        (0..self.rows() as u32).filter(|&node| self.view().is_known(node))
    }

    /// Gives `nodes` the known rows of `rows`, which is as wide as `self` and as long as `nodes`.
    /// Returns a node that had another label already.
    pub fn assign(&mut self, nodes: &[u32], rows: &Self) -> Option<u32> {
        fn merge<T: Copy + Ord + Default>(
            all: &mut [T],
            nodes: &[u32],
            rows: &[T],
            width: usize,
        ) -> Option<u32> {
            for (&node, row) in nodes.iter().zip(rows.chunks(width)) {
                for (old, &new) in all[node as usize * width..].iter_mut().zip(row) {
                    if (*old).min(new) >= T::default() && *old != new {
                        return Some(node);
                    }
                    *old = (*old).max(new);
                }
            }
            None
        }
        merge(&mut self.classes, nodes, &rows.classes, 1)
            .or_else(|| merge(&mut self.flags, nodes, &rows.flags, self.width))
    }

    pub fn view(&self) -> Labels<'_> {
        match self.width {
            1 => Labels::Classes(&self.classes),
            width => Labels::Flags { values: &self.flags, width },
        }
    }
}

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
}

impl TaskParts<'_> {
    pub fn new(node_type: usize, labels: LabelRows, splits: Option<[SplitNodes; 3]>) -> Self {
        Self { node_type, labels, splits, times: None, declared: None, class_names: None }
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

pub(crate) fn note_drawn_split(builder: &mut Builder<'_>) {
    let ([train, valid, test], seed) = (builder.options.ratio(), builder.options.seed.unwrap_or(0));
    builder.notes.push(format!(
        "the split is drawn within each class (--split-ratio {train},{valid},{test} --seed {seed})"
    ));
}

/// Stores the task of a layout, with its own split unless it has none or another is asked for.
pub(crate) fn add_task(builder: &mut Builder<'_>, mut task: TaskParts<'_>) -> Result<()> {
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
        note_drawn_split(builder);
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
             up to there is taken as a class; number the classes from 0",
            count - 1
        )
    })
}

/// Checks labels and splits against each other, and stores them.
pub(crate) fn store_task(builder: &mut Builder<'_>, task: TaskParts<'_>) -> Result<()> {
    let TaskParts { node_type, labels: rows, splits, declared, class_names, .. } = task;
    let mut splits = splits.unwrap_or_default();
    builder.has_task = true;
    let labels = rows.view();
    for (split, SplitNodes { nodes, path }) in Split::ALL.into_iter().zip(&mut splits) {
        nodes.sort_unstable();
        if let Some(pair) = nodes.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(invalid(&*path, format!("node {} is listed twice", pair[0])));
        }
        let unlabelled: Vec<_> = nodes.iter().filter(|&&node| !labels.is_known(node)).collect();
        match unlabelled[..] {
            [] => {}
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
    let classes = match declared {
        Some((count, path))
            if rows.width > 1 && class_names.is_some() && count != rows.width as u64 =>
        {
            return Err(invalid(path, format!("{count} names for {} label columns", rows.width)));
        }
        _ if rows.width > 1 => rows.width,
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
