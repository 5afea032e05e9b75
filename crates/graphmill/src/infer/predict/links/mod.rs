//! What a model of links says, under the user's ids: into a file, or into memory.

mod command;
mod embeddings;
mod names;
mod pair_list;
mod predictor;
mod table_file;

pub(super) use self::command::predict_links;
pub use self::predictor::Recommendation;
pub(super) use self::predictor::{LinkCall, LinkPredictor};
