//! Each example's own past, in a graph that has times or tables of edges.
//!
//! An example has a [`Sight`]: a time up to which it sees, and perhaps
//! its own edge, which it must not see. A *view* is one node under one sight, reached by one edge
//! if that edge carries data. Examples with the same sight share their views, and all views of a
//! node share its row.
//!
//! [`Scales`] are fixed from the training period. A [`History`] adds each relation's lists in the
//! order of time, with running sums. A [`ViewSampler`] draws a batch's views from those, and
//! gives each the numbers that only it has.

mod describe;
mod history;
mod pairs;
mod past;
mod rows;
mod sampler;
mod scales;
mod timeline;

pub use history::History;
pub use pairs::{PAIR_EVIDENCE, PairPast, Pairs};
pub use past::{Past, Sight};
pub use sampler::{InputDropout, Picking, Sampled, ViewSampler};
pub use scales::{Scales, TrainingPeriod};
