//! Using a model of links. Exact inference gives every node its row, on the model's device and on
//! all ranks. Rank 0 then scores pairs from those rows, on the host.

mod baseline;
mod embedder;
mod findings;
mod protocol;
mod ranking;
mod scorer;
mod split_scores;
#[cfg(test)]
mod tests;
mod timed;
mod trained;

pub(crate) use self::embedder::Embedder;
pub(crate) use self::findings::{Judged, LinkFindings};
pub(crate) use self::ranking::Ranker;
pub(crate) use self::timed::TimedScorer;
pub(crate) use self::trained::{ModelScorer, TrainedLinks};
