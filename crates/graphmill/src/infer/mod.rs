//! Using a trained model: exact inference, a layer at a time or in one batch; sampled inference, for
//! a model with views; and the scores and predictions that are made from either.

mod evaluate;
mod evaluation;
mod final_scores;
mod layerwise;
mod links;
mod one_batch;
mod predict;
mod sampled;

pub use self::evaluate::{EvaluateOptions, evaluate, evaluate_with};
pub(crate) use self::evaluation::Evaluation;
pub(crate) use self::final_scores::{Comparison, FinalScores, OtherMetrics, compare_with_baseline};
#[cfg(test)]
pub(crate) use self::layerwise::Inference;
pub(crate) use self::links::{Judged, LinkFindings};
pub use self::predict::{
    Answer, Asked, PredictOptions, Prediction, Predictor, Recommendation, predict, predict_as_npy,
    predict_as_parquet,
};
