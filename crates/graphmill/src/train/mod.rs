//! Training a model.
//!
//! From the outside in: `command` claims the folder and opens the data, `plan` decides all that is
//! fixed before the first step, `training_run` validates and saves between the epochs, and
//! `trainer` takes the steps.

mod announce;
mod backend;
mod batch_rows;
mod budget;
mod command;
mod durations;
mod ending;
mod goal;
#[cfg(feature = "gpu")]
mod gpu_placement;
mod gradient_sum;
mod ledger;
mod meter;
mod needs;
mod periodic_test;
mod plan;
mod resolved;
mod saver;
mod step;
mod step_log;
mod trainer;
mod training_run;
mod unread;
mod validation;
mod validation_tally;

pub(crate) use self::announce::announce_model;
pub(crate) use self::backend::Backend;
pub use self::command::{Output, train};
pub(crate) use self::durations::Durations;
pub(crate) use self::plan::{TrainingPlan, counted};
pub(crate) use self::step::{Step, Then};
pub(crate) use self::trainer::Trainer;
pub(crate) use self::training_run::TrainingRun;

#[cfg(test)]
mod tests;
