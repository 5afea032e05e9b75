//! Using a trained model: exact inference, a layer at a time or in one batch, and the scores and
//! predictions that are made from it.

mod evaluate;
mod layerwise;
mod one_batch;
mod predict;

pub(crate) use self::evaluate::Evaluation;
pub use self::evaluate::evaluate;
#[cfg(test)]
pub(crate) use self::layerwise::Inference;
pub use self::predict::{Answer, PredictOptions, Prediction, Predictor, predict, predict_as_npy};
