//! A trained model's output for nodes, under the user's ids: into a file by [`predict`], or into
//! memory by a [`Predictor`].

mod answer;
mod command;
mod csv_file;
mod destination;
mod edge_list;
mod id_index;
mod id_list;
mod links;
mod npy_file;
mod options;
mod outputs;
mod pair_table;
mod parquet_file;
mod parquet_table;
mod predictor;
mod request;
mod rows;
mod subjects;

pub use self::answer::Answer;
pub use self::command::predict;
pub use self::links::Recommendation;
pub use self::options::{PredictOptions, Prediction};
pub use self::predictor::{Asked, Predictor, predict_as_npy, predict_as_parquet};
