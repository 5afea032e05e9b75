//! What is to be learned: labels on one node type, and the three splits.

use std::fmt;
use std::path::Path;

use graphmill_base::Result;

use crate::Examples;
use crate::array::Array;
use crate::manifest::{TaskEntry, TaskKind};
use crate::npy::Dtype;

/// The most classes, labels of a multi-label task, or targets of a regression.
pub const MAX_CLASSES: usize = 1 << 16;
/// The largest size of a regression's label. Sums of its squares are then far from overflowing.
pub const MAX_AMOUNT: f64 = 1e38;

/// One of the three sets of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Split {
    Train,
    Valid,
    Test,
}

impl Split {
    /// All three, in the order of every array that has an entry per split.
    pub const ALL: [Self; 3] = [Self::Train, Self::Valid, Self::Test];

    /// "train", "valid" or "test".
    pub fn name(self) -> &'static str {
        ["train", "valid", "test"][self as usize]
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The labels of all nodes of a type.
#[derive(Clone, Copy, Debug)]
pub enum Labels<'a> {
    /// A class per node. A negative one is unknown.
    Classes(&'a [i32]),
    /// A row of 0 or 1 per node. A negative flag is unknown.
    Flags {
        /// The rows, one after another.
        values: &'a [i8],
        /// Labels per row.
        width: usize,
    },
    /// A row of numbers per node, one for each target of a regression. NaN is unknown.
    Amounts {
        /// The rows, one after another.
        values: &'a [f64],
        /// Targets per row.
        width: usize,
    },
}

impl Labels<'_> {
    /// Whether anything is known about `node`.
    pub fn is_known(&self, node: u32) -> bool {
        match *self {
            Self::Classes(classes) => classes[node as usize] >= 0,
            Self::Flags { values, width } => {
                values[node as usize * width..][..width].iter().any(|&flag| flag >= 0)
            }
            Self::Amounts { values, width } => {
                values[node as usize * width..][..width].iter().any(|amount| !amount.is_nan())
            }
        }
    }
}

/// What is to be predicted for the nodes of one type.
#[derive(Debug)]
pub struct Task {
    /// The labelled node type; if edges are labelled, that of their sources.
    pub node_type: usize,
    /// What the labels are of. Elsewhere in this type, a "node" is the number of an example.
    pub examples: Examples,
    /// What a label is.
    pub kind: TaskKind,
    /// The number of classes; of a regression, that of its targets.
    pub classes: usize,
    /// The user's name for each of those, if they were not plain numbers.
    pub class_names: Option<Vec<String>>,
    labels: Array,
    splits: [Array; 3],
}

impl Task {
    pub(crate) fn open(
        folder: &Path,
        entry: &TaskEntry,
        node_type: usize,
        nodes: u32,
        examples: Examples,
    ) -> Result<Self> {
        let (rows, classes) = (Some(u64::from(examples.count(nodes))), entry.classes);
        let labels = Array::open(folder, &entry.labels)?;
        let labels = match entry.kind {
            TaskKind::Multiclass => labels.expect(Dtype::I32, &[rows])?,
            TaskKind::Multilabel => labels.expect(Dtype::I8, &[rows, Some(classes as u64)])?,
            TaskKind::Regression => labels.expect(Dtype::F64, &[rows, Some(classes as u64)])?,
        };
        let named = entry.class_names.as_ref().map_or(classes, Vec::len);
        if !(1..=MAX_CLASSES).contains(&classes) || named != classes {
            return Err(labels.damaged(format!("the manifest's class count, {classes}, is wrong")));
        }
        let split = |entry| Array::open(folder, entry)?.expect(Dtype::U32, &[None]);
        Ok(Self {
            node_type,
            examples,
            kind: entry.kind,
            classes,
            class_names: entry.class_names.clone(),
            labels,
            splits: [split(&entry.train)?, split(&entry.valid)?, split(&entry.test)?],
        })
    }

    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Array> {
        [&self.labels].into_iter().chain(&self.splits).chain(self.examples.arrays())
    }

    /// The number of examples, labelled or not.
    pub fn example_count(&self) -> u32 {
        self.labels.entry.shape[0] as u32
    }

    /// Every node's label. Those of a split's nodes are checked by [`split`](Self::split).
    pub fn labels(&self) -> Labels<'_> {
        match self.kind {
            TaskKind::Multiclass => Labels::Classes(self.labels.values()),
            TaskKind::Multilabel => {
                Labels::Flags { values: self.labels.values(), width: self.classes }
            }
            TaskKind::Regression => {
                Labels::Amounts { values: self.labels.values(), width: self.classes }
            }
        }
    }

    /// The name of each class or target, or else its number.
    pub fn names(&self) -> Vec<String> {
        let numbers = || (0..self.classes).map(|class| class.to_string()).collect();
        self.class_names.clone().unwrap_or_else(numbers)
    }

    /// The number of nodes in `split`.
    pub fn split_len(&self, split: Split) -> usize {
        self.splits[split as usize].values::<u32>().len()
    }

    /// The nodes of `split` in ascending order, after checking them and their labels.
    pub fn split(&self, split: Split) -> Result<&[u32]> {
        let array = &self.splits[split as usize];
        let nodes = array.values::<u32>();
        let count = self.labels.entry.shape[0];
        if let Some(node) = nodes.iter().find(|&&node| u64::from(node) >= count) {
            return Err(array.damaged(format!("node {node} is out of range: there are {count}")));
        }
        if !nodes.is_sorted_by(|a, b| a < b) {
            return Err(array.damaged("the nodes are not in ascending order"));
        }
        let labels = self.labels();
        let is_wrong = |node: u32| match labels {
            _ if split == Split::Train && !labels.is_known(node) => true,
            Labels::Classes(classes) => classes[node as usize] >= self.classes as i32,
            Labels::Flags { .. } => false,
            Labels::Amounts { values, width } => {
                values[node as usize * width..][..width].iter().any(|it| it.abs() > MAX_AMOUNT)
            }
        };
        let Some(node) = nodes.iter().find(|&&node| is_wrong(node)) else { return Ok(nodes) };
        let expected = match self.kind {
            TaskKind::Regression => "a finite number".into(),
            _ => format!("one of the {} classes", self.classes),
        };
        Err(self.labels.damaged(format!("the label of node {node} is not {expected}")))
    }
}
