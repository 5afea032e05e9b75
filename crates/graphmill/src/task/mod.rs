//! What a model learns: the labels, the loss and the scores.

mod classification;

pub(crate) use self::classification::{
    Breakdown, ClassCounts, ClassTally, Objective, Scorer, argmax, degree_band, largest, ratio,
};
