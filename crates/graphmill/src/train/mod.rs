//! Training a model.
//!
//! From the outside in: `command` claims the folder and opens the data, `plan` decides all that is
//! fixed before the first step, `epochs` validates and saves between the epochs, and `trainer` takes
//! the steps.

mod backend;
mod budget;
mod command;
mod durations;
mod epochs;
#[cfg(feature = "gpu")]
mod gpu_placement;
mod meter;
mod needs;
mod periodic_test;
mod plan;
mod saver;
mod step;
mod step_log;
mod trainer;
mod unread;

pub(crate) use self::backend::{Backend, Resident};
pub use self::command::{Output, train};
pub(crate) use self::durations::Durations;
pub use self::meter::{RankWork, Timing};
pub(crate) use self::plan::Setup;
pub use self::step_log::LoggedSteps;
pub(crate) use self::trainer::{Step, Then, Trainer};
