//! What a search reports of each model that it tries.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::results::shown_score;

/// One model that [`tune`](crate::tune()) has tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename = "trial")]
#[non_exhaustive]
pub struct Trial {
    /// From 1.
    pub trial: u32,
    /// What was tried, in a few words.
    pub idea: String,
    /// How it ended.
    pub end: TrialEnd,
    /// Its best validation score.
    pub valid: Option<f64>,
    /// Whether no earlier trial was as good.
    pub is_best: bool,
    /// The steps that it took.
    pub steps: u64,
    /// The time that it took.
    pub seconds: f64,
    /// The flags of `graphmill train` that repeat it, quoted for a shell.
    pub flags: String,
    /// Why it failed, if it did.
    pub problem: Option<String>,
}

/// How a [`Trial`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TrialEnd {
    /// It was trained to its end. Only such a trial can win.
    Finished,
    /// It was stopped, since it was far behind.
    Dropped,
    /// Its loss or its output turned NaN or infinite.
    Diverged,
    /// It did not fit in memory.
    TooLarge,
}

/// The scores of the winning model when it is trained again with no edge, and so sees each node alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WithoutEdges {
    /// On the validation nodes.
    pub valid: Option<f64>,
    /// On the test nodes.
    pub test: Option<f64>,
}

impl fmt::Display for TrialEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Finished => "finished",
            Self::Dropped => "dropped",
            Self::Diverged => "diverged",
            Self::TooLarge => "too large",
        })
    }
}

/// One line of a table.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { trial, idea, end, seconds, .. } = self;
        let valid = self.valid.map_or("-".into(), shown_score);
        let end = if self.is_best { "best".into() } else { end.to_string() };
        write!(f, "trial {trial:>3}  valid {valid:>6}  {end:9} {seconds:>5.1} s  {idea}")
    }
}
