//! How far a run has come, and its best model so far.

use serde::{Deserialize, Serialize};

use crate::runtime::{Epoch, StageTimes};
use crate::task::Scorer;

/// The validation with the best score.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Best {
    pub epoch: u32,
    pub step: u64,
    pub score: f64,
}

/// How far a run has come. Random numbers are functions of the step, so they have no state.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// Steps taken.
    pub step: u64,
    /// The epochs that are closed.
    pub history: Vec<Epoch>,
    pub best: Option<Best>,
    /// Validations since the best.
    pub stale: u32,
    #[serde(default)]
    pub times: StageTimes,
    /// These three are sums over the open epoch.
    loss: f64,
    weight: f64,
    pub seconds: f64,
}

/// The state of a run, but for its model and optimiser.
pub(crate) struct Progress<'a> {
    pub position: Position,
    /// Of the open epoch's training batches.
    pub scorer: Box<dyn Scorer + 'a>,
    /// Per parameter, if there is a best model.
    pub best_weights: Vec<Vec<f32>>,
}

impl<'a> Progress<'a> {
    pub fn new(scorer: Box<dyn Scorer + 'a>) -> Self {
        Self { position: Position::default(), scorer, best_weights: Vec::new() }
    }

    /// Counts one more step, with the weighted sum of its losses and the sum of their weights.
    pub fn add_step(&mut self, loss: f64, weight: f64) {
        self.position.step += 1;
        self.position.loss += loss;
        self.position.weight += weight;
    }

    /// Of the open epoch.
    pub fn mean_loss(&self) -> f64 {
        self.position.loss / self.position.weight
    }

    pub fn close_epoch(&mut self, report: Epoch, fresh_scorer: Box<dyn Scorer + 'a>) {
        self.position.history.push(report);
        self.position.loss = 0.0;
        self.position.weight = 0.0;
        self.position.seconds = 0.0;
        self.scorer = fresh_scorer;
    }

    /// The step whose weights the run keeps: the best, or else the last.
    pub(super) fn kept_step(&self) -> u64 {
        self.position.best.map_or(self.position.step, |best| best.step)
    }
}
