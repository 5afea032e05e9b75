//! What a caller can ask of `predict`.

use std::path::PathBuf;

use crate::run::RunRecord;
use crate::{Error, Result};

/// What is written for each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prediction {
    /// Its label, and the model's confidence in it; in a regression, its amounts.
    #[default]
    Labels,
    /// Those, and the probability of every class.
    Probabilities,
    /// The output of the last hidden layer.
    Embeddings,
}

impl Prediction {
    /// How many layers of the model in `record` it takes.
    pub(super) fn layers(self, record: &RunRecord) -> Result<usize> {
        match (self, record.settings.layers()) {
            (Self::Embeddings, 1) => Err(Error::usage(
                "--embeddings needs a hidden layer, and this model has one layer only",
            )),
            (Self::Probabilities, _) if record.task.is_regression() => {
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
}
