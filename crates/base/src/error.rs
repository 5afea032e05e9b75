use std::io;
use std::path::{Path, PathBuf};

/// What can go wrong with a file, with memory, or with work that can be stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused an operation on a file.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// A verb, such as "read".
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A file does not hold what its format demands.
    #[error("{}: {problem}", path.display())]
    Invalid {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A file of a data set is no longer as it was written.
    #[error("{}: {problem}; the data set is damaged, so import it again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The system would not give the memory for some rows.
    #[error("out of memory for rows of features; lower the batch size, or the size of the cache")]
    OutOfMemory,
    /// The system would not give the memory for the cache in front of a file.
    #[error("cannot cache {}: no memory for {}", path.display(), .size)]
    CacheTooLarge {
        /// The file.
        path: PathBuf,
        /// What the cache would take, in words.
        size: String,
    },
    /// The caller asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// A file that breaks its format.
    pub fn invalid(path: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.into(), problem: problem.into() }
    }

    /// A file of a data set that has changed since it was written.
    pub fn damaged(path: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), problem: problem.into() }
    }
}

/// Adds the file and the action to an I/O error.
pub trait IoContext<T> {
    /// Reads as "cannot `action` `path`: reason".
    fn cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source })
    }
}
