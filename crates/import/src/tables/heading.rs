//! What a file says about its columns.

/// What a file itself says about a column, beyond its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Declared {
    /// The index of a pandas frame. An unnamed range from 0 is no column at all.
    Index,
    /// Categories, even where they are numbers.
    Category,
    /// Floats of 32 or 16 bits.
    Single,
    /// Lengths of time, in seconds. They are amounts, however many of them differ.
    Duration,
    /// Lists of text. Each cell is a JSON array of strings.
    TextLists,
}

/// A column as a reader finds it.
pub(super) struct Heading {
    pub name: String,
    pub declared: Option<Declared>,
    /// What it holds, if that is nothing that a cell can.
    pub unreadable: Option<&'static str>,
    /// False for an index that pandas has only described.
    pub is_stored: bool,
}

impl Heading {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), declared: None, unreadable: None, is_stored: true }
    }
}
