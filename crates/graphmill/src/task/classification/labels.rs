//! The labels of a classification.

use graphmill_dataset::Labels;

/// [`Labels`] that are not amounts. A negative value is unknown.
#[derive(Clone, Copy)]
pub(crate) enum ClassLabels<'a> {
    /// A class per node.
    Classes(&'a [i32]),
    /// A row of 0 or 1 per node.
    Flags { values: &'a [i8], width: usize },
}

impl ClassLabels<'_> {
    pub fn is_known(self, node: u32) -> bool {
        match self {
            Self::Classes(classes) => Labels::Classes(classes).is_known(node),
            Self::Flags { values, width } => Labels::Flags { values, width }.is_known(node),
        }
    }
}
