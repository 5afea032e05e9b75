//! `tune`: a search for the model and the settings that score best on the validation nodes.
//!
//! `designs` has the models that it starts from, `changes` the ways in which it alters one, and
//! `search` chooses the next trial from the earlier ones. `trial` trains one, for as long as `cost`
//! allows. `command` calls `beginning`, `rounds` and `conclusion` in turn, and keeps the winner.
//!
//! No choice looks at a clock, so a seed fixes the whole search.

mod beginning;
mod changes;
mod command;
mod conclusion;
mod cost;
mod designs;
mod facts;
mod rounds;
mod search;
mod trial;

pub use self::command::{TuneOptions, Tuning, tune};
