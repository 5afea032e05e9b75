//! The one error type that callers see.

mod advice;

use std::fmt;
use std::path::Path;

pub(crate) use self::advice::flag;

/// What a caller might do differently about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is wrong, missing, or cannot take effect.
    Usage,
    /// A file or folder does not exist.
    NotFound,
    /// The operating system refused an operation on a file, or a download failed.
    Io,
    /// A file does not hold what it should, or does not fit the run.
    Data,
    /// The work does not fit in memory.
    OutOfMemory,
    /// A GPU, its driver or its compiler is missing or has failed.
    Device,
    /// Training produced NaN or infinity.
    Diverged,
    /// The stop flag was set.
    Interrupted,
    /// A fault in graphmill itself.
    Internal,
}

/// A failure, with a message that names its cause and the way out.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// A result with graphmill's [`Error`].
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What a process that fails of it exits with.
    pub(crate) fn exit_status(&self) -> u8 {
        if self.kind == ErrorKind::Usage { 2 } else { 1 }
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn in_file(path: &Path, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, format!("{}: {problem}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
