//! The labels of the training nodes as input rows. No other label is ever read here.
//!
//! A class is a one-hot row. Each of several labels is 1 or -1. A regression has its standardised
//! amounts, and then a 1 for each that is known. Whatever is not shown is zero.

use graphmill_dataset::{Dataset, Labels, NodeSet, Split, Table, TaskKind};

use super::inputs::Indexed;
use super::target_scale::TargetScale;
use crate::{Error, Result};

/// The table of one-hot rows grows with the square of this.
const MAX_COLUMNS: usize = 4096;

/// What the labels of training were.
#[derive(Clone, Copy)]
pub(crate) struct LabelForm<'a> {
    pub kind: TaskKind,
    /// The number of classes, of labels or of targets.
    pub count: usize,
    /// Of a regression, one for each target.
    pub scales: &'a [TargetScale],
}

pub(super) struct ShownLabels {
    pub width: usize,
    scales: Vec<TargetScale>,
    training_nodes: NodeSet,
    /// For classes: a row of zeros, and then the row of each class.
    one_hot: Option<Table>,
}

impl ShownLabels {
    /// The labels of `dataset`, if it has any, must be of that `form` and on `node_type`.
    pub fn new(dataset: &Dataset, node_type: usize, form: LabelForm<'_>) -> Result<Self> {
        let LabelForm { kind, count, scales } = form;
        let width = if kind == TaskKind::Regression { 2 * count } else { count };
        if width > MAX_COLUMNS {
            return Err(Error::usage(format!(
                "--label-inputs would take {width} columns, over the limit of {MAX_COLUMNS}"
            )));
        }
        let train = dataset.task().map(|task| task.split(Split::Train)).transpose()?;
        let nodes = dataset.node_types()[node_type].count;
        let one_hot = (kind == TaskKind::Multiclass).then(|| {
            let mut values = vec![0.0_f32; (width + 1) * width];
            (0..width).for_each(|class| values[(class + 1) * width + class] = 1.0);
            Table::from_values(&values, width).with_sparse_copy()
        });
        let training_nodes = NodeSet::new(nodes, train.unwrap_or_default());
        Ok(Self { width, scales: scales.into(), training_nodes, one_hot })
    }

    pub fn is_empty(&self) -> bool {
        self.training_nodes.nodes().is_empty()
    }

    /// The rows of `nodes`. Those of the `hidden` ones are zero.
    pub fn rows(&self, dataset: &Dataset, nodes: &[u32], hidden: &[u32]) -> Indexed {
        let mut hidden = hidden.to_vec();
        hidden.sort_unstable();
        let is_shown = |node: u32| {
            self.training_nodes.find(node).is_some() && hidden.binary_search(&node).is_err()
        };
        let labels = dataset.task().map(|task| task.labels());

        // All nodes that show nothing share the first row.
        let mut values = vec![0.0_f32; self.width];
        let mut row_of = |node: u32| match labels.filter(|_| is_shown(node)) {
            None => 0,
            Some(Labels::Classes(classes)) => (classes[node as usize] + 1).max(0) as u32,
            Some(Labels::Flags { values: flags, width }) => {
                let flags = &flags[node as usize * width..][..width];
                values.extend(flags.iter().map(|&flag| sign_of(flag)));
                (values.len() / self.width - 1) as u32
            }
            Some(Labels::Amounts { values: amounts, width }) => {
                self.add_amounts(&amounts[node as usize * width..][..width], &mut values);
                (values.len() / self.width - 1) as u32
            }
        };
        let index = nodes.iter().map(|&node| row_of(node)).collect();
        (self.one_hot.clone().unwrap_or_else(|| Table::from_values(&values, self.width)), index)
    }

    fn add_amounts(&self, amounts: &[f64], values: &mut Vec<f32>) {
        for (&amount, scale) in amounts.iter().zip(&self.scales) {
            values.push(if amount.is_nan() { 0.0 } else { scale.output(amount) });
        }
        values.extend(amounts.iter().map(|amount| f32::from(!amount.is_nan())));
    }
}

/// A negative flag is unknown.
fn sign_of(flag: i8) -> f32 {
    match flag {
        1.. => 1.0,
        0 => -1.0,
        _ => 0.0,
    }
}
