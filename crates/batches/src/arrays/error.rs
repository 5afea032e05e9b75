//! What can go wrong in a loader.

use graphmill_features::StorageConflict;

use crate::stream::StreamError;

/// Why a batch could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The settings of storage cannot be followed.
    #[error("{}", .0.describe(str::to_owned))]
    Storage(StorageConflict),
    /// A batch does not fit in memory.
    #[error("a batch is too large for memory; lower batch_size or num_neighbors")]
    TooLarge,
    /// The data set is damaged, or the work was interrupted.
    #[error(transparent)]
    Data(#[from] graphmill_base::Error),
    /// The ranks do not form one job, or were given different work.
    #[error(transparent)]
    Ranks(#[from] graphmill_cluster::Error),
    /// The system would not start a thread.
    #[error("cannot run the loader's threads: {0}")]
    Threads(#[from] std::io::Error),
}

/// A result with a loader's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) fn invalid<T>(problem: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(problem.into()))
}

impl From<StreamError> for Error {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Threads(cause) => Self::Threads(cause),
            StreamError::Abandoned => graphmill_base::Error::Interrupted.into(),
        }
    }
}
