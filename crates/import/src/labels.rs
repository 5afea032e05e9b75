//! Labels and splits: collected from any layout, checked against each other, then stored.

use std::path::{Path, PathBuf};

use graphmill_dataset::{Labels, MAX_CLASSES, NewTask, Split};

use crate::builder::Builder;
use crate::numbers::Numbers;
use crate::{Result, invalid};

const UNKNOWN: i32 = -1;

/// Rows of labels: one column of classes, or several columns of 0 and 1.
pub(crate) struct LabelRows {
    classes: Vec<i32>,
    flags: Vec<i8>,
    width: usize,
}

impl LabelRows {
    /// Reads a table in which NaN, an empty cell and a negative number all mean "unknown".
    pub fn read(table: Numbers, builder: &Builder<'_>) -> Result<Self> {
        let mut rows = Self::unknown(0, 1);
        table.read::<f64>(builder.monitor, "reading labels", |chunk| {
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

    pub fn width(&self) -> usize {
        self.width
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

    fn view(&self) -> Labels<'_> {
        match self.width {
            1 => Labels::Classes(&self.classes),
            width => Labels::Flags { values: &self.flags, width },
        }
    }
}

/// The nodes of one split, and the file that listed them.
#[derive(Default)]
pub(crate) struct SplitNodes {
    pub nodes: Vec<u32>,
    path: PathBuf,
}

impl SplitNodes {
    pub fn read(table: Numbers, node_type: usize, builder: &Builder<'_>) -> Result<Self> {
        let mut split = Self { nodes: Vec::new(), path: table.path().into() };
        table.read::<i64>(builder.monitor, "reading splits", |chunk| {
            chunk.expect_width(1, "one node id")?;
            for at in 0..chunk.values.len() {
                split.nodes.push(chunk.node(at, builder.count(node_type))?);
            }
            Ok(())
        })?;
        Ok(split)
    }
}

/// Stores the task. `declared` is a class count and the file that states it.
pub(crate) fn add_task(
    builder: &mut Builder<'_>,
    node_type: usize,
    rows: &LabelRows,
    mut splits: [SplitNodes; 3],
    declared: Option<(u64, &Path)>,
    class_names: Option<Vec<String>>,
) -> Result<()> {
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
