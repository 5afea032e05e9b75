//! Decoders: from the output rows of two nodes to the score of a link between them.
//!
//! A *query* is a node and a relation, and an *answer* is a node for the other end. Every decoder
//! multiplies the query's row by its relation's vector, if it has those, and then by the answer's
//! row, value by value. The score is the sum of those values, or what a small network makes of them.
//!
//! `shape` declares the parameters, and `layers` computes scores and their gradients. `training`
//! runs those on a [`PairBatch`], and `scoring` for a finished model on the host.

mod batch;
mod layers;
mod scoring;
mod shape;
mod training;

pub use self::batch::{Negatives, PairBatch, PairList};
pub use self::scoring::{Decoder, Queries, Scoring};
pub(crate) use self::shape::DecoderShape;
pub use self::shape::{DecoderForm, DecoderSpec};
pub(crate) use self::training::{PairPass, PairStep};
