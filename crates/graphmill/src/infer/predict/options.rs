//! What a caller can ask of `predict`.

use std::path::PathBuf;

use crate::run::RunRecord;
use crate::{Error, Result};

/// What a model of links says when it is asked for the label of a node.
pub(super) const ON_LINKS: &str = "this model predicts links, and no labels; ask for the scores of \
     pairs (--pairs), for each node's best candidates (--top), or for embeddings (--embeddings)";

/// What a model of labelled edges says when it is asked about nodes.
pub(super) const OF_EDGES: &str =
    "this model predicts labels of edges, and not of nodes; name the edges with predict --pairs";

/// What is written for each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prediction {
    /// Its label, and the model's confidence in it; in a regression, its amounts.
    #[default]
    Labels,
    /// Those, and the probability of every class.
    Probabilities,
    /// The output of the last hidden layer; in a model of links, the row that its decoder scores.
    Embeddings,
}

impl Prediction {
    /// How many layers of the model in `record` it takes.
    pub(super) fn layers(self, record: &RunRecord) -> Result<usize> {
        let task = record.task().ok_or_else(|| Error::usage(ON_LINKS))?;
        match (self, record.layers()) {
            (Self::Embeddings, 1) => Err(Error::usage(
                "--embeddings needs a hidden layer, and this model has one layer only",
            )),
            (Self::Probabilities, _) if task.is_regression() => {
                Err(Error::usage("--probabilities needs classes, and this model predicts amounts"))
            }
            (Self::Embeddings, depth) => Ok(depth - 1),
            (Self::Labels | Self::Probabilities, depth) => Ok(depth),
        }
    }
}

/// The options of [`predict`](crate::predict()).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PredictOptions {
    /// The graph to predict on, with the types and features of training; by default, the run's own.
    pub data: Option<PathBuf>,
    /// A file with an id per line, or a CSV file with a column `id`. The output then has those
    /// nodes, in that order; by default it has every node of the labelled type.
    pub ids: Option<PathBuf>,
    /// What to write.
    pub prediction: Prediction,
    /// For a model of links or of labelled edges: a table of pairs to score, with the columns `src`,
    /// `dst` and, if the task has them, `relation` and `time`.
    pub pairs: Option<PathBuf>,
    /// For a model of links: how many of its best new candidates to write for each source.
    pub top: Option<usize>,
    /// With `top`, the one relation to write them for; by default, each of the task's.
    pub relation: Option<String>,
    /// For the embeddings of a model of links, the one node type to write; by default, all.
    pub node_type: Option<String>,
    /// On a graph with times, the time that is asked about. The output then has every node that
    /// exists by then, in place of the data set's examples.
    pub at: Option<String>,
    /// A time at which the data ends. A later example is answered as it would have been then.
    pub as_of: Option<String>,
}

impl PredictOptions {
    /// Refuses those that are not for a model of labels, which `record` says are of nodes or of edges.
    pub(super) fn check_for_labels(&self, record: &RunRecord) -> Result {
        let labels_edges = record.labels_edges();
        if labels_edges && (self.ids.is_some() || (self.at.is_some() && self.pairs.is_none())) {
            return Err(Error::usage(OF_EDGES));
        }
        let flags = [
            ("--pairs", self.pairs.is_some() && !labels_edges),
            ("--top", self.top.is_some()),
            ("--relation", self.relation.is_some()),
            ("--node-type", self.node_type.is_some()),
        ];
        let Some((flag, _)) = flags.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
        let labelled = if labels_edges { "edges" } else { "nodes" };
        Err(Error::usage(format!(
            "{flag} needs a model of links, and this one predicts labels of {labelled}"
        )))
    }
}
