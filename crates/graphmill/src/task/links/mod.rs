//! Link prediction: what is asked, what training compares an edge with, and how rankings are scored.
//!
//! A pair is taken as a [`Query`], which is one of its nodes and its relation, and an *answer*,
//! which is its other node. A node is named by its *place* among the nodes of all types that a pair
//! can have at an end.

mod evidence;
mod examples;
#[cfg(test)]
pub(crate) mod fixture;
mod lists;
mod metrics;
mod partners;
mod queries;
mod record;
#[cfg(test)]
mod tests;
mod timed;

pub(crate) use self::evidence::{Hidden, Neighbors};
pub(crate) use self::examples::{LinkExamples, Unscored};
pub(crate) use self::metrics::{Rank, Rankings, TopLists, ranks_among};
pub(crate) use self::partners::Partners;
pub(crate) use self::queries::{Answered, Links, Query};
pub(crate) use self::record::LinkRecord;
pub(crate) use self::timed::{TimedLinks, Trials};
