//! Why owners could not be chosen.

use std::path::PathBuf;

/// Why [`Multilevel`](crate::Multilevel) could not choose the owners.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written, or the work was interrupted.
    #[error(transparent)]
    Data(#[from] graphmill_base::Error),
    /// METIS cannot divide this graph, though it could be divided at random.
    #[error("{}: {problem}", path.display())]
    Metis {
        /// The data set.
        path: PathBuf,
        /// What stands in the way.
        problem: String,
    },
}
