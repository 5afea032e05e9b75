//! A fact about this machine, as `doctor` reports it.

use serde::Serialize;

/// One thing that `doctor` found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about, such as "memory".
    pub topic: &'static str,
    /// What was found, for people.
    pub text: String,
}
