//! What one call of `predict` has been asked, whatever the task.

use std::path::{Path, PathBuf};

use super::destination::FileKind;
use super::options::PredictOptions;
use crate::data::AskedTimes;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub out: &'a Path,
    pub kind: FileKind,
    pub options: &'a PredictOptions,
    /// On rank 0, the files that must not be written over.
    pub inputs: &'a [PathBuf],
    pub times: AskedTimes,
}
