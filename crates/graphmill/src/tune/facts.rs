//! What a search knows of the data before its first trial. None of it comes from a held-out label.

use graphmill_dataset::Split;

use crate::config::{ClassWeights, Metric, Model, Options};
use crate::data::Data;
use crate::task::survey_task;
use crate::{Error, Result};

/// On a graph of up to this many nodes, a batch of any size soon reaches most of them.
const MAX_SMALL_NODES: u64 = 100_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    /// Whether it has one node type and one relation.
    pub is_plain: bool,
    pub is_small: bool,
    /// Whether any node type has no features.
    pub lacks_features: bool,
    pub edges_per_node: f64,
    pub training_nodes: usize,
    /// Their share of all nodes of their type.
    pub labelled_share: f64,
    /// Whether `train` would weigh the classes.
    pub weighs_classes: bool,
    pub metric: Metric,
}

impl Facts {
    /// The family with attention that takes this graph.
    pub fn attention(self) -> Model {
        if self.is_plain { Model::Gat } else { Model::Rgat }
    }

    /// `fixed` are the user's options.
    pub fn of(data: &Data, fixed: &Options) -> Result<Self> {
        let dataset = &data.dataset;
        let lacks = |what: &str| Error::in_file(&data.origin, format!("tune needs {what}"));
        if dataset.links().is_some() {
            return Err(lacks("labels on nodes, and this task is on links; use train"));
        }
        if dataset.has_history() {
            return Err(lacks("a graph without times and edge features; use train"));
        }
        fixed.check_for_nodes()?;
        let stored = dataset.task().ok_or_else(|| lacks("labels, and the graph has none"))?;
        for (split, name) in [(Split::Train, "training"), (Split::Valid, "validation")] {
            if stored.split_len(split) == 0 {
                return Err(lacks(&format!("{name} nodes, and there are none")));
            }
        }
        let survey = survey_task(dataset, stored)?;
        survey.record.check_options(fixed)?;

        let graph = dataset.graph();
        let nodes: u64 = graph.node_counts.iter().copied().map(u64::from).sum();
        let edges: u64 = (0..graph.relations.len()).map(|id| dataset.edge_count(id)).sum();
        let training_nodes = stored.split_len(Split::Train);
        Ok(Self {
            is_plain: graph.node_counts.len() == 1 && graph.relations.len() == 1,
            is_small: nodes <= MAX_SMALL_NODES,
            lacks_features: dataset.node_types().iter().any(|nodes| nodes.features.is_none()),
            edges_per_node: edges as f64 / nodes as f64,
            training_nodes,
            labelled_share: training_nodes as f64 / f64::from(graph.node_counts[stored.node_type]),
            weighs_classes: survey.defaults.class_weights == ClassWeights::Balanced,
            metric: fixed.metric.unwrap_or(survey.defaults.metric),
        })
    }
}
