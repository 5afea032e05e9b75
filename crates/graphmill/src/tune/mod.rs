//! `tune`: a search for the model and the settings that score best on the validation nodes.
//!
//! `designs` has the models that it starts from, `changes` the ways in which it alters one, and
//! `search` chooses the next trial from the earlier ones. `trial` trains one, for as long as `cost`
//! allows, and `command` runs them in turn and keeps the winner.
//!
//! No choice looks at a clock, so a seed fixes the whole search.

mod changes;
mod command;
mod cost;
mod designs;
mod facts;
mod search;
mod trial;

pub use self::command::{TuneOptions, Tuning, tune};
