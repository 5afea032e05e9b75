//! Mini-batch training of graph neural networks on very large graphs.
//!
//! [`import()`], [`info()`], [`partition()`], [`train()`], [`evaluate()`] and [`predict()`] do what the commands of
//! the `graphmill` program do.
//!
//! ```no_run
//! use graphmill::{Context, Options, Output};
//!
//! let context = Context::new(None)?;
//! let mut options = Options::recipe("sage")?;
//! options.epochs = Some(3);
//! let outcome = graphmill::train(&context, "demo".as_ref(), &options, Output::New("run".as_ref()))?;
//! println!("test {}: {:?}", outcome.metric, outcome.test);
//! # Ok::<(), graphmill::Error>(())
//! ```

mod backend;
mod batches;
mod bench;
mod budget;
mod choices;
mod context;
mod data;
mod doctor;
mod durations;
mod encoding;
mod epochs;
mod error;
mod evaluate;
mod export;
mod fetch;
#[cfg_attr(not(feature = "gpu"), path = "gpu/absent.rs")]
mod gpu;
mod hardware;
mod inference;
mod info;
mod inputs;
#[doc(hidden)]
pub mod internal;
mod job;
mod meter;
mod metrics;
mod needs;
mod objective;
mod options;
mod partition;
mod periodic_test;
mod precision_name;
mod predict;
mod problem;
mod ranks;
mod report;
mod results;
mod run;
mod saver;
mod schedule;
mod self_test;
mod settings;
mod setup;
mod shards;
mod statistics;
mod step;
mod step_log;
mod train;
mod trainer;
mod unread;

pub use choices::{ClassWeights, Eval, Featureless, Metric, Model, Norm, Sampler, Standardize};
pub use context::{Context, Event};
pub use data::{import, import_tables};
pub use error::{Error, ErrorKind, Result};
pub use evaluate::evaluate;
pub use graphmill_features::{CachePolicy, FeaturesOn, GraphOn, Storage};
pub use graphmill_import::{Decimal, FeatureDtype, ImportOptions, Tables, TaskType, UnknownNodes};
pub use hardware::{DeviceName, Precision};
pub use info::{Info, NodeTypeInfo, RelationInfo, info, verify};
pub use meter::{RankWork, Timing};
pub use options::Options;
pub use partition::{PartInfo, PartitionMethod, PartitionOptions, Partitioning, partition};
pub use predict::{PredictOptions, Prediction, predict};
pub use results::{Epoch, Exchange, Outcome, Profile, Spread};
pub use step_log::LoggedSteps;
pub use train::{Output, train};
