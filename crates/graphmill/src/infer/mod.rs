//! Using a trained model: exact inference a layer at a time, and the scores and predictions that
//! are made from it.

mod evaluate;
mod layerwise;
mod predict;

pub(crate) use self::evaluate::Evaluation;
pub use self::evaluate::evaluate;
pub use self::predict::{PredictOptions, Prediction, predict, predict_in_memory};
