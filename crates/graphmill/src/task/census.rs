//! The labels of all nodes, whatever their split, for the statistics of a data set.

use graphmill_base::{Error, Monitor};
use graphmill_dataset::{Dataset, Labels, Task as StoredTask, TaskKind};
use serde::Serialize;

use crate::Result;

/// Progress is reported, and the stop flag read, after this many labels.
const LABELS_PER_REPORT: usize = 1 << 16;

/// What labels the nodes of the labelled type have.
pub(crate) struct LabelCensus {
    /// Each class's name and nodes; of a multi-label task, each label's name and positives.
    pub classes: Vec<(String, u64)>,
    /// Those of a regression, in place of the classes.
    pub targets: Vec<TargetStatistics>,
    pub unlabelled: u64,
}

/// The known labels of one target of a regression.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetStatistics {
    /// The target's name, or its number.
    pub name: String,
    /// The nodes that have a label for it.
    pub nodes: u64,
    /// The least of their labels.
    pub least: f64,
    /// The mean.
    pub mean: f64,
    /// The greatest.
    pub greatest: f64,
}

impl TargetStatistics {
    fn new(name: String) -> Self {
        Self { name, nodes: 0, least: f64::INFINITY, mean: 0.0, greatest: f64::NEG_INFINITY }
    }

    fn add(&mut self, amount: f64) {
        self.nodes += 1;
        self.least = self.least.min(amount);
        self.mean += (amount - self.mean) / self.nodes as f64;
        self.greatest = self.greatest.max(amount);
    }
}

impl LabelCensus {
    /// Reads every label, and refuses one that is out of range.
    pub fn take(dataset: &Dataset, stored: &StoredTask, monitor: Monitor<'_>) -> Result<Self> {
        let labels = stored.labels();
        let nodes = stored.example_count();
        let labels_per_node = if stored.kind == TaskKind::Multiclass { 1 } else { stored.classes };
        let nodes_per_report = LABELS_PER_REPORT.div_ceil(labels_per_node) as u32;
        let names = stored.names();
        let mut counts = Vec::new();
        let mut targets = Vec::new();
        if stored.kind == TaskKind::Regression {
            targets.extend(names.iter().cloned().map(TargetStatistics::new));
        } else {
            counts.resize(stored.classes, 0);
        }
        let mut unlabelled = 0;
        for node in 0..nodes {
            if node.is_multiple_of(nodes_per_report) {
                monitor.advance("counting labels", node.into(), nodes.into())?;
            }
            match labels {
                _ if !labels.is_known(node) => unlabelled += 1,
                Labels::Classes(classes) => {
                    let Some(count) = counts.get_mut(classes[node as usize] as usize) else {
                        let known = stored.classes;
                        let problem =
                            format!("the label of node {node} is not one of the {known} classes");
                        return Err(Error::damaged(dataset.path(), problem).into());
                    };
                    *count += 1;
                }
                Labels::Flags { values, width } => {
                    let flags = &values[node as usize * width..][..width];
                    for (count, &flag) in counts.iter_mut().zip(flags) {
                        *count += u64::from(flag > 0);
                    }
                }
                Labels::Amounts { values, width } => {
                    let amounts = targets.iter_mut().zip(&values[node as usize * width..]);
                    for (target, &amount) in amounts.filter(|(_, amount)| !amount.is_nan()) {
                        target.add(amount);
                    }
                }
            }
        }
        Ok(Self { classes: names.into_iter().zip(counts).collect(), targets, unlabelled })
    }
}

/// Each node's class, negative where it is unknown, if no node can have more than one.
pub(crate) fn single_classes(stored: &StoredTask) -> Option<&[i32]> {
    match stored.labels() {
        Labels::Classes(classes) => Some(classes),
        Labels::Flags { .. } | Labels::Amounts { .. } => None,
    }
}
