//! The checkpoint: one file that holds all the state of training, so one rename commits it. The
//! model and the metrics in the folder are views of it.

use std::borrow::Cow;
use std::path::Path;

use graphmill_base::durable::Format;
use graphmill_kernels::Device;
use graphmill_models::{Adam, Model, Parameter};
use serde::{Deserialize, Serialize};

use super::progress::{Position, Progress};
use super::tensors::{OnFirst, TensorWriter};
use crate::Result;
use crate::data::BoundData;

const CHECKPOINT_FORMAT: Format = Format { name: "graphmill-checkpoint", version: 1 };
pub(super) const MODEL_FORMAT: Format = Format { name: "graphmill-model", version: 1 };
const MOMENTS: [&str; 2] = ["exp_avg", "exp_avg_sq"];
const TALLY: &str = "tally";

/// A model in training, with its optimiser: all that a step changes.
pub(crate) struct ModelState<D: Device> {
    pub model: Model<D>,
    pub adam: Adam<D>,
}

/// What `model.safetensors` says of itself.
#[derive(Serialize, Deserialize)]
pub(super) struct ModelOrigin {
    step: u64,
}

fn download_finite<D: Device>(bound: &BoundData<'_, D>, buffer: &D::Buffer) -> Result<Vec<f32>> {
    let values = bound.device.download(buffer)?;
    if !values.iter().all(|value| value.is_finite()) {
        return Err(bound.diverged("the weights or their gradients turned NaN or infinite"));
    }
    Ok(values)
}

/// Writes the weights that the run keeps: the best of `progress`, or else those of `model`.
pub(super) fn write_model<D: Device>(
    path: &Path,
    bound: &BoundData<'_, D>,
    model: &Model<D>,
    progress: &Progress<'_>,
) -> Result {
    let mut tensors = TensorWriter::default();
    for (id, parameter) in model.parameters().iter().enumerate() {
        tensors.add_in_pieces(parameter.name.clone(), &parameter.shape, move |write| {
            let own = match progress.best_weights.get(id) {
                Some(best) => Cow::from(best),
                None => download_finite(bound, &model.values()[id])?.into(),
            };
            bound.collect(parameter, &own, write)
        });
    }
    let origin = ModelOrigin { step: progress.kept_step() };
    tensors.write_together(bound.context.ranks(), path, MODEL_FORMAT, &origin)
}

pub(super) fn write_checkpoint<D: Device>(
    path: &Path,
    bound: &BoundData<'_, D>,
    state: &ModelState<D>,
    progress: &Progress<'_>,
) -> Result {
    let ModelState { model, adam } = state;
    let tally = progress.scorer.to_words();
    let mut tensors = TensorWriter::default();
    tensors.add(TALLY.into(), &[tally.len()], || Ok(&*tally));
    for (id, parameter) in model.parameters().iter().enumerate() {
        let Parameter { name, shape, .. } = parameter;
        let moments = MOMENTS.into_iter().zip(&adam.moments[id]);
        for (group, buffer) in [("model", &model.values()[id])].into_iter().chain(moments) {
            tensors.add_in_pieces(format!("{group}/{name}"), shape, |write| {
                bound.collect(parameter, &download_finite(bound, buffer)?, write)
            });
        }
        if progress.kept_step() != progress.position.step {
            tensors.add_in_pieces(format!("best/{name}"), shape, move |write| {
                bound.collect(parameter, &progress.best_weights[id], write)
            });
        }
    }
    tensors.write_together(bound.context.ranks(), path, CHECKPOINT_FORMAT, &progress.position)
}

/// Puts `state` and `progress`, which are new, where the checkpoint at `path` left them.
pub(super) fn read_checkpoint<D: Device>(
    path: &Path,
    bound: &BoundData<'_, D>,
    state: &mut ModelState<D>,
    progress: &mut Progress<'_>,
    steps_per_epoch: u64,
) -> Result {
    let ranks = bound.context.ranks();
    let file = OnFirst::open(ranks, path)?;
    progress.position = ranks.asking_first(|| {
        let file = file.get();
        let damaged = || file.error("this is not a checkpoint of this run");
        let position: Position =
            ranks.patiently(|| file.about(CHECKPOINT_FORMAT))?.ok_or_else(damaged)?;
        let tally_fits = progress.scorer.restore(file.get(TALLY, None)?);
        let closed_steps = position.history.len() as u64 * steps_per_epoch;
        let step_fits = (closed_steps..=closed_steps + steps_per_epoch).contains(&position.step);
        if tally_fits && step_fits { Ok(position) } else { Err(damaged()) }
    })?;

    let ModelState { model, adam } = state;
    for (id, parameter) in model.parameters().to_vec().into_iter().enumerate() {
        let read = |group| {
            let name = format!("{group}/{}", parameter.name);
            bound.distribute(&parameter, |rows| file.get().weights(&name, &parameter.shape, rows))
        };
        model.set(bound.device, id, &read("model")?)?;
        for (group, buffer) in MOMENTS.into_iter().zip(&mut adam.moments[id]) {
            bound.device.upload(&read(group)?, parameter.width(), buffer)?;
        }
        if let Some(best) = progress.position.best {
            // A best model that is also the latest is stored once.
            let group = if best.step == progress.position.step { "model" } else { "best" };
            progress.best_weights.push(read(group)?);
        }
    }
    Ok(())
}
