//! The classes of all nodes, whatever their split, for the statistics of a data set.

use graphmill_base::{Error, Monitor};
use graphmill_dataset::{Dataset, Labels, Task as StoredTask};

use crate::Result;

/// Progress is reported, and the stop flag read, after this many labels.
const LABELS_PER_REPORT: usize = 1 << 16;

/// How the nodes of the labelled type divide among the classes.
pub(crate) struct ClassCensus {
    /// Each class's name and nodes; of a multi-label task, each label's name and positives.
    pub classes: Vec<(String, u64)>,
    pub unlabelled: u64,
}

impl ClassCensus {
    /// Reads every label, and refuses one that is out of range.
    pub fn take(dataset: &Dataset, stored: &StoredTask, monitor: Monitor<'_>) -> Result<Self> {
        let labels = stored.labels();
        let nodes = dataset.node_types()[stored.node_type].count;
        let labels_per_node = if let Labels::Flags { width, .. } = labels { width } else { 1 };
        let nodes_per_report = LABELS_PER_REPORT.div_ceil(labels_per_node) as u32;
        let mut counts = vec![0; stored.classes];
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
            }
        }
        let numbers = || (0..stored.classes).map(|class| class.to_string()).collect();
        let names = stored.class_names.clone().unwrap_or_else(numbers);
        Ok(Self { classes: names.into_iter().zip(counts).collect(), unlabelled })
    }
}

/// Each node's class, negative where it is unknown, if no node can have more than one.
pub(crate) fn single_classes(stored: &StoredTask) -> Option<&[i32]> {
    match stored.labels() {
        Labels::Classes(classes) => Some(classes),
        Labels::Flags { .. } => None,
    }
}
