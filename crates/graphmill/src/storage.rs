//! How much memory a command may use.

/// The limits of a command. None of them changes a result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Storage {
    /// The most bytes that the whole process may hold.
    pub memory: Option<u64>,
}
