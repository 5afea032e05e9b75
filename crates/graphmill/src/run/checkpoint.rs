//! The checkpoint: one file that holds all the state of training, so one rename commits it. The
//! model and the metrics in the folder are views of it.

use std::borrow::Cow;
use std::path::Path;

use graphmill_dataset::Labels;
use graphmill_dataset::durable::Format;
use graphmill_kernels::Device;
use serde::{Deserialize, Serialize};

use super::tensors::{OnFirst, TensorWriter};
use crate::Result;
use crate::runtime::{Epoch, StageTimes};
use crate::task::Scorer;
use crate::train::{Step, Trainer};

const CHECKPOINT_FORMAT: Format = Format { name: "graphmill-checkpoint", version: 1 };
pub(super) const MODEL_FORMAT: Format = Format { name: "graphmill-model", version: 1 };
const MOMENTS: [&str; 2] = ["exp_avg", "exp_avg_sq"];
const TALLY: &str = "tally";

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
pub(crate) struct Progress {
    pub position: Position,
    /// Of the open epoch's training batches.
    pub scorer: Scorer,
    /// Per parameter, if there is a best model.
    pub best_weights: Vec<Vec<f32>>,
}

/// What `model.safetensors` says of itself.
#[derive(Serialize, Deserialize)]
pub(super) struct ModelOrigin {
    step: u64,
}

fn download_finite<D: Device>(trainer: &Trainer<'_, D>, buffer: &D::Buffer) -> Result<Vec<f32>> {
    let values = trainer.setup.problem.device.download(buffer)?;
    match values.iter().all(|value| value.is_finite()) {
        true => Ok(values),
        false => Err(trainer
            .setup
            .problem
            .diverged("the weights or their gradients turned NaN or infinite")),
    }
}

impl Progress {
    pub fn new(scorer: Scorer) -> Self {
        Self { position: Position::default(), scorer, best_weights: Vec::new() }
    }

    pub fn add(&mut self, step: &Step<'_>, labels: Labels<'_>) {
        self.position.step = step.number + 1;
        self.position.loss += step.loss;
        self.position.weight += step.weight;
        self.scorer.add(step.seeds, &step.logits, labels);
    }

    pub fn mean_loss(&self) -> f64 {
        self.position.loss / self.position.weight
    }

    pub fn close_epoch(&mut self, report: Epoch, fresh_scorer: Scorer) {
        self.position.history.push(report);
        (self.position.loss, self.position.weight, self.position.seconds) = (0.0, 0.0, 0.0);
        self.scorer = fresh_scorer;
    }

    /// The step whose weights the run keeps: the best, or else the last.
    pub(super) fn kept_step(&self) -> u64 {
        self.position.best.map_or(self.position.step, |best| best.step)
    }

    pub(super) fn write_model<D: Device>(&self, trainer: &Trainer<'_, D>, path: &Path) -> Result {
        let (mut tensors, problem) = (TensorWriter::default(), &trainer.setup.problem);
        for (id, parameter) in trainer.model.parameters().iter().enumerate() {
            tensors.add_in_pieces(parameter.name.clone(), &parameter.shape, move |write| {
                let own = match self.best_weights.get(id) {
                    Some(best) => Cow::from(best),
                    None => download_finite(trainer, &trainer.model.values()[id])?.into(),
                };
                problem.collect(parameter, &own, write)
            });
        }
        let origin = ModelOrigin { step: self.kept_step() };
        tensors.write_together(problem.context.ranks(), path, MODEL_FORMAT, &origin)
    }

    pub(super) fn write_checkpoint<D: Device>(
        &self,
        trainer: &Trainer<'_, D>,
        path: &Path,
    ) -> Result {
        let (mut tensors, problem) = (TensorWriter::default(), &trainer.setup.problem);
        tensors.add(TALLY.into(), &[self.scorer.words.len()], || Ok(&self.scorer.words));
        for (id, parameter) in trainer.model.parameters().iter().enumerate() {
            let (name, shape) = (&parameter.name, &parameter.shape);
            let moments = MOMENTS.into_iter().zip(&trainer.adam.moments[id]);
            for (group, buffer) in
                [("model", &trainer.model.values()[id])].into_iter().chain(moments)
            {
                tensors.add_in_pieces(format!("{group}/{name}"), shape, |write| {
                    problem.collect(parameter, &download_finite(trainer, buffer)?, write)
                });
            }
            if self.kept_step() != self.position.step {
                tensors.add_in_pieces(format!("best/{name}"), shape, move |write| {
                    problem.collect(parameter, &self.best_weights[id], write)
                });
            }
        }
        tensors.write_together(problem.context.ranks(), path, CHECKPOINT_FORMAT, &self.position)
    }

    /// Puts `trainer` in the state of the checkpoint at `path`.
    pub(super) fn restore<D: Device>(trainer: &mut Trainer<'_, D>, path: &Path) -> Result<Self> {
        let (setup, ranks) = (trainer.setup, trainer.setup.problem.context.ranks());
        let (file, mut scorer) = (OnFirst::open(ranks, path)?, setup.record.scorer());
        let position = ranks.asking_first(|| {
            let (file, per_epoch) = (file.get(), setup.steps_per_epoch());
            let damaged = || file.error("this is not a checkpoint of this run");
            let position: Position =
                ranks.patiently(|| file.about(CHECKPOINT_FORMAT))?.ok_or_else(damaged)?;
            scorer = setup.record.scorer().continued(file.get(TALLY, None)?).ok_or_else(damaged)?;
            let closed = position.history.len() as u64 * per_epoch;
            (closed..=closed + per_epoch)
                .contains(&position.step)
                .then_some(position)
                .ok_or_else(damaged)
        })?;
        let (mut progress, device) =
            (Self { position, scorer, best_weights: Vec::new() }, setup.problem.device);
        for (id, parameter) in trainer.model.parameters().to_vec().into_iter().enumerate() {
            let read = |group| {
                let name = format!("{group}/{}", parameter.name);
                setup.problem.distribute(&parameter, |rows| {
                    file.get().weights(&name, &parameter.shape, rows)
                })
            };
            trainer.model.set(device, id, &read("model")?)?;
            for (group, buffer) in MOMENTS.into_iter().zip(&mut trainer.adam.moments[id]) {
                device.upload(&read(group)?, parameter.width(), buffer)?;
            }
            if let Some(best) = progress.position.best {
                let group = if best.step == progress.position.step { "model" } else { "best" };
                progress.best_weights.push(read(group)?);
            }
        }
        Ok(progress)
    }
}
